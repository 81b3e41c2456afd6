"""Next week's budget, the curves behind it, and the bids."""

from collections.abc import Mapping
from datetime import date

from touchline.pipelines.budget.reading import sentences
from touchline.report import blocks
from touchline.report.blocks import Axis, Block, Column, Page, Row, Series, grouped, points
from touchline.report.ctr import promotions
from touchline.report.shelf import Shelf
from touchline.tables import weekly
from touchline.tables.schema import Table

BINS, SAMPLED_BIDS = 24, 200_000
CHANNEL = Column("channel", "Channel", "channel")
BOUNDS = {
    "max_change": "the largest change allowed",
    "assumed curve": "caution, as its spend hardly varied",
    "held": "holding it, as it is not tracked",
}


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    planned, bid = shelf.days(weekly.BUDGET_SUMMARY), shelf.days(weekly.LIFT_BIDS)
    no_plan = (
        shelf.lacking("budget plan", ["touchpoints", "spend"], "weekly") if not planned else {}
    )
    if not planned and not bid:
        return Page([no_plan])
    options = {str(day): str(day) for day in sorted({*planned, *bid}, reverse=True)}
    when = blocks.chosen(asked, "day", "Made from data up to", options)
    day = date.fromisoformat(when.value)
    found = (
        _plan(shelf, day) if day in planned else [no_plan or blocks.empty("This date has no plan.")]
    )
    return Page([*found, blocks.heading("Bids"), *_bids(shelf, day, day in bid)], [when])


def latest(shelf: Shelf, table: Table, day: date, order: str = "ALL") -> list[Row]:
    """Of the date's latest run, by the method to act on."""
    method = "WHERE method = 'curves'" * ("method" in table.names)
    rows = f"FROM {shelf.view(table, [day])} {method} QUALIFY replay = bool_or(replay) OVER ()"
    return [*shelf.rows(f"{rows} ORDER BY {order}")]


def _plan(shelf: Shelf, day: date) -> list[Block]:
    summaries = latest(shelf, weekly.BUDGET_SUMMARY, day, "campaign NULLS FIRST")
    rows = [
        {**row, "change": row["budget"] - row["current"], "why": _why(row)}
        for row in latest(shelf, weekly.BUDGET_PLAN, day, "abs(budget - current) DESC, channel")
    ]
    measure = f"expected_{summaries[0]['gain_in']}"
    gain = Column("expected_gain", "Expected gain", "change", interval=("gain_low", "gain_high"))
    plan = blocks.table(
        "Current against proposed",
        rows,
        *(
            CHANNEL,
            Column("campaign", "Campaign"),
            Column("current", "A week now", "amount", bar=True),
        ),
        *(
            Column("budget", "Next week", "amount", bar=True),
            Column("change", "Change", "change"),
            gain,
        ),
        *(Column("marginal_roi", "Marginal ROI", "ratio"), Column("why", "Note")),
        Column("expected_clicks", "Expected clicks", "count"),
        about="The largest moves come first. Marginal ROI is what one more unit would bring.",
    )
    returns = blocks.table(
        "What the last four weeks returned",
        [r for r in latest(shelf, weekly.BUDGET_RETURNS, day, "cost DESC") if not r["campaign"]],
        *(CHANNEL, Column("status", "Status"), Column("cost", "Cost", "amount")),
        Column("value", "Value so far", "amount"),
        Column("roi", "ROI, once all is in", "ratio", bar=True, interval=("roi_low", "roi_high")),
        about="The ROI counts only the cost that has had time to earn.",
    )
    lines = [blocks.line(text) for row in summaries for text in sentences(dict(row))]
    lines += [blocks.line(note, "note") for note in summaries[0]["notes"]]
    charts = _curves(shelf, day, [*rows], measure), _frontier(shelf, day, summaries, measure)
    return [*lines, plan, blocks.beside(*charts), returns]


def _why(row: Row) -> str:
    cause = (row["bound"] or "").partition(": ")[2]
    limit = f"Limited by {BOUNDS.get(cause, f'your {cause}')}." * bool(cause)
    return limit + f" {', '.join(row['reversed_by'])} would move it the other way." * bool(
        row["reversed_by"]
    )


def _axes(measure: str, spend: str) -> tuple[Axis, Axis]:
    return Axis(spend), Axis(f"{measure.replace('_', ' ').capitalize()} a week")


