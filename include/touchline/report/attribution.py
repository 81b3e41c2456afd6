"""Which channels and campaigns earned the conversions of a period."""

from collections.abc import Iterator, Mapping
from datetime import date
from itertools import groupby
from typing import Any

from touchline import clock, sql
from touchline.pipelines.period import SUMMED, summed_credit
from touchline.report import blocks
from touchline.report.blocks import Axis, Block, Column, Page, Row, Series, grouped, points
from touchline.report.shelf import Shelf
from touchline.tables import results
from touchline.tables.sources import BASELINE, UNATTRIBUTED

NO_CHANNEL = (BASELINE, UNATTRIBUTED)
MAPPED_CHANNELS = 10
ABOUT = {
    "incremental": "counts only the conversions that a channel caused. Act on this one.",
    "last_touch": "gives each conversion to its last touch, whether or not that caused it.",
    "markov": "asks how many conversions would be lost if a channel left every journey.",
}
CHANNEL = Column("channel", "Channel", "channel")
RETURNS = Column("cost", "Cost", "amount"), Column("roi", "ROI: value ÷ cost", "ratio")


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    if not shelf.attributed:
        return Page([shelf.lacking("attribution", ["touchpoints"], "daily")])
    period = blocks.chosen(asked, "period", "Period", _periods(shelf.attributed))
    first, last = map(date.fromisoformat, period.value.split("_"))
    days = [day for day in shelf.attributed if first <= day <= last]
    credit, draws, returns = (shelf.view(table, days) for table in SUMMED)
    if not (whole := models_by_type(shelf, credit)):
        return Page([blocks.empty("Nobody converted in this period.")], [period])
    kind = blocks.chosen(asked, "type", "Conversion", {name: name for name in whole})
    models = whole[kind.value]
    of_kind = f"conversion_type = {sql.text(kind.value)}"
    summed = summed_credit(shelf.db, credit, draws, returns, models).to_pylist()
    by_model = grouped((row for row in summed if row["conversion_type"] == kind.value), "model")

    found = _headline(by_model[models[0]])
    found += _caveats(shelf, days, models)
    trends, campaigns = _trends(shelf, credit, of_kind, days), _campaigns(shelf, days, of_kind)
    views = {m: _model(m, by_model[m], trends.get(m, []), campaigns.get(m, [])) for m in models}
    found += [_side_by_side(by_model, models), blocks.heading("One model in detail")]
    found += [blocks.tabs("Model", views), blocks.heading("Journeys")]
    found += [blocks.beside(_paths(shelf, days, of_kind), *_delays(shelf, days[-1], of_kind))]
    return Page([*found, *_transitions(shelf, days[-1], of_kind)], [period, kind])


def models_by_type(shelf: Shelf, credit: str) -> dict[str, list[str]]:
    """The greatest type first. A model of only some days would look small, so it is left out."""
    rows = shelf.rows(
        f"""SELECT conversion_type AS type, model FROM {credit} GROUP BY 1, 2
        QUALIFY count(DISTINCT date) = max(count(DISTINCT date)) OVER (PARTITION BY type)
        ORDER BY round(sum(value)) DESC, round(sum(conversions)) DESC, 1"""
    )
    return {
        kind: sorted(
            (row["model"] for row in own), key=lambda model: (model != "incremental", model)
        )
        for kind, own in grouped(rows, "type").items()
    }


def last_days(published: list[date], length: int) -> tuple[date, date]:
    return max(published[-1] - (length - 1) * clock.DAY, published[0]), published[-1]


def _caveats(shelf: Shelf, days: list[date], models: list[str]) -> Iterator[Block]:
    entries = [shelf.daily[day] for day in days if day in shelf.daily]
    if gaps := {*clock.days_from(days[0], days[-1])} - {*days}:
        yield blocks.line(f"Nothing is published for {clock.describe(gaps)}.", "missing", "quality")
    if odd := [
        e.date
        for e in entries
        if e.status != "published" or not e.follows(shelf.workspace.settings)
    ]:
        text = f"{clock.describe(odd)}: made under other settings, or cut short. Run them again."
        yield blocks.line(text, "stale", "quality")
    if partial := sorted({model for entry in entries for model in entry.models} - {*models}):
        yield blocks.line(
            f"Not shown, as only some of these days have it: {', '.join(partial)}.", "note"
        )


