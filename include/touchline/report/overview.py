"""What to do today, how fresh each job is, and what is blocked."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from touchline import clock, sql
from touchline.pipelines.registry import Registry
from touchline.report import blocks, budget
from touchline.report.attribution import NO_CHANNEL, last_days, models_by_type
from touchline.report.blocks import Block, Column, Page, Row, grouped
from touchline.report.campaigns import latest_verdicts
from touchline.report.quality import to_mend
from touchline.report.shelf import Shelf
from touchline.tables.campaigns import CAMPAIGN_VERDICT
from touchline.tables.results import CHANNEL_CREDIT
from touchline.tables.weekly import BUDGET_PLAN, BUDGET_SUMMARY

MOST_CALLS = 5
# Each job, and how far behind the present its results may be before they are late.
JOBS = {
    "hourly": ("Campaigns, hourly", timedelta(hours=4)),
    "daily": ("Attribution, daily", timedelta(hours=36)),
    "weekly ctr": ("Click model, weekly", timedelta(days=8)),
    "weekly budget": ("Budget, weekly", timedelta(days=8)),
    "weekly bids": ("Bids, weekly", timedelta(days=8)),
}


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    advice = [*_calls(shelf), *_moves(shelf), *_credit(shelf), *_champion(shelf)]
    advice = advice or [shelf.lacking("result", ["touchpoints"], "daily")]
    columns = Column("job", "Job"), Column("state", "State", "badge"), Column("until", "Data up to")
    freshness = blocks.table("How fresh each job is", [*_freshness(shelf)], *columns)
    return Page(
        [
            blocks.heading("What to do today"),
            *advice,
            blocks.heading("Can I trust it?"),
            to_mend(shelf),
            freshness,
        ]
    )


def _calls(shelf: Shelf) -> Iterator[Block]:
    for day in shelf.days(CAMPAIGN_VERDICT)[-1:]:
        verdicts = latest_verdicts(shelf, day)
        calls = [row for row in verdicts if row["verdict"] != "wait"]
        for row in calls[:MOST_CALLS]:
            text = f"{row['campaign']}: {row['message'].partition(': ')[2]}"
            text += f" (Retention on day {row['horizon']}.)" * (row["horizon"] > 1)
            yield blocks.line(text, row["verdict"], "campaigns", campaign=row["campaign"])
        if more := len(calls[MOST_CALLS:]):
            yield blocks.line(f"{more} more tests have a verdict.", "note", "campaigns")
        every, called = ({(r["campaign"], r["bucket"]) for r in own} for own in (verdicts, calls))
        if waiting := len(every - called):
            tests = "One test needs" if waiting == 1 else f"{waiting} tests need"
            yield blocks.line(f"{tests} more time, as of {day}.", "wait", "campaigns")


def _moves(shelf: Shelf) -> Iterator[Block]:
    for day in shelf.days(BUDGET_SUMMARY)[-1:]:
        plan, summaries = (
            budget.latest(shelf, table, day) for table in (BUDGET_PLAN, BUDGET_SUMMARY)
        )
        rows: list[dict[str, Any]] = [
            {"channel": channel} | {n: sum(row[n] for row in own) for n in ("current", "budget")}
            for channel, own in grouped(plan, "channel").items()
        ]
        rows.sort(key=lambda row: row["budget"] - row["current"])
        moves = [
            f"{verb} {row['channel']} from {row['current']:,.0f} to {row['budget']:,.0f}"
            for verb, row, sign in (("raise", rows[-1], 1), ("cut", rows[0], -1))
            if sign * (row["budget"] - row["current"]) >= 1
        ]
        gain = sum(row["expected_gain"] for row in summaries)
        expects = f"The whole plan expects {gain:+,.0f} in {summaries[0]['gain_in']}."
        text = f"In the week after {day}, {', and '.join(moves) or 'spend as now'}. {expects}"
        yield blocks.line(text, "budget", "budget")


def _credit(shelf: Shelf) -> Iterator[Block]:
    if not shelf.attributed:
        return
    first, last = last_days(shelf.attributed, 7)
    credit = shelf.view(CHANNEL_CREDIT, days := clock.days_from(first, last))
    for kind, (model, *_) in list((types := models_by_type(shelf, credit)).items())[:1]:
        rows = shelf.rows(
            f"""SELECT channel, sum(conversions) AS conversions FROM {credit}
            WHERE model = {sql.text(model)} AND conversion_type = {sql.text(kind)}
            GROUP BY 1 ORDER BY 2 DESC, 1"""
        )
        what = f"{kind} conversions" if len(types) > 1 else "conversions"
        for best in [row for row in rows if row["channel"] not in NO_CHANNEL][:1]:
            text = (
                f"{best['channel']} earned most from {clock.describe(days)}: "
                f"{best['conversions']:,.0f} of {sum(row['conversions'] for row in rows):,.0f} "
                f"{what}, by the {model} model."
            )
            yield blocks.line(text, "credit", "attribution", period=f"{first}_{last}")


def _champion(shelf: Shelf) -> Iterator[Block]:
    if champion := Registry.of(shelf.lake, "ctr").champion:
        yield blocks.line(f"Version {champion} of the click model scores the ads.", "model", "ctr")


def _freshness(shelf: Shelf) -> Iterator[Row]:
    made = grouped(
        (item for item in shelf.status if item["state"] in ("published", "stale")), "subject"
    )
    for subject, (job, patience) in JOBS.items():
        if not (
            until := max(
                (item["days"].rpartition(" ")[2] for item in made.get(subject, [])), default=""
            )
        ):
            yield {"job": job, "state": "blocked" if shelf.blocked(subject) else "never run"}
            continue
        end = clock.named_cutoffs(until if "T" in until else f"{until}T24:00", shelf.zone)[-1]
        state = "fresh" if clock.now() - end <= patience else "late"
        yield {"job": job, "state": state, "until": until.replace("T", " ")}
