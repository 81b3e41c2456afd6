"""The days that a plan or its bids leave out, and the check that there are not too many."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from touchline import clock
from touchline.arrays import Flags
from touchline.budget.books import Books
from touchline.budget.record import RECENT_DAYS
from touchline.pipelines.audit import Audit
from touchline.pipelines.budget.season import Season
from touchline.pipelines.week import conclude
from touchline.quality.checks import Check, within
from touchline.tables.records import ACCEPTANCES

MOST_MISSING_DAYS = 7  # of the last four weeks, for any channel and source
NAMED = 5


def checked_books(audit: Audit, season: Season, costs: pd.DataFrame) -> tuple[Books, list[str]]:
    """Also a note on each stretch of days that is left out."""
    accepted = (row for row in audit.lake.read(ACCEPTANCES) if row["check_name"] == "missing_data")
    books = Books(season.claims, costs, season.days, {row["date"] for row in accepted})
    notes, rows = [], []
    for source, cells in books.gaps.items():
        for whose, days in _alike(cells, books):
            notes.append(
                f"Left out {clock.describe(days)} for {whose}: `{source}` seems to lack rows."
            )
            recent = [day for day in days if day in books.days[-RECENT_DAYS:]]
            row = {"date": audit.days[0], "source": source, "channels": whose}
            rows += [row | {"data_date": day, "days": len(recent)} for day in recent]
    why, advice = "over a week of the last four seems to be missing", "Deliver those days."
    audit.judge(
        pd.DataFrame(rows),
        Check("missing_data", *within("days", 0, MOST_MISSING_DAYS), why, advice),
    )
    conclude(audit)
    return books, notes


def named(channels: list[str]) -> str:
    return ", ".join(channels[:NAMED]) + f" and {len(channels) - NAMED} more" * (
        len(channels) > NAMED
    )


def _alike(cells: Flags, books: Books) -> Iterator[tuple[str, list[date]]]:
    """Channels that lack the same days are named together."""
    patterns, which = np.unique(cells, axis=0, return_inverse=True)
    for n, pattern in enumerate(patterns):
        if pattern.any():
            whose = (
                "every channel" if len(patterns) == 1 else named(list(books.channels[which == n]))
            )
            yield whose, [books.days[day] for day in np.flatnonzero(pattern)]