def _periods(published: list[date]) -> dict[str, str]:
    periods = {}
    for length in (28, 7, 1, 90, 365):
        start, last = last_days(published, length)
        days = (last - start).days + 1
        periods[f"{start}_{last}"] = f"{days} days to {last}" if days > 1 else str(last)
    for month, its_days in groupby(reversed(published), lambda day: f"{day:%B %Y}"):
        own = list(its_days)
        periods.setdefault(f"{own[-1]}_{own[0]}", month)
    return periods


def _headline(rows: list[Row]) -> list[Block]:
    total = sum(row["conversions"] for row in rows)
    share = {row["channel"]: row["conversions"] / (total or 1) for row in rows}
    is_causal, untouched = rows[0]["model"] == "incremental", share.get(UNATTRIBUTED, 0)
    anyway = share.get(BASELINE, 0)
    return [
        blocks.figures(
            [
                ("Conversions", total, "count"),
                ("Their value", sum(row["value"] for row in rows) or None, "amount"),
                (
                    "Caused by ads" if is_causal else "After a touch",
                    1 - anyway - untouched,
                    "percent",
                ),
                ("Touched, but would have come anyway", anyway if is_causal else None, "percent"),
                ("Never touched", untouched, "percent"),
            ]
        )
    ]


def _side_by_side(by_model: Mapping[str, list[Row]], models: list[str]) -> Block:
    rows: dict[str, dict[str, object]] = {}
    for model in models:
        for row in (row for row in by_model[model] if row["channel"] not in NO_CHANNEL):
            own = {
                model: row["conversions"],
                f"{model}_low": row["low"],
                f"{model}_high": row["high"],
            }
            rows.setdefault(row["channel"], {"channel": row["channel"]}).update(own)
    bars = (Column(m, m, "count", bar=True, interval=(f"{m}_low", f"{m}_high")) for m in models)
    about = " ".join(f"“{model}” {ABOUT[model]}" for model in models if model in ABOUT)
    about += " A whisker is a 90% interval."
    return blocks.table(
        "Conversions earned by each channel", [*rows.values()], CHANNEL, *bars, about=about
    )


def _model(model: str, rows: list[Row], trend: list[Row], campaigns: list[Row]) -> list[Block]:
    value = Column("value", "Value", "amount", bar=True, interval=("value_low", "value_high"))
    valued = any(row["value"] for row in rows)
    conversions = Column("conversions", "Conversions", "count", bar=not valued)
    blank = {} if valued else {"value": None, "roi": None}
    rows, campaigns = [{**row, **blank} for row in rows], [{**row, **blank} for row in campaigns]
    series = (
        Series(name, points(own, "date", "conversions"), "line", name)
        for name, own in grouped(trend, "channel").items()
    )
    return [
        blocks.table(
            f"Returns by channel, {model}",
            [row for row in rows if row["channel"] not in NO_CHANNEL],
            *(CHANNEL, value, conversions, *RETURNS),
            Column("cpa", "Cost per conversion", "ratio"),
            Column("evidence", "Evidence"),
        ),
        blocks.chart("Day by day", Axis("Day", "date"), Axis("Conversions a day", "count"), series),
        blocks.table(
            f"Returns by campaign, {model}",
            campaigns,
            *(
                Column("campaign", "Campaign"),
                CHANNEL,
                Column("value", "Value", "amount", bar=True),
            ),
            *(conversions, *RETURNS),
        ),
    ]


def _trends(shelf: Shelf, credit: str, of_kind: str, days: list[date]) -> dict[str, list[Row]]:
    coloured = f"{sql.texts(shelf.coloured)}::VARCHAR[]"
    rows = shelf.rows(
        f"""WITH own AS (
            SELECT model, date, sum(conversions) AS conversions,
                if(channel IN {coloured}, channel, '(others)') AS channel
            FROM {credit} WHERE {of_kind} AND channel NOT IN {NO_CHANNEL} GROUP BY ALL
        )
        SELECT model, channel, date, coalesce(conversions, 0) AS conversions
        FROM (SELECT DISTINCT model, channel FROM own)
        CROSS JOIN (SELECT unnest({sql.texts(days)}::DATE[]) AS date)
        LEFT JOIN own USING (model, channel, date) ORDER BY channel, date"""
    )
    return grouped(rows, "model")


