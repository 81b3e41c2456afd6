"""The last months of touches and conversions, loaded once and attributed by one fit.

One fit over all the days keeps them comparable, and nothing that the daily job published, stale or
not, enters a plan.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

import numpy as np

from touchline import clock, sql
from touchline.attribution.credit import Claims
from touchline.attribution.experiments import Experiments
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.log import Log
from touchline.attribution.outcome import Outcome
from touchline.errors import InputError, unknown
from touchline.lake import Lake
from touchline.pipelines import input_checks
from touchline.pipelines.arrival import Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.daily import inputs
from touchline.pipelines.daily.compute import open_log
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.week import Plan, TooEarlyError, conclude
from touchline.tables.sources import DAILY_SOURCES, USER_TAGS
from touchline.workspace import Workspace

PARTS_READ = {"budget": DAILY_SOURCES, "bids": (*DAILY_SOURCES, USER_TAGS)}


@dataclass(frozen=True)
class Season:
    source: Log
    days: list[date]
    claims: Claims
    history: History

    def outcome(self, model: str) -> Outcome:
        return Outcome.of(model, self.claims, self.history)


def awaited(workspace: Workspace, plan: Plan) -> Missing:
    return inputs.awaited(plan.day, plan.arrivals(Lake(workspace.lake)))


def check_inputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit, days, zone = Audit(workspace, plan, [plan.day]), _window(plan), plan.settings.timezone
    sources = PARTS_READ[plan.part]
    input_checks.check_arrival(audit, {plan.day: awaited(workspace, plan)})
    manifest = plan.snapshot.manifest(audit.lake)
    input_checks.check_files(audit, manifest, sources, lambda *_: days)
    span = clock.day_start(plan.day, zone), clock.day_end(plan.day, zone)
    with sql.connect() as db:
        for source in (source for source in sources if source.name in plan.snapshot.versions):
            stored = plan.snapshot.open(audit.lake, source)
            input_checks.check_source(audit, db, source, stored, *span)
    conclude(audit)
    return plan


@contextmanager
def load(lake: Lake, plan: Plan, least_days: int, since: date = date.min) -> Iterator[Season]:
    settings, zone = plan.settings, plan.settings.timezone
    with sql.connect() as db:
        source = open_log(db, lake, plan.snapshot, settings)
        began = clock.local_day(clock.EPOCH + source.begins * clock.MICROSECOND, zone)
        days = [day for day in _window(plan) if day >= max(began, since)]
        if len(days) < least_days:
            raise TooEarlyError(
                f"Skipped {plan.part}, which needs {least_days} days of logs by {plan.day}. There "
                f"are {len(days)}."
            )
        start, end = clock.day_span(days[0], zone)[0], clock.day_span(plan.day, zone)[1]
        rule = JourneyRule(source.events(start, end, everyone=True), settings)
        kinds = {claims.type_name: claims for claims in Claims.between(rule, start, end)}
        claims = _chosen(kinds, settings.budget.conversion_type, days)
        tests = Experiments(source, end - 1, end).known_at(end, claims.type_name, len(kinds) == 1)
        yield Season(source, days, claims, History(rule, claims.type, start, end, tests, True))


def _window(plan: Plan) -> list[date]:
    return clock.days_from(plan.day - (plan.settings.budget.history_days - 1) * clock.DAY, plan.day)


def _chosen(kinds: dict[str, Claims], wanted: str | None, days: list[date]) -> Claims:
    """By default the type that brings most value, or else most conversions."""
    if not kinds:
        raise InputError(f"There is no conversion from {clock.describe(days)} to plan by.")
    if wanted and wanted not in kinds:
        raise unknown("conversion_type in [budget]", wanted, kinds)

    def size(claims: Claims) -> tuple[float, int]:
        return float(np.sum(claims.rule.events.conversions.value[claims.rows])), len(claims.rows)

    return kinds[wanted] if wanted else max(kinds.values(), key=size)
