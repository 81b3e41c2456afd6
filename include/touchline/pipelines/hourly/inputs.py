"""The hourly job's checks on what came in."""

import logging
from datetime import date

import pandas as pd

from touchline import clock
from touchline.engine import engine_of
from touchline.lake import Lake
from touchline.pipelines import input_checks
from touchline.pipelines.arrival import Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.quality.checks import Check, empty
from touchline.retention.state import HISTORY_DAYS
from touchline.tables.sources import HOURLY_SOURCES, USER_TAGS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


def awaited(workspace: Workspace, plan: Plan) -> Missing:
    """What the last requested cut-off still waits for."""
    hour = plan.requested[-1]
    with Lake(workspace).connect() as db:
        logs = LakeLogs(db, Lake(workspace), plan)
        return logs.missing(clock.cutoff_day(hour, plan.settings.timezone), hour)


def check_inputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, plan.days)
    with audit.lake.connect() as db:
        logs = LakeLogs(db, audit.lake, plan, engine_of(workspace))

        def days_used(source: str, day: date) -> list[date]:
            if source == USER_TAGS.name:  # a row holds until a later one takes its place
                return [day, *(d for r in logs.manifest.stopped for d in r.days if d < day)]
            return clock.days_from(day - plan.settings.retention.history_days * clock.DAY, day)

        missing = {day: logs.missing(day, work.cutoffs[-1]) for day, work in plan.days.items()}
        input_checks.check_arrival(audit, missing)
        input_checks.check_files(audit, logs.manifest, HOURLY_SOURCES, days_used)
        # Earlier hours' rows were judged when those were published.
        first, last = plan.requested[0], plan.requested[-1]
        day = clock.cutoff_day(first, plan.settings.timezone)
        earlier = (hour for hour in plan.days[day].published if hour < first)
        start = max(earlier, default=clock.day_start(day, plan.settings.timezone))
        sound = [
            input_checks.check_source(audit, db, source, logs.stored[source], start, last)
            for source in track(HOURLY_SOURCES, "Checking inputs")
            if source.name in plan.snapshot.versions
        ]
        if all(sound):
            _check_gaps(audit, plan, logs)
    return plan.without(audit.conclude(), audit.lake)


def _check_gaps(audit: Audit, plan: Plan, logs: LakeLogs) -> None:
    reach = HISTORY_DAYS * clock.DAY
    for day, work in plan.days.items():
        logs.active_users(clock.days_from(day - reach, day + max([0, *work.labelled]) * clock.DAY))
    gaps = pd.DataFrame([{"date": day, "feed": logs.gaps.get(day)} for day in audit.days])
    why, advice = "the day has almost no activity", "Deliver that day's file."
    audit.judge(gaps, Check("missing_data", *empty("feed"), why, advice))
    if others := [day for day, feed in logs.gaps.items() if not feed or day not in plan.days]:
        log.warning(
            "There is almost no activity on %s, so that gives no labels and no history. Deliver "
            "it, or if it is right, run `%s`.",
            clock.describe(others),
            audit.workspace.command(
                "accept", "missing_data", "--date", min(others), "--reason", "WHY"
            ),
        )
