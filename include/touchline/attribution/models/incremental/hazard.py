"""The rate of converting: a baseline, plus a term for each touch in the journey.

A touch's term is a mixture of delay curves, times a fatigue factor for each recent repeat. Beside
them is a flat curve, which never fades: that marks the kind of person whom the channel reaches, and
belongs to the baseline. All weights are non-negative, and fitted by Poisson likelihood.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from touchline import arrays
from touchline.arrays import Flags, Floats
from touchline.attribution.models import newton
from touchline.attribution.models.base import trimmed
from touchline.attribution.models.incremental.exposure import Exposure, Moments
from touchline.attribution.models.incremental.parameters import (
    FADING,
    FLAT,
    Parameters,
    Rates,
    curves_over_ages,
)
from touchline.attribution.models.incremental.synergy import Synergy
from touchline.attribution.resampling import Draw

# A channel learns its own curve if it is among so many, and has so many touches before conversions.
OWN_CURVES, OWN_CURVE_TOUCHES = 30, 100
BASELINE_PRIOR = 0.1  # conversions lent to each period, so that its baseline is never 0
FATIGUE_PRIOR = 4.0  # precision of the prior that there is none


class Hazard:
    def __init__(self, exposure: Exposure, moments: Moments, synergy: Synergy | None) -> None:
        self.exposure, self._moments, self._synergy = exposure, moments, synergy
        self._counted = exposure.counted().astype(float)
        self.curves = curves_over_ages(exposure)
        self._chances = self._chances_under(None)
        exposed = self._chances[0][: exposure.period_count].sum()
        self._usual_rate = (self._counted.sum() + 1) / (exposed or 1)
        self._terms, self._channels = len(self._chances[0]), exposure.shape[0]
        self._repeats = np.arange(exposure.shape[1])[:, None]
        self._channel, self._repeat, self._age = np.unravel_index(moments.cell, exposure.shape)
        seen = np.bincount(self._channel, minlength=self._channels)
        rank = np.argsort(np.argsort(-seen, stable=True))
        self._own = (seen >= OWN_CURVE_TOUCHES) & (rank < OWN_CURVES)

    def fit(self) -> Rates:
        common = np.ones(len(self.curves[FADING]))
        rates = self._fit_with(common)
        if self._own.any() and not self._own.all():
            self._fit_with(common + self._expected(rates)[self._own, FADING].sum(axis=0))
        # As no weight can be negative, noise only ever adds credit, unless it is pruned.
        kept = newton.worth_keeping(self._point, self._slopes(self._point)[1], self._free.toll)
        return self._free.rates(self._maximise(self._point, kept))

    def refit(self, draw: Draw) -> Rates:
        """One Newton step from the fit with every weight, so that pruning hides no doubt."""
        groups = self.exposure.history.groups(self.exposure.history.buyers)
        jacobian, rate, step = self._at_fit
        weights = self._counted * draw.weights[groups]
        gradient = self._gradient(self._point, jacobian, weights / rate, self._chances_under(draw))
        return self._free.rates(step(self._point, gradient))

    @cached_property
    def lean(self) -> Self:
        """Enough for `fading` and `total`."""
        return trimmed(self, "curves", "_repeats")

    def fading(self, rates: Rates) -> Floats:
        """Each cell's rate from the delay curves alone."""
        worn = np.exp(-rates.fatigue[:, None, None] * self._repeats)
        return (rates.weights[:, FADING] @ self.curves[FADING])[:, None] * worn

    def total(self, rates: Rates, moments: Moments) -> Floats:
        """The rate at each conversion."""
        lasting = rates.weights[:, : FLAT + 1] @ self.curves[: FLAT + 1]
        steps = (self.fading(rates) + lasting[:, None]).ravel()[moments.cell]
        touched = arrays.totals(moments.owner, steps, moments.terms.shape[0])
        return np.maximum(touched + moments.terms @ rates.terms, 1e-100)

    def lasting(self, rates: Rates) -> Floats:
        """Each channel's conversions that its flat term explains."""
        return self._expected(rates)[:, FLAT]

    def _chances_under(self, draw: Draw | None) -> tuple[Floats, Floats]:
        terms, cells = self.exposure.chances(draw)
        return np.append(terms, self._synergy.chances(draw) if self._synergy else []), cells

    def _fit_with(self, common: Floats) -> Rates:
        self._free = Parameters(self.exposure, self._terms, self._own, common)
        start = self._usual_rate * self._free.is_period
        self._point = self._maximise(start, np.ones(len(start), bool))
        return self._free.rates(self._point)

    def _maximise(self, start: Floats, free: Flags) -> Floats:
        def whole(part: Floats) -> Floats:
            point = np.zeros(len(start))
            point[free] = part
            return point

        def slopes(part: Floats) -> newton.Slopes:
            gradient, information = self._slopes(whole(part))
            return gradient[free], information[np.ix_(free, free)]

        return whole(
            newton.maximise(lambda part: self._value(whole(part)), slopes, start[free], True, 1e-4)
        )

    def _by_curve(self, rates: Rates, cells: Floats) -> Floats:
        """Exposure by channel and curve."""
        worn = np.exp(-rates.fatigue[:, None, None] * self._repeats)
        lasting = cells.sum(axis=1) @ self.curves[: FLAT + 1].T
        return np.hstack([lasting, (cells * worn).sum(axis=1) @ self.curves[FADING].T])

    def _expected(self, rates: Rates) -> Floats:
        return rates.weights * self._by_curve(rates, self._chances[1])

    def _value(self, point: Floats) -> float:
        rates = self._free.rates(point)
        expected = rates.terms @ self._chances[0] + self._expected(rates).sum()
        with np.errstate(divide="ignore"):
            relative = point[self._free.is_period] / self._usual_rate
            prior = BASELINE_PRIOR * (np.log(relative) - relative).sum()
        prior -= FATIGUE_PRIOR * (point[self._free.is_fatigue] ** 2).sum() / 2
        return float(self._counted @ np.log(self.total(rates, self._moments)) - expected + prior)

    def _jacobian(self, rates: Rates) -> sparse.csr_array:
        """How the rate at each conversion moves with each parameter."""
        moments, curves = self._moments, len(self.curves)
        slope = self.curves.T[self._age]
        slope[:, FADING] *= np.exp(-rates.fatigue[self._channel] * self._repeat)[:, None]
        wear = -self._repeat * self.fading(rates).ravel()[moments.cell]
        columns = np.column_stack(
            [
                self._terms + self._channel[:, None] * curves + np.arange(curves),
                self._terms + self._channels * curves + self._channel,
            ]
        )
        conversions = moments.terms.shape[0]
        shape = (conversions, self._free.expand.shape[0])
        offsets = np.searchsorted(moments.owner, np.arange(conversions + 1)) * (curves + 1)
        touched = sparse.csr_array(
            (np.column_stack([slope, wear]).ravel(), columns.ravel(), offsets), shape
        )
        return touched @ self._free.expand + moments.terms @ self._free.expand[: self._terms]

    def _gradient(
        self,
        point: Floats,
        jacobian: sparse.csr_array,
        per_rate: Floats,
        chances: tuple[Floats, Floats],
    ) -> Floats:
        rates, (baseline, cells) = self._free.rates(point), chances
        wear = -(self.fading(rates) * cells * self._repeats).sum(axis=(1, 2))
        cost = np.concatenate([baseline, self._by_curve(rates, cells).ravel(), wear])
        gradient = (
            per_rate @ jacobian
            - cost @ self._free.expand
            - FATIGUE_PRIOR * point * self._free.is_fatigue
        )
        gradient[self._free.is_period] += BASELINE_PRIOR * (
            1 / point[self._free.is_period] - 1 / self._usual_rate
        )
        return gradient

    def _slopes(self, point: Floats) -> newton.Slopes:
        rates = self._free.rates(point)
        jacobian, rate = self._jacobian(rates), self.total(rates, self._moments)
        prior = FATIGUE_PRIOR * self._free.is_fatigue
        prior[self._free.is_period] = BASELINE_PRIOR / point[self._free.is_period] ** 2
        information = newton.gram(jacobian, self._counted / rate**2) + np.diag(prior)
        return self._gradient(point, jacobian, self._counted / rate, self._chances), information

    @cached_property
    def _at_fit(self) -> tuple[sparse.csr_array, Floats, newton.Step]:
        rates = self._free.rates(self._point)
        step = newton.stepper(self._slopes(self._point)[1], True)
        return self._jacobian(rates), self.total(rates, self._moments), step
