"""What the checks found, what is in quarantine, and what needs running again."""

import json
from collections.abc import Mapping, Sequence

from touchline import sql
from touchline.report import blocks
from touchline.report.blocks import Block, Column, Page, Row
from touchline.report.shelf import Shelf
from touchline.tables.records import CHECK_RESULTS, QUARANTINE

RECENT_RUNS = 100
TROUBLES = ("failed", "stopped", "missing", "stale", "quarantined")
# A check that only that job makes.
JOBS = {
    "daily": "history",
    "hourly": "counts_never_fall",
    "click model": "clicks_within_impressions",
    "budget": "within_total",
    "bids": "lift_bids.nulls",
}
# A row with any of the first is about one person. The others say where to find it.
PERSONAL, LOCATING = {"user_id", "anonymous_id", "conversion_id"}, {"date", "file", "line"}
STATES = "blocked", "accepted", "warned", "passed"


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    found = [to_mend(shelf)]
    results = shelf.view(CHECK_RESULTS)
    total = sql.count(shelf.db, f"(SELECT DISTINCT run_id FROM {results})")
    ages = range(0, total or 1, RECENT_RUNS)
    spans = {str(n): f"Earlier, {n // RECENT_RUNS}" if n else "The latest" for n in ages}
    span = blocks.chosen(asked, "before", "Runs", spans)
    counts = ", ".join(f"nullif(count_if(status = '{s}'), 0)::INT AS {s}" for s in STATES)
    runs = shelf.rows(
        f"""SELECT run_id AS run, max(recorded_at) AS ended, min(date) AS first, max(date) AS last,
            {counts}, list(DISTINCT check_name) AS checks
        FROM {results} GROUP BY 1 ORDER BY 2 DESC LIMIT {RECENT_RUNS} OFFSET {span.value}"""
    )
    if not runs:
        return Page(
            [*found, shelf.lacking("check result", ["touchpoints"], "daily"), *_files(shelf)]
        )
    for run in runs:
        run["job"] = next((job for job, mark in JOBS.items() if mark in run["checks"]), "")
        run["ended"] = shelf.local(run["ended"])
        run["days"] = " to ".join(dict.fromkeys(map(str, (run["first"], run["last"]))))
    # A run whose block still stands comes first, for it is the one that people come to see.
    failing = " ".join(item["days"] for item in shelf.status if item["state"] == "failed")
    order = sorted(runs, key=lambda run: not (run["blocked"] and str(run["last"]) in failing))
    which = blocks.chosen(
        asked,
        "run",
        "Run",
        {
            r["run"]: f"{r['ended']}, {r['job'] or 'run'} for {r['days']}"
            + ", blocked" * bool(r["blocked"])
            for r in order
        },
    )
    listing = blocks.table(
        "Runs",
        runs,
        *(
            Column("run", "Run", link="run"),
            Column("job", "Job"),
            Column("ended", "Checked at"),
            Column("days", "Days of data"),
        ),
        *(Column(state, state.capitalize(), "count") for state in STATES),
    )
    checks = shelf.rows(
        f"""FROM {results} WHERE run_id = {sql.text(which.value)}
        ORDER BY list_position({sql.texts(STATES)}, status), date DESC, check_name"""
    )
    about = f"Run {which.value}: {which.options[which.value]}."
    found += [blocks.heading("Great Expectations", about), *_checks(shelf, checks), listing]
    return Page([*found, *_files(shelf)], [which, span])


def to_mend(shelf: Shelf) -> Block:
    items = sorted(
        (item for item in shelf.status if item["state"] in TROUBLES),
        key=lambda item: TROUBLES.index(item["state"]),
    )
    if not items:
        return blocks.line("Nothing is blocked, stale or in quarantine.", "passed")
    return blocks.table(
        "What needs mending",
        items,
        *(Column("state", "State", "badge"), Column("subject", "What"), Column("days", "When")),
        *(Column("detail", "Why"), Column("command", "Command", "code")),
    )


def _checks(shelf: Shelf, checks: Sequence[Row]) -> list[Block]:
    columns = (
        Column("status", "Result", "badge"),
        Column("check_name", "Check"),
        Column("date", "Day"),
    )
    views = {}
    for check in checks:
        if rows := json.loads(check["failing_rows"] or "[]"):
            names = dict.fromkeys(name for row in rows for name in row)
            if shelf.anonymous and names.keys() & PERSONAL:
                names = {name: None for name in names if name in LOCATING}
            shown = [{name: shelf.shown(str(value)) for name, value in row.items()} for row in rows]
            failing = blocks.table(
                "Failing rows", shown, *(Column(n, n) for n in names), about=check["message"]
            )
            views[f"{check['check_name']}, {check['date']}"] = [failing]
    every = blocks.table(
        "Every check of this run", checks, *columns, Column("message", "What is wrong")
    )
    return [every, *[blocks.tabs("Check", views)] * bool(views)]


def _files(shelf: Shelf) -> list[Block]:
    bad = shelf.rows(f"FROM {shelf.view(QUARANTINE)} ORDER BY file, line LIMIT {blocks.MOST_ROWS}")
    quarantine = blocks.table(
        "Quarantine",
        [row | {"reason": shelf.shown(row["reason"])} for row in bad],
        *(Column("file", "File"), Column("line", "Line"), Column("reason", "Why")),
        *[Column("content", "The row", "code")] * (not shelf.anonymous),
        about=f"Rows that cannot be used, up to {blocks.MOST_ROWS:,}. Mend the file, and they go.",
    )
    feeds = blocks.table(
        "Feeds",
        [item for item in shelf.status if item["state"] in ("ingested", "pending", "ignored")],
        *(Column("state", "State", "badge"), Column("subject", "Feed or file")),
        *(Column("days", "Days"), Column("detail", "What it holds")),
    )
    return [blocks.heading("Files"), *[quarantine] * bool(bad), feeds]
