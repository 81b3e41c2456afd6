"""Resampling users.

A hash of their id puts each user in one of a fixed set of groups, and a draw gives each group a
random weight. A user has the same weight on every day, so draws add up over any range of days.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from touchline import arrays
from touchline.arrays import Floats, Ints

GROUPS = 512
DRAWS = 100
SPREADS = 1.645  # an interval is the estimate, give or take so many standard deviations: 90%


@dataclass(frozen=True)
class Draw:
    seed: int
    number: int

    @cached_property
    def weights(self) -> Floats:
        # Exponential weights have the bootstrap's variance, and never make a channel vanish.
        weights = np.random.default_rng([self.seed, self.number]).exponential(size=GROUPS)
        return weights / weights.mean()

    def noise(self, about: int) -> float:
        """A standard normal error, for a figure that has no users to resample."""
        return float(np.random.default_rng([self.seed, self.number, 1, about]).normal())


def draws(seed: int) -> list[Draw]:
    return [Draw(seed, number) for number in range(DRAWS)]


def with_intervals(credit: pd.DataFrame, spread: Any, value_spread: Any) -> pd.DataFrame:
    """`credit`, with bounds from the standard deviations of its conversions' and value's draws."""
    conversions, value = credit["conversions"], credit["value"]
    return credit.assign(
        low=(conversions - SPREADS * spread).clip(lower=0),
        high=conversions + SPREADS * spread,
        # Only refunds can take value below 0.
        value_low=(value - SPREADS * value_spread).clip(lower=np.where(value < 0, -np.inf, 0)),
        value_high=value + SPREADS * value_spread,
    )


class Tally:
    """Sums by key, which can be taken again under any draw if the rows' groups are given."""

    def __init__(
        self, key: Ints, size: int, amount: NDArray[Any] | None, group: Ints | None
    ) -> None:
        self.total = arrays.totals(key, amount, size)
        if group is not None:
            amounts = np.ones(len(key)) if amount is None else amount
            self._by_group = sparse.csr_array((amounts, (key, group)), (size, GROUPS), float)

    def under(self, draw: Draw | None) -> Floats:
        return self.total if draw is None else self._by_group @ draw.weights
