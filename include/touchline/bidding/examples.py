"""What the lift model learns from: moments with an impression and without, and randomised tests."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from touchline import clock
from touchline.arrays import Flags, Ints
from touchline.bidding.features import ANY, Moments, Past

HORIZON_MICROS = 7 * clock.MICROS_PER_DAY
MOST_SHOWN = 400_000
RESERVED = 5  # one in this many users, always the same ones, only ever judges a model


@dataclass(frozen=True)
class Examples:
    at: Moments
    channel: Ints
    treated: Flags
    until: Ints  # a conversion counts before this

    def take(self, rows: Any) -> Self:
        return type(self)(
            self.at.take(rows), self.channel[rows], self.treated[rows], self.until[rows]
        )

    def reserved(self, past: Past) -> Flags:
        return past.history.source.events.groups[self.at.user] % RESERVED == 0

    @classmethod
    def observed(cls, past: Past, channels: list[str], seed: int) -> Self:
        """Touches of users who were seen lately, and as many idle moments of such users."""
        touches, random = past.history.touches, np.random.default_rng(seed)
        first, last = past.history.start, past.history.end - HORIZON_MICROS
        # Direct visits and other unpaid touches are history, but nothing to bid for.
        eligible = np.isin(touches.channel, [past.code(name) for name in channels])
        rows = np.flatnonzero(eligible & (touches.time >= first) & (touches.time <= last))
        rows = np.sort(random.permutation(rows)[:MOST_SHOWN])
        idle = touches.user[random.integers(len(touches.user), size=len(rows))]
        # The same times for both, so that a busy hour or season does not pass for an effect.
        at = Moments(np.append(touches.user[rows], idle), np.tile(touches.time[rows], 2))
        treated = np.arange(2 * len(rows)) < len(rows)
        every = cls(at, np.tile(touches.channel[rows], 2), treated, at.time + HORIZON_MICROS)
        return every.take(past.touches(at, ANY)[:, -1] > 0)

    @classmethod
    def randomised(cls, past: Past, enrolled: pd.DataFrame) -> list[Self]:
        """One for each test that has both arms."""
        tests = (
            cls(
                Moments(rows["user"].to_numpy(), rows["start"].to_numpy()),
                np.full(len(rows), past.code(rows["channel"].iloc[0])),
                ~rows["held_out"].to_numpy(bool),
                np.minimum(rows["stop"].to_numpy(), past.history.end),
            )
            for _, rows in enrolled.groupby("test")
            if rows["channel"].iloc[0] in past.history.touches.channels
        )
        return [test for test in tests if 0 < test.treated.mean() < 1]
