"""Making each day's results, and staging them."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import clock, sql
from touchline.attribution import roi
from touchline.attribution.credit import Claims
from touchline.attribution.experiments import Experiments
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.log import Log, conversions_among
from touchline.attribution.models import any_fitted
from touchline.attribution.outcome import Outcome, gather
from touchline.lake import Lake, Staging
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.snapshot import Snapshot
from touchline.settings import Settings
from touchline.tables import results
from touchline.tables.sources import CONVERTS, DAILY_SOURCES, TOUCHPOINTS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

DAYS_AT_ONCE = 31


@dataclass(frozen=True)
class DayInputs:
    """All that one day's results follow from."""

    day: date
    claims: list[tuple[Claims, History]]
    costs: pa.Table | None
    types: list[str]  # every conversion type seen by the day's end: each bears the day's costs
    fitted: bool

    def digest(self) -> str:
        """Two words: of the day's own journeys and spend, and of what its models learn from."""
        own, learned = hashlib.sha256(), hashlib.sha256()
        for claims, history in self.claims:
            own.update(np.sort(claims.fingerprint()).tobytes())
            if self.fitted:
                learned.update(str(history.fingerprint()).encode())
        if self.costs:
            costs = [(*row.values(),) for row in self.costs.to_pylist()]
            own.update(repr((self.types, sorted(costs))).encode())
        return f"{own.hexdigest()[:24]} {learned.hexdigest()[:24]}"


def open_log(db: sql.Connection, lake: Lake, snapshot: Snapshot, settings: Settings) -> Log:
    manifest = snapshot.manifest(lake)
    rows = {
        source.name: snapshot.open(lake, source).view(db)
        for source in DAILY_SOURCES
        if source is TOUCHPOINTS or manifest.uses(source.name)
    }
    if "conversions" not in rows:
        converting = sql.table(db, f"FROM {rows['touchpoints']} WHERE {CONVERTS}")
        rows["conversions"] = conversions_among(db, converting, rows["touchpoints"])
    fields = {field for record in manifest.of("touchpoints") for field in record.fields}
    return Log(db, settings, touch_fields=fields, spellings=manifest.spellings(), **rows)


def load_days(source: Log, models: Mapping[date, Sequence[str]]) -> Iterator[DayInputs]:
    """Each day in order. Consecutive days share one reading of the log."""
    zone, rules = source.settings.timezone, source.settings.attribution
    query = (
        f"SELECT type, epoch_us(min(timestamp)) FROM {source.valued} WHERE amount >= 0 GROUP BY 1"
    )
    first_seen = sorted(source.db.execute(query).fetchall())

    def fit_start(day: date) -> int:
        return clock.day_span(day - (rules.fit_days - 1) * clock.DAY, zone)[0]

    for stretch in clock.stretches(models, DAYS_AT_ONCE):
        first, last = stretch[0], stretch[-1]
        start, end = clock.day_span(first, zone)[0], clock.day_span(last, zone)[1]
        fitted = {day: any_fitted(models[day], rules) for day in stretch}
        everyone = any(fitted.values())
        events = source.events(fit_start(first) if everyone else start, end, everyone)
        rule = JourneyRule(events, source.settings)
        tests = Experiments(source, start, end)
        costs = source.costs(f"date BETWEEN '{first}' AND '{last}'") if source.spend else None
        for day in stretch:
            start, end = clock.day_span(day, zone)
            types = [name for name, time in first_seen if time < end] or [results.DEFAULT_TYPE]
            claims = []
            for each in Claims.between(rule, start, end):
                known = tests.known_at(end, each.type_name, len(types) == 1) if fitted[day] else []
                claims.append(
                    (each, History(rule, each.type, fit_start(day), end, known, rules.intervals))
                )
            day_costs = costs and costs.filter(pc.field("date") == day)
            yield DayInputs(day, claims, day_costs, types, fitted[day])


def attribute(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace.lake), plan.model_copy(deep=True)
    staging = Staging(lake, plan.run_id)
    remarks: list[str] = []
    staging.begin()
    with sql.connect() as db:
        models = {day: work.models for day, work in plan.days.items()}
        loaded = load_days(open_log(db, lake, plan.snapshot, plan.settings), models)
        for day in track(sorted(plan.days), "Attributing"):
            inputs, work = next(loaded), plan.days[day]
            work.digest = inputs.digest()
            if not work.unchanged:
                outcomes = [
                    Outcome.of(name, *pair) for pair in inputs.claims for name in work.models
                ]
                remarks = [
                    remark for outcome in outcomes for remark in outcome.remarks()
                ] or remarks
                with sql.scratch(db) as own:
                    _stage(own, staging, inputs, work.models, outcomes)
    for remark in dict.fromkeys(remarks):
        log.warning(remark)
    return plan


def _stage(
    db: sql.Connection,
    staging: Staging,
    inputs: DayInputs,
    models: list[str],
    outcomes: list[Outcome],
) -> None:
    made = {}
    for table in {*results.RESULTS} - {*results.ROI_BY.values()}:
        made[table] = gather(outcomes, table, inputs.day)
    scopes = f"""(SELECT DATE '{inputs.day}' AS date, * FROM
        unnest({sql.texts(models)}) m(model),
        unnest({sql.texts(inputs.types)}) t(conversion_type))"""
    for grain, table in results.ROI_BY.items():
        made[table] = table.schema.empty_table()
        if inputs.costs is not None:
            keys = [name for name in ("date", "channel", "campaign") if name in table.names]
            credit = sql.register(db, made[results.CREDIT_BY[grain]])
            made[table] = sql.arrow(
                db, roi.with_returns(credit, sql.register(db, inputs.costs), scopes, keys)
            )
    for table, rows in made.items():
        staging.add(table, rows)