def _curves(shelf: Shelf, day: date, plan: list[Row], measure: str) -> Block:
    curves = latest(shelf, weekly.BUDGET_CURVES, day, "spend")
    by_unit = grouped(
        ({**row, "unit": (row["channel"], row["campaign"])} for row in curves), "unit"
    )
    views = {}
    for row in plan:
        if own := by_unit.get((channel := row["channel"], row["campaign"])):
            planned = row[measure]
            series = [
                Series(
                    f"{row['curve'].capitalize()} curve",
                    points(own, "spend", measure),
                    "line",
                    channel,
                ),
                Series("Now", [(row["current"], planned - row["expected_gain"])], "rings", channel),
                Series("Proposed", [(row["budget"], planned)], "dots", channel),
            ]
            name = ", ".join(filter(None, (channel, row["campaign"])))
            views[name] = [
                blocks.chart(
                    f"What more spend on {name} brings",
                    *_axes(measure, f"Spend a week{shelf.unit}"),
                    series,
                )
            ]
    return blocks.tabs("Channel", views)


def _frontier(shelf: Shelf, day: date, summaries: list[Row], measure: str) -> Block:
    frontiers, views = grouped(latest(shelf, weekly.BUDGET_FRONTIER, day, "total"), "campaign"), {}
    for summary in summaries:
        own = frontiers[summary["campaign"]]
        chosen = [row for row in own if row["total"] == summary["budget"]]
        series = [
            Series("The best plan at each total", points(own, "total", measure), "line", "plain"),
            Series("Proposed", points(chosen, "total", measure), "dots", "plain"),
        ]
        x, y = (
            Axis(axis.label, from_zero=False)
            for axis in _axes(measure, f"Total spend a week{shelf.unit}")
        )
        views[summary["campaign"] or "The main budget"] = [
            blocks.chart("What another total would bring", x, y, series)
        ]
    return blocks.tabs("Budget", views)


def _bids(shelf: Shelf, day: date, exist: bool) -> list[Block]:
    if not exist:
        return [shelf.lacking("bid for this date", ["touchpoints"], "weekly")]
    bids = shelf.view(weekly.LIFT_BIDS, [day])
    every = shelf.rows(f"SELECT count(*) AS n FROM {bids}")[0]["n"] // SAMPLED_BIDS + 1
    rows = shelf.rows(
        f"""WITH sampled AS MATERIALIZED (
            SELECT channel, bid, value_bid FROM {bids}
            USING SAMPLE {100 / every:.9f}% (bernoulli, 0)
        ),
        widths AS (
            SELECT channel, greatest(quantile_disc(value_bid, 0.98), 1e-9) / {BINS} AS width,
                count(*) AS users, avg(bid) AS usual FROM sampled GROUP BY 1
        )
        SELECT channel, kind, (least(floor(amount / width), {BINS})::INT + 0.5) * width AS amount,
            count(*) / any_value(users) AS share
        FROM (UNPIVOT sampled ON bid, value_bid INTO NAME kind VALUE amount)
        JOIN widths USING (channel)
        GROUP BY 1, 2, 3 ORDER BY any_value(usual) DESC, 1, 2, 3"""
    )
    qinis = grouped(
        shelf.rows(f"FROM {shelf.view(weekly.LIFT_QINI, [day])} ORDER BY share"), "channel"
    )
    views = {}
    for channel, own in grouped(rows, "channel").items():
        kinds = grouped(own, "kind")
        spread = blocks.chart(
            f"Bids for one more {channel} impression",
            *(Axis(f"Bid{shelf.unit}", "ratio"), Axis("Share of users", "percent")),
            [
                Series("By lift", points(kinds["bid"], "amount", "share"), "bars", channel),
                Series("By value", points(kinds["value_bid"], "amount", "share"), "bars", "muted"),
            ],
            about="A lift bid pays for what the ad adds; a value bid also for what comes anyway. "
            "The last bar holds all higher bids.",
        )
        views[channel] = [blocks.beside(spread, _qini(channel, qinis.get(channel)))]
    return [blocks.tabs("Channel", views), promotions(shelf, "lift")]


def _qini(channel: str, rows: list[Row] | None) -> Block:
    if not rows:
        return blocks.empty(
            f"A Qini curve needs a randomised test of {channel} in inbox/holdouts/."
        )
    series = [
        Series("Highest lift first", points(rows, "share", "gain"), "line", channel),
        Series("At random", points(rows, "share", "random_gain"), "dashed", "muted"),
    ]
    axes = Axis("Share of users shown ads", "percent"), Axis("Conversions caused", "count")
    about = "The further it bows above the dashed line, the better the bids find whom ads sway."
    return blocks.chart("Qini curve, from the holdout test", *axes, series, about)
