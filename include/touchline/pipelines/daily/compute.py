"""Fitting each day's models, crediting its conversions shard by shard, and staging the results."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import pandas as pd

from touchline import sql
from touchline.attribution import outcome, resampling, roi
from touchline.attribution.outcome import Outcome, gather
from touchline.attribution.people import Sample
from touchline.engine import engine_of
from touchline.lake import Lake, Staging
from touchline.pipelines.daily.days import DayInputs, Shards, Stretch, stretches
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.tables import results
from touchline.tables.schema import Table
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

# The figures that add up over shards, in the tables that have nothing else.
ADDED = ["conversions", "value"]


@dataclass
class Made:
    """What there is so far of one day's results."""

    frames: dict[Table, list[pd.DataFrame]] = field(default_factory=partial(defaultdict, list))
    sums: dict[int, list[pd.DataFrame]] = field(default_factory=partial(defaultdict, list))

    def take(self, shard: Made) -> None:
        for table, frames in shard.frames.items():
            rows = pd.concat([*self.frames[table], *frames])
            keys = [name for name in rows if name not in ADDED]
            self.frames[table] = [rows.groupby(keys, as_index=False).sum()]
        for place, sums in shard.sums.items():
            self.sums[place] += sums


def attribute(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace), plan.model_copy(deep=True)
    staging, remarks = Staging(lake, plan.run_id), list[str]()
    staging.begin()
    staging.add(results.CONVERSION_CREDIT, results.CONVERSION_CREDIT.schema.empty_table())
    models = {day: work.models for day, work in plan.days.items()}
    progress = iter(track(sorted(models), "Attributing"))
    for stretch in stretches(engine_of(workspace), lake, plan.snapshot, plan.settings, models):
        changed, outcomes, made = {}, {}, defaultdict[date, Made](Made)
        for inputs, day in zip(stretch.inputs(), progress, strict=False):
            plan.days[day].digest = stretch.digest(inputs)
            if not plan.days[day].unchanged:
                changed[day] = inputs
                outcomes[day], said = _fit(stretch, inputs, models[day], made[day])
                remarks = [*stretch.remarks, *said] or remarks
        stretch.release()
        work = partial(_credit, stretch.work, staging, outcomes)
        for shard in stretch.engine.each(work, stretch.shards if changed else ()):
            for day, own in shard.items():
                made[day].take(own)
        for day, inputs in changed.items():
            with sql.scratch(stretch.source.db) as db:
                _stage(db, staging, inputs, models[day], outcomes[day], made[day])
    next(progress, None)
    for remark in dict.fromkeys(remarks):
        log.warning(remark)
    return plan


def _fit(
    stretch: Stretch, inputs: DayInputs, names: list[str], made: Made
) -> tuple[list[Outcome], list[str]]:
    rules, outcomes, remarks = stretch.settings.attribution, [], []
    draws = resampling.draws(rules.seed) * rules.intervals
    for type_name in inputs.claimed:
        for name in names:
            model = outcome.fit(name, rules, stretch.history(inputs, type_name))
            outcomes.append(own := Outcome.of(name, type_name, model, draws))
            remarks += outcome.remarks(name, model)
            for table, rows in outcome.details(model).items():
                made.frames[table].append(own.named(rows))
    return outcomes, remarks


def _credit(
    shards: Shards, staging: Staging, outcomes: Mapping[date, list[Outcome]], shard: Sample
) -> dict[date, Made]:
    """Stages the shard's own conversions, and returns only what adds up."""
    made: dict[date, Made] = defaultdict(Made)
    for n, (day, claims) in enumerate(shards.claims(shard)):
        if day not in outcomes:
            continue
        made[day].frames[results.CONVERSION_PATHS].append(claims.paths())
        frames = []
        for place, own in enumerate(outcomes[day]):
            if own.type_name == claims.type_name:
                made[day].sums[place].append(own.sums(claims))
                made[day].frames[results.CAMPAIGN_CREDIT].append(own.credit(claims, "campaign"))
                frames.append(own.credit(claims, "conversion"))
        rows = gather(frames, results.CONVERSION_CREDIT, date=day)
        staging.add(results.CONVERSION_CREDIT, rows, f"{day}-{shard.buyers.start}-{n}")
    return made


def _stage(
    db: sql.Connection,
    staging: Staging,
    inputs: DayInputs,
    models: list[str],
    outcomes: list[Outcome],
    made: Made,
) -> None:
    for place, own in enumerate(outcomes):
        credit, draws = own.channels(made.sums[place])
        made.frames[results.CHANNEL_CREDIT].append(credit)
        made.frames[results.CREDIT_DRAWS].append(draws)
    tables = {
        table: gather(made.frames[table], table, date=inputs.day)
        for table in {*results.RESULTS} - {results.CONVERSION_CREDIT}
    }
    scopes = f"""(SELECT DATE '{inputs.day}' AS date, * FROM
        unnest({sql.texts(models)}) m(model),
        unnest({sql.texts(inputs.types)}) t(conversion_type))"""
    for grain, table in results.ROI_BY.items() if inputs.costs is not None else ():
        keys = [name for name in ("date", "channel", "campaign") if name in table.names]
        earned = sql.register(db, tables[results.CREDIT_BY[grain]])
        returns = roi.with_returns(earned, sql.register(db, inputs.costs), scopes, keys)
        tables[table] = sql.arrow(db, returns)
    for table, rows in tables.items():
        staging.add(table, rows)
