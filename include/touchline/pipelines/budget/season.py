"""The last months of touches and conversions, loaded once and attributed by one fit.

One fit over all the days keeps them comparable, and nothing that the daily job published, stale or
not, enters a plan.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from touchline import clock
from touchline.attribution.credit import Claims
from touchline.attribution.experiments import Experiments
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.models.base import Model
from touchline.attribution.outcome import fit
from touchline.attribution.people import Sample
from touchline.engine import engine_of
from touchline.errors import InputError, unknown
from touchline.lake import Lake
from touchline.pipelines import input_checks
from touchline.pipelines.arrival import Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.daily import inputs
from touchline.pipelines.lake_log import LakeLog, Origin
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.week import Plan, TooEarlyError, conclude
from touchline.tables.sources import DAILY_SOURCES, USER_TAGS
from touchline.workspace import Workspace

PARTS_READ = {"budget": DAILY_SOURCES, "bids": (*DAILY_SOURCES, USER_TAGS)}


@dataclass(frozen=True)
class Season:
    whole: LakeLog
    source: LakeLog  # which may have only the people of the sample
    sample: Sample
    days: list[date]
    claims: Claims
    history: History

    def model(self, name: str) -> Model:
        return fit(name, self.source.settings.attribution, self.history)


def awaited(workspace: Workspace, plan: Plan) -> Missing:
    return inputs.awaited(plan.day, plan.arrivals(Lake(workspace)))


def check_inputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit, days, zone = Audit(workspace, plan, [plan.day]), _window(plan), plan.settings.timezone
    sources = PARTS_READ[plan.part]
    input_checks.check_arrival(audit, {plan.day: awaited(workspace, plan)})
    manifest = plan.snapshot.manifest(audit.lake)
    input_checks.check_files(audit, manifest, sources, lambda *_: days)
    span = clock.day_start(plan.day, zone), clock.day_end(plan.day, zone)
    with audit.lake.connect() as db:
        for source in (source for source in sources if source.name in plan.snapshot.versions):
            stored = plan.snapshot.open(audit.lake, source)
            input_checks.check_source(audit, db, source, stored, *span)
    conclude(audit)
    return plan


@contextmanager
def load(
    workspace: Workspace, plan: Plan, least_days: int, since: date = date.min
) -> Iterator[Season]:
    settings, zone, lake = plan.settings, plan.settings.timezone, Lake(workspace)
    with lake.connect() as db:
        whole = Origin(lake, plan.snapshot, settings, clock.days_span(_window(plan), zone)).open(db)
        began = clock.local_day(clock.EPOCH + whole.begins * clock.MICROSECOND, zone)
        days = [day for day in _window(plan) if day >= max(began, since)]
        if len(days) < least_days:
            raise TooEarlyError(
                f"Skipped {plan.part}, which needs {least_days} days of logs by {plan.day}. There "
                f"are {len(days)}."
            )
        start, end = clock.days_span(days, zone)
        with whole.narrowed(engine_of(workspace), start, end, start) as source:
            kinds = _kinds(source, start, end)
            kind = _chosen(kinds, settings.budget.conversion_type, days)
            sample = source.sample(start, end, kind)
            rule = JourneyRule(source.events(start, end, everyone=True, sample=sample), settings)
            [claims] = (own for own in Claims.between(rule, start, end) if own.type_name == kind)
            tests = Experiments(source, end - 1, end, sample).known_at(end, kind, len(kinds) == 1)
            history = History(rule, claims.type, start, end, tests, True)
            yield Season(whole, source, sample, days, claims, history)


def _window(plan: Plan) -> list[date]:
    return clock.days_from(plan.day - (plan.settings.budget.history_days - 1) * clock.DAY, plan.day)


def _kinds(source: LakeLog, start: int, end: int) -> list[str]:
    """The conversion types, by their value and then by their number."""
    query = f"""SELECT type FROM {source.between(source.valued, start, end)} GROUP BY 1
        HAVING max(amount) >= 0 ORDER BY fsum(amount) DESC, count(*) DESC, 1"""
    return [kind for (kind,) in source.db.execute(query).fetchall()]


def _chosen(kinds: list[str], wanted: str | None, days: list[date]) -> str:
    if not kinds:
        raise InputError(f"There is no conversion from {clock.describe(days)} to plan by.")
    if wanted and wanted not in kinds:
        raise unknown("conversion_type in [budget]", wanted, kinds)
    return wanted or kinds[0]
