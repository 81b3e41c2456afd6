"""A log as arrays: people and names coded as integers, times in microseconds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import arrays, clock
from touchline.arrays import Flags, Floats, Hashes, Ints
from touchline.attribution.people import People
from touchline.tables.results import DEFAULT_TYPE

NEVER = -(2**62)
FATIGUE_MICROS, MOST_REPEATS = 7 * clock.MICROS_PER_DAY, 7
# A refund with one of these types does not say which kind of conversion it undoes.
VAGUE_REFUNDS = {DEFAULT_TYPE, "refund", "refunds", "return", "chargeback"}


@dataclass(frozen=True)
class Touches:
    """Sorted by user, time, channel, campaign and kind. Codes follow the order of the names."""

    user: Ints
    time: Ints
    channel: Ints
    campaign: Ints
    kind: Ints
    channels: list[str]
    campaigns: list[str]
    kinds: list[str]

    def keeping(self, rows: Flags) -> Self:
        columns = ("user", "time", "channel", "campaign", "kind")
        kept: dict[str, Any] = {name: getattr(self, name)[rows] for name in columns}
        return replace(self, **kept)

    @cached_property
    def repeats(self) -> Ints:
        """How often the same channel touched the user in the week before, up to a limit."""
        order = np.argsort(self.channel, kind="stable")
        user, time, channel = self.user[order], self.time[order], self.channel[order]
        repeats = np.zeros(len(order), np.int8)
        recent = np.flatnonzero(~arrays.starts(user, channel))
        for lag in range(1, MOST_REPEATS + 1):
            recent = recent[recent >= lag]
            same = (user[recent - lag] == user[recent]) & (channel[recent - lag] == channel[recent])
            recent = recent[same & (time[recent] - time[recent - lag] < FATIGUE_MICROS)]
            repeats[order[recent]] = lag
        return repeats

    def hashes(self, rows: Ints | slice) -> Hashes:
        """A hash of each touch but for its user, whatever else was loaded with it."""
        named = zip(
            (self.channels, self.campaigns, self.kinds),
            (self.channel, self.campaign, self.kind),
            strict=True,
        )
        labels = sum(
            arrays.mix(np.array(names, object), np.full(len(names), n))[codes[rows]]
            for n, (names, codes) in enumerate(named)
        )
        return arrays.mix(self.time[rows].view(np.uint64) + labels)


@dataclass(frozen=True)
class Conversions:
    """Conversions and refunds, sorted by user and time."""

    user: Ints
    time: Ints
    value: Floats
    count: Floats  # how many each row stands for: 1, except in a table of paths
    type: Ints
    types: list[str]
    logged: pa.Table  # user_id and conversion_id, as the log has them

    def code(self, type_name: str) -> int:
        """-1, which no row has, for a type that none of these people has."""
        return self.types.index(type_name) if type_name in self.types else -1

    @cached_property
    def refund(self) -> Flags:
        return self.value < 0

    @cached_property
    def previous(self) -> Ints:
        """The time of the user's latest earlier conversion of the same type."""
        previous = np.full(len(self.time), NEVER)
        for code in range(len(self.types)):
            rows = np.flatnonzero((self.type == code) & ~self.refund)
            user, time = self.user[rows], self.time[rows]
            before = np.arange(len(rows)) - arrays.place_in_run(arrays.starts(user, time)) - 1
            previous[rows] = np.where((before >= 0) & (user[before] == user), time[before], NEVER)
        return previous

    @cached_property
    def original(self) -> Ints:
        """The row whose journey counts: a conversion's own, or the one that a refund undoes.

        A refund that follows no conversion is its own, and has no journey.
        """
        original = np.arange(len(self.time))

        def link(refunds: Flags, candidates: Flags) -> None:
            rows, among = np.flatnonzero(refunds), np.flatnonzero(candidates)
            found = arrays.latest(
                self.user[among], self.time[among], self.user[rows], self.time[rows]
            )
            original[rows[found >= 0]] = among[found[found >= 0]]

        if self.refund.any():
            vague = np.array([name in VAGUE_REFUNDS for name in self.types])
            link(self.refund & vague[self.type], self.value > 0)
            for code in range(len(self.types)):
                link(self.refund & (self.type == code), ~self.refund & (self.type == code))
        return original

    @cached_property
    def ids(self) -> pa.Array:
        """The log's ids, else `USER@TIME`, with `#2` and so on for more at one instant."""
        nth = arrays.place_in_run(arrays.starts(self.user, self.time)) + 1
        made_up = pc.binary_join_element_wise(
            self.logged["user_id"].cast(pa.string()),
            "@",
            pa.array(
                np.datetime_as_string(self.time.astype("M8[us]"), timezone="UTC"), pa.string()
            ),
            pa.array(np.where(nth > 1, "#" + nth.astype(str), ""), pa.string()),
            "",
        )
        return pc.coalesce(self.logged["conversion_id"].cast(pa.string()), made_up)


@dataclass(frozen=True)
class Listed:
    """Spans in which users are known to exist, whether touched or not."""

    user: Ints
    since: Ints
    until: Ints


@dataclass(frozen=True)
class Events:
    touches: Touches
    conversions: Conversions
    users: int
    people: People | None = None  # None for a table of paths, whose "users" are its rows
    listed: Listed | None = None
    nulls: Floats | None = None  # each path's non-converting journeys
    # In a sample: how many each user stands for beside a buyer, and how many a buyer does.
    weight: Floats | None = None
    scale: float = 1

    def weighted(self, user: Ints, amount: Floats | None = None) -> Floats | None:
        """Amounts of these users, or counts of 1, as a sample must weigh them."""
        if self.weight is None:
            return amount
        return self.weight[user] if amount is None else self.weight[user] * amount

    @property
    def groups(self) -> Ints:
        assert self.people
        return self.people.group