def _campaigns(shelf: Shelf, days: list[date], of_kind: str) -> dict[str, list[Row]]:
    def summed(table: str, sums: str) -> str:
        return f"""(SELECT model, channel, campaign, {sums} FROM {table}
            WHERE {of_kind} AND channel NOT IN {NO_CHANNEL} GROUP BY ALL)"""

    credit, returns = (shelf.view(t, days) for t in (results.CAMPAIGN_CREDIT, results.CAMPAIGN_ROI))
    rows = shelf.rows(
        f"""SELECT *, CASE WHEN cost > 0 THEN coalesce(value, 0) / cost END AS roi
        FROM {summed(credit, "sum(conversions) AS conversions, sum(value) AS value")}
        FULL JOIN {summed(returns, "sum(cost) AS cost")} USING (model, channel, campaign)
        ORDER BY value DESC, conversions DESC"""
    )
    return grouped(rows, "model")


def _paths(shelf: Shelf, days: list[date], of_kind: str) -> Block:
    stored = sorted({*days} & {*shelf.days(results.CONVERSION_PATHS)})
    if not stored:
        again = shelf.workspace.command("run", "daily", *clock.options(days))
        return blocks.empty("These days have no converting path on record. Run them again:", again)
    rows = shelf.rows(
        f"""SELECT path, sum(conversions) AS conversions
        FROM {shelf.view(results.CONVERSION_PATHS, stored)}
        WHERE {of_kind} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {blocks.MOST_ROWS}"""
    )
    about = f"Only of {clock.describe(stored)}." * (stored != days)
    columns = (
        Column("path", "Last touches"),
        Column("conversions", "Conversions", "count", bar=True),
    )
    return blocks.table("The commonest paths to a conversion", rows, *columns, about=about)


def _delays(shelf: Shelf, day: date, of_kind: str) -> list[Block]:
    rows = shelf.rows(
        f"""FROM {shelf.view(results.DELAY_CURVES, [day])} WHERE {of_kind} AND days <= 30
            AND channel IN {sql.texts(shelf.coloured)}::VARCHAR[] ORDER BY channel, days"""
    )
    series = (
        Series(c, points(own, "days", "arrived"), "line", c)
        for c, own in grouped(rows, "channel").items()
    )
    axes = Axis("Days since the touch"), Axis("Share of its effect", "percent")
    return [
        blocks.chart("How soon each channel's effect comes", *axes, series, f"As of {day}.")
    ] * bool(rows)


def _transitions(shelf: Shelf, day: date, of_kind: str) -> list[Block]:
    def last(state: str) -> str:
        return f"string_split({state}, ' > ')[-1]"

    moves = shelf.rows(
        f"""SELECT {last("from_state")} AS here, {last("to_state")} AS next,
            sum(journeys) AS journeys
        FROM (
            FROM {shelf.view(results.TRANSITIONS, [day])} WHERE {of_kind}
            QUALIFY model = min(model) OVER ()
        ) GROUP BY ALL"""
    )
    by_state = grouped(moves, "here")
    sizes = {state: sum(move["journeys"] for move in own) for state, own in by_state.items()}
    by_size = sorted(sizes, key=lambda state: (state != "(start)", -sizes[state]))
    states = by_size[: MAPPED_CHANNELS + 1]
    labels = {state: state for state in states if state != "(start)"}
    labels |= {"(others)": "others", "(conversion)": "converts", "(null)": "nothing more"}
    rows: list[dict[str, Any]] = [
        {"from": "(first touch)" if state == "(start)" else state}
        | {f"to {move['next']}": move["journeys"] / sizes[state] for move in by_state[state]}
        for state in states
    ]
    for row in rows:
        row["to (others)"] = (
            sum(row[n] for n in row if n.startswith("to ") and n[3:] not in labels) or None
        )
    columns = (
        Column(f"to {state}", label, "percent", shaded=True) for state, label in labels.items()
    )
    about = (
        f"Of the journeys at the row's channel, the share that go on to the column's; as of {day}."
    )
    title, here = "Where journeys go next", Column("from", "After", "channel")
    return [blocks.table(title, rows, here, *columns, about=about)] * bool(rows)
