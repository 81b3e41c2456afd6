"""What is known of users beyond the day: their tags, and their use of the product."""

from datetime import date
from functools import lru_cache, partial
from typing import Any

import numpy as np

from touchline import arrays, clock, sql
from touchline.arrays import Ints
from touchline.retention.fingerprints import KEY, KEYS, find, within
from touchline.retention.logs import Files, Logs
from touchline.retention.state import HISTORY_DAYS
from touchline.retention.tags import Tags

MOST_USES = 255  # in an hour or a day; more count as this many


class Users:
    def __init__(self, logs: Logs, first: date, last: date) -> None:
        """For the days from `first`. Nothing after `last` is read, not even as a label."""
        self.logs, self._span = logs, (first, last)
        self.active_users = logs.active_users(
            clock.days_from(first - HISTORY_DAYS * clock.DAY, last)
        )
        # Room for one shard, which the next day's scan can use again if it is the only one.
        days = HISTORY_DAYS + 2 * len(logs.settings.retention.horizons) + 2
        self._active, self.tags = lru_cache(days)(self.active), lru_cache(1)(self._tags)

    def __reduce__(self) -> tuple[Any, ...]:
        return Users, (self.logs, *self._span)

    def active(
        self, day: date, keys: range = range(KEYS), most: int | None = None
    ) -> tuple[Ints, Ints]:
        """The lowest keys of the day's active users, with their uses."""
        query = f"""SELECT _key, least(uses, {MOST_USES})::UTINYINT FROM {self.logs.active(day)}
            WHERE {within(keys)} LIMIT {most or "ALL"}"""
        key, uses = sql.arrow(self.logs.db, query).columns
        return key.to_numpy(), uses.to_numpy()

    def uses_on(self, days: list[date], keys: Ints, shard: range) -> list[Ints | None]:
        """Of the users with these sorted keys. None for a day that is not known."""

        def looked_up(active: tuple[Ints, Ints] | None) -> Ints | None:
            if not active:
                return None
            uses, (found, user) = np.zeros(len(keys), np.uint8), find(active[0], keys)
            uses[user] = active[1][found]
            return uses

        known = [self._active(day, shard) if day in self.active_users else None for day in days]
        return arrays.at_once(*(partial(looked_up, active) for active in known))

    def tag_rows(self, files: Files = None) -> str:
        """A query for `tags`. Of one person's rows for a day, the logged-in id's stands."""
        return f"""SELECT {KEY} AS _key, * EXCLUDE (person, user_id, date),
                coalesce(date - DATE '{clock.EPOCH.date()}', 0) AS _since,
                (_since << 40)
                    + if(person = user_id, 1::BIGINT << 39, (hash(user_id) >> 25)::BIGINT) AS _rank
            FROM {self.logs.tags(files)} WHERE date IS NULL OR date <= '{self._span[1]}'"""

    def _tags(self, query: str) -> Tags:
        return Tags(sql.arrow(self.logs.db, query))
