"""Rows' clicks of their impressions, and how well scores foretell them.

A row stands for `clicks` positives and `impressions - clicks` negatives. It is never expanded.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlog1py, xlogy

from touchline.arrays import Flags, Floats, Ints


class Outcomes(NamedTuple):
    clicks: Floats
    impressions: Floats

    @property
    def misses(self) -> Floats:
        return self.impressions - self.clicks

    @property
    def rate(self) -> float:
        """Never quite 0 or 1."""
        return float((self.clicks.sum() + 0.5) / (self.impressions.sum() + 1))

    @property
    def has_both(self) -> bool:
        return bool(self.clicks.any() and self.misses.any())

    def take(self, rows: Ints | Flags) -> Self:
        return type(self)(self.clicks[rows], self.impressions[rows])

    def pairs(self, count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
        """The rows of random clicks, and of as many random impressions without one."""
        if not self.has_both:
            raise ValueError("ranking needs both clicks and impressions without one")
        return drawn(self.clicks, count, random), drawn(self.misses, count, random)

    def auc(self, score: Floats) -> float | None:
        """Ties count half. None if there is only one class."""
        if not self.has_both:
            return None
        tie = np.unique(score, return_inverse=True)[1]
        clicks, misses = np.bincount(tie, self.clicks), np.bincount(tie, self.misses)
        return float(clicks @ (misses.cumsum() - misses / 2) / clicks.sum() / misses.sum())

    def losses(self, chance: Floats) -> Floats:
        """Each row's log loss, summed over its impressions."""
        chance = np.clip(chance, 1e-9, 1 - 1e-9, dtype=float)
        return -xlogy(self.clicks, chance) - xlog1py(self.misses, -chance)

    def log_loss(self, chance: Floats) -> float:
        return float(self.losses(chance).sum() / self.impressions.sum())


def drawn(weights: Floats, count: int, random: np.random.Generator) -> Ints:
    """Rows in a random order, each as often as its weight says, to within one."""
    ends = weights.cumsum()
    marks = (np.arange(count) + random.random()) * (ends[-1] / count)
    return random.permutation(ends.searchsorted(marks, "right").clip(max=len(ends) - 1))
