"""Logs that can be read, but whose credit could only be wrong."""

import numpy as np
import pandas as pd

from touchline import arrays, clock, limits, sql
from touchline.attribution.events import Conversions, Touches
from touchline.attribution.people import People
from touchline.errors import InputError


def refuse_robots(touches: Touches, people: People) -> None:
    user, most = touches.user, limits.TOUCHES_A_USER.most
    for robot in user[most:][user[most:] == user[:-most]][:1]:
        [person] = sql.row(people.db, f"SELECT person FROM {people.codes} WHERE user = {robot}")
        limits.TOUCHES_A_USER.check(most + 1, repr(str(person)))


def refuse_orders_without_times(touches: Touches, conversions: Conversions, zone: str) -> None:
    """An order with a date alone falls at midnight, before the very touches that led to it."""
    user, time = conversions.user[:1000], conversions.time[:1000]
    local = pd.to_datetime(time, unit="us", utc=True).tz_convert(zone).tz_localize(None)
    if len(time) < 20 or (local != local.normalize()).any():
        return
    day_end = time + clock.MICROS_PER_DAY - clock.MICROS_PER_HOUR - 1
    low, high = arrays.positions_after(touches.user, touches.time, user, time, day_end)
    if np.mean(high > low) > 0.1:
        raise InputError(
            "Every conversion is at midnight, as if it had a date alone, so the touches later that "
            "day would get no credit. Export the times, or put conversions at the day's end: under "
            """[sources.conversions], select = { timestamp = "timestamp || ' 23:59:59'" }."""
        )


def refuse_zeros_for_all(db: sql.Connection, converting: str, touchpoints: str) -> None:
    rows, zeros = sql.row(
        db, f"SELECT count(*), count(*) FILTER (conversion IS NULL AND value = 0) FROM {converting}"
    )
    if rows / 2 < zeros < rows and rows == sql.count(db, touchpoints):
        raise InputError(
            "Every touch has a value and most are 0, which could mean no conversion or a free one. "
            "Add a `conversion` column, or leave `value` empty where nothing converted."
        )
