"""The daily job's checks on what came in."""

import math
from datetime import date
from functools import partial

import pandas as pd

from touchline import clock, sql
from touchline.ingest.inbox import Feeds
from touchline.lake import Stored
from touchline.pipelines import input_checks
from touchline.pipelines.arrival import Arrivals, Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.daily import volumes
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.intake import Manifest
from touchline.pipelines.progress import Track, untracked
from touchline.quality.checks import Check, empty, within
from touchline.tables import SOURCES
from touchline.tables.source import Source
from touchline.tables.sources import CONVERSIONS, DAILY_SOURCES, SPEND, TOUCHPOINTS
from touchline.workspace import Workspace

# The other sources only refine a result, which is restated when they come.
AWAITED = (TOUCHPOINTS, CONVERSIONS, SPEND)


def awaited(day: date, arrivals: Arrivals) -> Missing:
    logs = arrivals.manifest.of(TOUCHPOINTS.name)
    needed = {TOUCHPOINTS, *(source for source in AWAITED if source.name in arrivals.used)}
    if logs and not any({"conversion", "value"} & {*record.fields} for record in logs):
        needed.add(CONVERSIONS)
    return arrivals.missing(needed, day) | arrivals.being_written(DAILY_SOURCES)


def check_inputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit, zone = Audit(workspace, plan, plan.days), plan.settings.timezone
    manifest = plan.snapshot.manifest(audit.lake)
    arrivals = Arrivals(manifest, plan.settings, plan.unfinished)
    input_checks.check_arrival(audit, {day: awaited(day, arrivals) for day in audit.days})
    input_checks.check_files(audit, manifest, DAILY_SOURCES, partial(_days_used, audit))
    _check_history(audit, manifest)
    span = clock.day_start(audit.days[0], zone), clock.day_end(audit.days[-1], zone)
    with audit.lake.connect() as db:
        for name in track(list(plan.snapshot.versions), "Checking inputs"):
            source = SOURCES[name]
            stored = plan.snapshot.open(audit.lake, source)
            if input_checks.check_source(audit, db, source, stored, *span) and source in AWAITED:
                _check_volume(audit, db, source, stored, manifest)
    return plan.after(audit)


def _days_used(audit: Audit, source: str, day: date) -> list[date]:
    """The days of a source that one day's result rests on."""
    reach = 0 if source == SPEND.name else math.ceil(audit.run.settings.attribution.reach_days)
    return clock.days_from(day - reach * clock.DAY, day)


def _check_history(audit: Audit, manifest: Manifest) -> None:
    if began := min((day for r in manifest.of("touchpoints") for day in r.days), default=None):
        early = [
            {"date": day, "log_begins": began if _days_used(audit, "", day)[0] < began else None}
            for day in audit.days
        ]
        why = "the log begins inside the lookback, so journeys may lack their first touches"
        audit.judge(pd.DataFrame(early), Check("history", *empty("log_begins"), why, blocks=False))


def _check_volume(
    audit: Audit, db: sql.Connection, source: Source, stored: Stored, manifest: Manifest
) -> None:
    settings, limits = audit.run.settings, audit.run.settings.checks
    uses = pd.DataFrame(
        [(day, used) for day in audit.days for used in _days_used(audit, source.name, day)],
        columns=["date", "data_date"],
    )
    first, last = min(uses["data_date"]), audit.days[-1]
    counted = volumes.daily_volumes(db, source, stored, first, last, settings.timezone)
    judged = []
    for name, feed in Feeds(settings).items():
        held = [day for r in manifest.of(source.name) if r.feed == name for day in r.days]
        # Days after a feed's last one have not arrived, which is another check's finding.
        if held and (days := clock.days_from(first, min(last, max(held), feed.until or last))):
            own = counted[counted["feed"] == name]
            judged += [{"feed": name, **row} for row in volumes.against_usual(own, min(held), days)]
    if not judged:
        return
    frame = uses.merge(pd.DataFrame(judged))
    frame["ratio"] = frame["volume"] / frame["usual"].clip(lower=1)
    shown = ["date", "data_date", "feed", "volume", "usual"]
    today = frame[frame["date"] == frame["data_date"]]

    sizeable = today[today[["volume", "usual"]].max(axis=1) >= limits.usual_rows]
    bounds = within("ratio", 1 / limits.volume_factor, limits.volume_factor)
    why = "the volume is far from that of recent same weekdays"
    audit.judge(sizeable[[*shown, "ratio"]].round(2), Check("volume", *bounds, why, blocks=False))
    if source is SPEND:  # pausing a campaign is no fault
        return
    busy = frame[frame["least_usual"] >= limits.usual_rows]
    busy = busy[shown].assign(ratio=(busy["volume"] / busy["least_usual"]).round(4))
    why, advice = "a day that it needs has almost no rows", "Deliver that day's file."
    audit.judge(
        busy, Check("missing_data", *within("ratio", limits.missing_below, None), why, advice)
    )

    steady = today[today[["volume", "usual"]].min(axis=1) >= 4 * limits.usual_rows]
    why = "the mix of channels has shifted"
    drift = Check("drift", *within("drift", None, limits.max_drift), why, blocks=False)
    audit.judge(steady[[*shown, "drift"]].round(3), drift)
