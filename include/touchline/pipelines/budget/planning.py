"""The budget's part of the weekly job."""

import logging
from collections.abc import Iterator
from datetime import date

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from touchline import clock, sql
from touchline.attribution.channels import ChannelNames, matches
from touchline.attribution.models import make_model
from touchline.attribution.models.base import Fitted
from touchline.attribution.outcome import remarks
from touchline.budget.books import Books
from touchline.budget.planner import Planner
from touchline.budget.tables import planned
from touchline.calendar import Calendar
from touchline.errors import InputError
from touchline.lake import Lake, Staging
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.budget import gaps, season
from touchline.pipelines.budget.reading import explanation
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.week import Part, Plan, conclude
from touchline.quality.checks import Check, within
from touchline.tables.ads import AD_SOURCES
from touchline.tables.schema import Table
from touchline.tables.sources import DAILY_SOURCES, SPEND, TOUCHPOINTS
from touchline.tables.weekly import BUDGET_PLAN, BUDGET_RESULTS, BUDGET_SUMMARY
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

LEAST_DAYS = 7
OUT_OF_STEP = 2


def make_plan(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, settings, rules = Lake(workspace), plan.settings, plan.settings.budget
    make_model(rules.model, settings.attribution)
    spent = [day for r in plan.snapshot.manifest(lake).of(SPEND.name) for day in r.days]
    with season.load(workspace, plan, LEAST_DAYS, min(spent, default=date.max)) as loaded:
        costs = loaded.source.costs(f"date BETWEEN '{loaded.days[0]}' AND '{plan.day}'").to_pandas()
        if not (costs["cost"] > 0).any():
            raise InputError(f"Nothing was spent from {clock.describe(loaded.days)}.")
        books, notes = gaps.checked_books(Audit(workspace, plan, [plan.day]), loaded, costs)
        unpaid = [*settings.channels.direct, *(settings.channels.unpaid or ())]
        unjudged = [name for name in {*costs["channel"]} if matches(name, unpaid)]
        models = {name: loaded.model(name) for name in (rules.model, *settings.attribution.models)}
        with threadpool_limits(1, "blas"):
            rivals = {
                name: Planner(
                    books.record(own, name == rules.model),
                    rules,
                    Calendar.of(settings),
                    unjudged,
                )
                for name, own in models.items()
            }
        model = models[rules.model]
        clicks = _clicks(workspace, plan, loaded.source.channel_names)
        evidence = (
            zip(model.channels_, model.evidence(), strict=True) if isinstance(model, Fitted) else ()
        )
        tested = [channel for channel, basis in evidence if basis == "test"]
        made = planned(
            rivals.pop(rules.model),
            rivals,
            books.reach(),
            tested,
            clicks,
            settings.attribution.seed,
        )
    notes += [*_remarks(books), *remarks(rules.model, model), *loaded.sample.remarks()]
    made[BUDGET_SUMMARY] = made[BUDGET_SUMMARY].assign(
        notes=pd.Series([notes] * len(made[BUDGET_SUMMARY])),
        scenario=rules.scenario,
        target=rules.target,
        conversion_type=loaded.claims.type_name,
    )
    staging = Staging(lake, plan.run_id)
    staging.begin()
    for table, rows in made.items():
        rows = rows.assign(date=plan.day, model=rules.model, replay=False)
        staging.add(table, pa.Table.from_pandas(rows, preserve_index=False))
    return plan


def _remarks(books: Books) -> Iterator[str]:
    if lumps := list(books.channels[books.billing_days > 0]):
        yield f"Billed in lumps, which are spread over the days: {gaps.named(lumps)}."
    if changed := books.out_of_step(OUT_OF_STEP):
        yield (
            f"Last week's spend was far from the weeks before for {gaps.named(changed)}. The plan "
            "starts from the mean, over four weeks at most; `min` or `max` overrides that."
        )


def _clicks(workspace: Workspace, plan: Plan, names: ChannelNames) -> dict[str, float]:
    """What the click model expects of each channel in a current week."""
    if not plan.snapshot.manifest(Lake(workspace)).uses(AD_SOURCES[0].name):
        return {}
    from touchline.pipelines.ctr.steps import weekly_clicks  # most budgets do without its imports

    found = pd.Series(weekly_clicks(workspace, plan), dtype=float)
    return found.groupby(found.index.map(names.resolve)).sum().to_dict()  # type: ignore[return-value]


def check_plan(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, [plan.day])
    factor, staging = 1 + plan.settings.budget.max_change, Staging(audit.lake, plan.run_id)
    with audit.lake.connect() as db:
        staged = {table: staging.view(db, table) for table in BUDGET_RESULTS}
        for table, rows in staged.items():
            audit.judge_table(db, table, rows, [], REPORT)
        excesses = sql.frame(
            db,
            f"""SELECT date, method, channel, greatest(floor - budget, budget - cap) AS past_bound,
                sum(budget) OVER (PARTITION BY method, p.campaign) - total AS past_total,
                if(regexp_matches(bound, ': (min|max|fixed)$'), 0,
                    greatest(budget - current * {factor}, current / {factor} - budget)
                ) AS past_change
            FROM {staged[BUDGET_PLAN]} p JOIN (
                SELECT method, campaign, total FROM {staged[BUDGET_SUMMARY]}
            ) s USING (method) WHERE p.campaign IS NOT DISTINCT FROM s.campaign""",
        )
    audit.judge(
        excesses,
        *(
            Check(name, *within(column, None, 0.005), why, REPORT)
            for name, column, why in (
                ("within_bounds", "past_bound", "a budget is outside its floor and cap"),
                ("within_total", "past_total", "the budgets add up to more than the total"),
                ("within_max_change", "past_change", "a budget jumps past max_change"),
            )
        ),
    )
    conclude(audit)
    return plan


def publish(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    """A date's first plan stays. Its latest, if that differs, is beside it as a replay."""
    lake = Lake(workspace)
    staging = Staging(lake, plan.run_id)
    with lake.writing, lake.connect() as db:

        def first(table: Table) -> str:
            return f"(FROM {lake.view(db, table, [plan.day])} WHERE NOT replay)"

        def rounded(rows: str) -> str:
            types = sql.columns(db, rows).items()
            cells = (f"round({sql.name(c)}, 4)" if t == "DOUBLE" else sql.name(c) for c, t in types)
            return f"SELECT {', '.join(cells)} FROM {rows}"

        staged = {table: staging.view(db, table) for table in BUDGET_RESULTS}
        changes = " UNION ALL ".join(
            f"SELECT 1 FROM ({rounded(staged[t])} EXCEPT {rounded(first(t))})"
            for t in BUDGET_RESULTS
        )
        differs, was_issued = sql.row(db, f"SELECT EXISTS ({changes})")[0], plan.was_published(lake)
        for table, rows in staged.items():
            replay = f"SELECT * REPLACE (true AS replay) FROM {rows} WHERE {differs}"
            query = f"FROM {first(table)} UNION ALL {replay}" if was_issued else f"FROM {rows}"
            lake.replace_days(table, sql.arrow(db, query), [plan.day])
        plan.record(lake, "published")
    staging.discard()
    log.info("\n".join(explanation(workspace, plan.day)))
    return plan


STEPS = season.check_inputs, make_plan, check_plan, publish
PART = Part(
    "budget",
    [TOUCHPOINTS, SPEND],
    (*DAILY_SOURCES, *AD_SOURCES),
    {step.__name__: step for step in STEPS},
    season.awaited,
)
