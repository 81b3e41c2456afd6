"""Making each day's results, and staging them."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import clock, sql
from touchline.attribution import roi
from touchline.attribution.credit import Claims
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.log import Log
from touchline.attribution.models import make_model
from touchline.lake import Lake, Staging
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.tables import results
from touchline.workspace import Workspace

DAYS_AT_ONCE = 31


@dataclass(frozen=True)
class DayInputs:
    """All that one day's results follow from."""

    day: date
    claims: list[Claims]
    costs: pa.Table | None
    types: list[str]  # every conversion type seen by the day's end: each bears the day's costs

    def digest(self) -> str:
        digest = hashlib.sha256()
        for claims in self.claims:
            digest.update(np.sort(claims.fingerprint()).tobytes())
        if self.costs:
            costs = [(*row.values(),) for row in self.costs.to_pylist()]
            digest.update(repr((self.types, sorted(costs))).encode())
        return digest.hexdigest()[:32]


def load_days(log: Log, days: Iterable[date]) -> Iterator[DayInputs]:
    """Consecutive days share one reading of the log."""
    zone = log.settings.timezone
    query = f"SELECT type, epoch_us(min(timestamp)) FROM {log.valued} WHERE amount >= 0 GROUP BY 1"
    first_seen = sorted(log.db.execute(query).fetchall())
    for stretch in clock.stretches(days, DAYS_AT_ONCE):
        first, last = stretch[0], stretch[-1]
        events = log.events(clock.day_span(first, zone)[0], clock.day_span(last, zone)[1])
        rule = JourneyRule(events, log.settings)
        costs = log.costs(f"date BETWEEN '{first}' AND '{last}'") if log.spend else None
        for day in stretch:
            start, end = clock.day_span(day, zone)
            yield DayInputs(
                day,
                list(Claims.between(rule, start, end)),
                costs and costs.filter(pc.field("date") == day),
                [name for name, time in first_seen if time < end] or [results.DEFAULT_TYPE],
            )


def attribute(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace.lake), plan.model_copy(deep=True)
    staging = Staging(lake, plan.run_id)
    staging.begin()
    with sql.connect() as db:
        loaded = load_days(plan.snapshot.log(db, lake, plan.settings), plan.days)
        for day in track(sorted(plan.days), "Attributing"):
            inputs, work = next(loaded), plan.days[day]
            work.digest = inputs.digest()
            if not work.unchanged:
                with sql.scratch(db) as own:
                    _stage(own, staging, inputs, plan)
    return plan


def _stage(db: sql.Connection, staging: Staging, inputs: DayInputs, plan: Plan) -> None:
    models = plan.days[inputs.day].models
    credits = [
        (name, claims.credit(make_model(name, plan.settings.attribution)))
        for claims in inputs.claims
        for name in models
    ]
    scopes = f"""(SELECT DATE '{inputs.day}' AS date, * FROM
        unnest({sql.texts(models)}) m(model),
        unnest({sql.texts(inputs.types)}) t(conversion_type))"""
    for grain, table in results.CREDIT_BY.items():
        parts = [credit.by(grain, date=inputs.day, model=name) for name, credit in credits]
        rows = pa.concat_tables(parts or [table.schema.empty_table()])
        staging.add(table, rows)
        if returns := results.ROI_BY.get(grain):
            rows_with_costs = returns.schema.empty_table()
            if inputs.costs is not None:
                keys = [name for name in ("date", "channel", "campaign") if name in table.names]
                credit, costs = sql.register(db, rows), sql.register(db, inputs.costs)
                rows_with_costs = sql.arrow(db, roi.with_returns(credit, costs, scopes, keys))
            staging.add(returns, rows_with_costs)
