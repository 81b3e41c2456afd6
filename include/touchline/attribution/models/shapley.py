"""Exact Shapley values of the conversion rate, for any number of channels.

A set's worth is its own conversion rate where it is common. A rare or unseen set leans on a smooth
model, in which each channel has an independent chance of converting. The Shapley value is linear,
so it is the smooth game's, which has a closed form, plus that of the few sets that differ from it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from touchline.arrays import Floats
from touchline.attribution.history import History
from touchline.attribution.models import newton
from touchline.attribution.models.base import Weighted
from touchline.attribution.resampling import Draw


@dataclass
class Shapley(Weighted):
    """A set is common with `common_journeys`, if those would hold `common_conversions`."""

    common_journeys: float = 20
    common_conversions: float = 2

    def worth(self, members: list[str]) -> float:
        """The game itself: the conversion rate of journeys with just these channels."""
        holds = np.isin(self.channels_, members)
        if not holds.any():
            return self.empty_
        sets = self.paths_.sets.holds
        same = (sets @ holds == holds.sum()) & (np.diff(sets.indptr) == holds.sum())
        return float(-np.expm1(-self.hazards_ @ np.append(1, holds)) + self.surplus_[same].sum())

    def _prepare(self, history: History) -> None:
        self.empty_ = history.untouched_rate
        self.hazards_ = np.full(len(self.channels_) + 1, 0.01)

    def _weigh(self, draw: Draw | None) -> Floats:
        sets = self.paths_.sets
        converted, journeys = sets.counts(draw)
        self.hazards_ = self._fit_smooth(converted, journeys)
        smooth = -np.expm1(-(sets.with_intercept @ self.hazards_))
        common = max(
            self.common_journeys, float(self.common_conversions * journeys.sum() / converted.sum())
        )
        self.surplus_ = (converted - journeys * smooth) / np.maximum(journeys, common)

        channels, size = len(self.channels_), np.diff(sets.holds.indptr)
        # A set of s channels counts (s-1)!(n-s)!/n! for a member, and -s!(n-s-1)!/n! for others.
        gain = special.beta(size, channels - size + 1) * self.surplus_
        loss = special.beta(size + 1, np.maximum(channels - size, 1)) * self.surplus_
        loss[size == channels] = 0
        return self._smooth_values() + (gain + loss) @ sets.holds - loss.sum()

    def _smooth_values(self) -> Floats:
        """Owen's integral of a polynomial, which Gauss-Legendre quadrature gives exactly."""
        channels = len(self.channels_)
        unprompted, *_ = self.hazards_
        chance = -np.expm1(-self.hazards_[1:])
        nodes, weights = special.roots_sh_legendre(channels // 2 + 1)
        misses = 1 - np.outer(nodes, chance)
        others_miss = np.exp(np.log(misses).sum(axis=1, keepdims=True) - np.log(misses))
        first_in = (-np.expm1(-unprompted) - self.empty_) / channels
        return first_in + np.exp(-unprompted) * chance * (weights @ others_miss)

    def _fit_smooth(self, converted: Floats, journeys: Floats) -> Floats:
        features, missed = self.paths_.sets.with_intercept, journeys - converted
        hits, converted = features[converted > 0], converted[converted > 0]
        # A few misses for each channel keep one that was seen once from a chance of 1.
        prior = np.full(features.shape[1], self.common_journeys)
        prior[0] = 1e-3
        cost = missed @ features + prior

        def value(hazards: Floats) -> float:
            with np.errstate(divide="ignore"):
                return float(converted @ np.log(-np.expm1(-(hits @ hazards))) - cost @ hazards)

        def slopes(hazards: Floats) -> newton.Slopes:
            total = hits @ hazards
            odds = np.exp(-total) / -np.expm1(-total)
            return (converted * odds) @ hits - cost, newton.gram(
                hits, converted * odds * (1 + odds)
            )

        return newton.maximise(value, slopes, self.hazards_, non_negative=True)
