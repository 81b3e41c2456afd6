"""Published credit over a range of days."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from touchline import clock, sql
from touchline.attribution.resampling import with_intervals
from touchline.attribution.roi import RETURNS
from touchline.errors import InputError
from touchline.lake import Lake
from touchline.pipelines.daily.ledger import Ledger
from touchline.tables.results import CHANNEL_CREDIT, CHANNEL_ROI, CREDIT_DRAWS
from touchline.workspace import Workspace

SUMMED = CHANNEL_CREDIT, CREDIT_DRAWS, CHANNEL_ROI


def period_credit(workspace: Workspace, days: Sequence[date], models: Sequence[str]) -> pa.Table:
    """Daily bounds do not add up, but draws do: a user has one weight in a draw on every day."""
    entries = Ledger(Lake(workspace)).results
    published = {
        day: entries[day] for day in days if day in entries and entries[day].status == "published"
    }
    models = models or workspace.settings.attribution.models
    if lacking := [d for d in days if d not in published or {*models} - {*published[d].models}]:
        mend = ["run", "daily", *clock.options(clock.days_from(lacking[0], lacking[-1]))]
        raise InputError(
            f"{clock.describe(lacking)}: not published with {', '.join(models)}. Run "
            f"`{workspace.command(*mend, *(f'--model={model}' for model in models))}`."
        )
    if len({entry.settings_digest for entry in published.values()}) > 1:
        raise InputError(
            f"These days were made under different settings: see `{workspace.command('status')}`."
        )
    lake = Lake(workspace)
    with lake.connect() as db:
        credit, draws, returns = (lake.view(db, table, days) for table in SUMMED)
        return summed_credit(db, credit, draws, returns, models)


def summed_credit(
    db: sql.Connection, credit: str, draws: str, returns: str, models: Sequence[str]
) -> pa.Table:
    """Over all the rows of the SUMMED tables that are given."""
    chosen = f"model IN {sql.texts(models)}"
    keys = "model, channel, conversion_type"
    sums = "sum(conversions) AS conversions, sum(value) AS value"
    rows = sql.arrow(
        db,
        f"""
        WITH draws AS (SELECT {keys}, draw, {sums} FROM {draws} WHERE {chosen} GROUP BY ALL),
        spreads AS (
            SELECT {keys}, stddev(conversions) AS spread, stddev(value) AS value_spread
            FROM draws GROUP BY ALL
        ),
        costs AS (SELECT {keys}, sum(cost) AS cost FROM {returns} WHERE {chosen} GROUP BY ALL),
        credit AS (
            SELECT {keys}, {sums}, string_agg(DISTINCT evidence, ', ' ORDER BY evidence) AS evidence
            FROM {credit} WHERE {chosen} GROUP BY ALL
        )
        SELECT * REPLACE (coalesce(conversions, 0) AS conversions, coalesce(value, 0) AS value),
            {RETURNS}
        FROM credit FULL JOIN costs USING ({keys}) LEFT JOIN spreads USING ({keys})
        ORDER BY conversion_type, list_position({sql.texts(models)}, model), conversions DESC""",
    ).to_pandas()
    shown = ["model", "channel", "conversions", "low", "high", "value", "value_low", "value_high"]
    shown += ["cost", "roi", "cpa", "evidence", "conversion_type"]
    return pa.table(with_intervals(rows, rows["spread"], rows["value_spread"])[shown])
