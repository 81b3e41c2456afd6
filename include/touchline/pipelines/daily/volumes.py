"""Each feed's rows on each day, beside what is usual for it."""

from collections.abc import Iterator
from datetime import date
from statistics import median

import pandas as pd

from touchline import clock, sql
from touchline.lake import Stored
from touchline.tables.source import Source

WEEKS = 4


def daily_volumes(
    db: sql.Connection, source: Source, stored: Stored, first: date, last: date, zone: str
) -> pd.DataFrame:
    """feed, day, channel and volume (rows, or cost), from early enough to judge `first`."""
    first -= WEEKS * 7 * clock.DAY
    if source.time == "date":
        query = f"""SELECT feed, date AS day, channel, sum(cost) AS volume FROM {stored.view(db)}
            WHERE date BETWEEN '{first}' AND '{last}' GROUP BY ALL"""
    else:
        rows = stored.between(db, clock.day_start(first, zone), clock.day_end(last, zone))
        channel = "coalesce(channel, '')" if "channel" in source.names else "''"
        query = f"""
            SELECT feed, {sql.local_day("quarter", zone)} AS day, channel, sum(n)::DOUBLE AS volume
            FROM (
                SELECT feed, {sql.quarter_hour("timestamp")} AS quarter, {channel} AS channel,
                    count(*) AS n
                FROM {rows} GROUP BY ALL
            ) GROUP BY ALL"""
    return sql.frame(db, query)


def against_usual(
    volumes: pd.DataFrame, began: date, days: list[date]
) -> Iterator[dict[str, object]]:
    """One feed's days, each with the median of its recent same weekdays."""
    mixes = volumes.pivot_table("volume", "day", "channel", "sum", fill_value=0)
    mixes = mixes.reindex(clock.days_from(min(began, days[0]), days[-1]), fill_value=0)
    total = mixes.sum(axis=1).to_dict()
    for day in days:
        recent = [d for n in range(1, 8) if (d := day - n * clock.DAY) >= began]
        weekdays = [d for n in range(1, WEEKS + 1) if (d := day - 7 * n * clock.DAY) >= began]
        if not recent:
            continue
        mix, usual_mix = mixes.loc[[day]].sum(), mixes.loc[weekdays or recent].sum()
        usual = median(total[d] for d in weekdays or recent)
        yield {
            "data_date": day,
            "volume": total[day],
            "usual": usual,
            # The week after a sale is not a gap.
            "least_usual": min(usual, median(total[d] for d in recent)),
            "drift": (mix / mix.sum() - usual_mix / usual_mix.sum()).abs().sum() / 2,
        }
