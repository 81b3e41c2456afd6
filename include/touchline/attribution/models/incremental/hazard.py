"""The rate of converting: a baseline, plus a term for each touch in the journey.

A touch's term is a mixture of delay curves, times a fatigue factor for each recent repeat. Beside
them is a flat curve, which never fades: that marks the kind of person whom the channel reaches, and
belongs to the baseline. All weights are non-negative, and fitted by Poisson likelihood.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from touchline.attribution import arrays
from touchline.attribution.arrays import Flags, Floats
from touchline.attribution.models import newton
from touchline.attribution.models.incremental.exposure import Exposure, Moments, Time
from touchline.attribution.models.incremental.synergy import Synergy
from touchline.attribution.resampling import Draw

# Gamma distributions of the delay: each one's shape, and its mean in days.
DELAYS = [(1, 1 / 24), (1, 1 / 4), (1, 1), (2, 2.5), (3, 6), (4, 12)]
VISIT, FLAT, FADING = 0, 1, np.s_[2:]
# A channel learns its own curve if it is among so many, and has so many touches before conversions.
OWN_CURVES, OWN_CURVE_TOUCHES = 30, 100
BASELINE_PRIOR = 0.1  # conversions lent to each period, so that its baseline is never 0
FATIGUE_PRIOR = 4.0  # precision of the prior that there is none
# The log likelihood that a weight must earn to stay; 1 is Akaike's criterion.
TOLLS = {"fading": 1.0, "flat": 1.0, "synergy": 2.0}


@dataclass(frozen=True)
class Rates:
    terms: Floats  # the baseline's, then those of synergy
    weights: Floats  # by channel and curve
    fatigue: Floats  # by channel: minus the log of what each repeat leaves


class Hazard:
    def __init__(self, exposure: Exposure, moments: Moments, synergy: Synergy | None) -> None:
        self.exposure, self._moments, self._synergy = exposure, moments, synergy
        self._counted = exposure.counted().astype(float)
        self.curves = _curves(exposure)
        self._chances = self._chances_under(None)
        exposed = self._chances[0][: exposure.period_count].sum()
        self._usual_rate = (self._counted.sum() + 1) / (exposed or 1)
        self._terms, self._channels = len(self._chances[0]), exposure.shape[0]
        self._repeats = np.arange(exposure.shape[1])[:, None]
        self._channel, self._repeat, self._age = np.unravel_index(moments.cell, exposure.shape)
        seen = np.bincount(self._channel, minlength=self._channels)
        self._own = (seen >= OWN_CURVE_TOUCHES) & (
            np.argsort(np.argsort(-seen, stable=True)) < OWN_CURVES
        )

    def fit(self) -> Rates:
        common = np.ones(len(self.curves[FADING]))
        self._point = self._maximise(self._tie(common))
        if self._own.any() and not self._own.all():
            common += self._expected(self._rates(self._point))[self._own].sum(axis=0)[FADING]
            self._point = self._maximise(self._tie(common))
        return self._rates(self._prune())

    def refit(self, draw: Draw) -> Rates:
        """One Newton step from the fit with every weight, so that pruning hides no doubt."""
        groups = self.exposure.history.groups(self.exposure.history.buyers)
        jacobian, rate, step = self._at_fit
        weights = self._counted * draw.weights[groups]
        gradient = self._gradient(self._point, jacobian, weights / rate, self._chances_under(draw))
        return self._rates(step(self._point, gradient))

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

    def _chances_under(self, draw: Draw | None) -> tuple[Floats, Floats]:
        terms, cells = self.exposure.chances(draw)
        return np.append(terms, self._synergy.chances(draw) if self._synergy else []), cells

    def _tie(self, common: Floats) -> Floats:
        """Choose the free parameters, and return a start. Small channels share all but strength."""
        curves, own, small = len(self.curves), np.flatnonzero(self._own), np.flatnonzero(~self._own)
        weight = self._terms + np.arange(self._channels * curves).reshape(-1, curves)
        fatigue = weight.max() + 1 + np.arange(self._channels)
        alone = [np.arange(self._terms), weight[:, VISIT], weight[own, FLAT:].ravel(), fatigue[own]]
        tied = [(weight[c, FADING], common / common.sum()) for c in small]
        tied += [(rows, np.ones(len(small))) for rows in (weight[small, FLAT], fatigue[small])]
        identity = sparse.eye_array(fatigue[-1] + 1, format="csc")
        self._expand = sparse.hstack(
            [
                identity[:, np.concatenate(alone)],
                *(identity[:, r] @ sparse.csc_array(w[:, None]) for r, w in tied),
            ],
            "csr",
        )
        self._is_fatigue = self._expand[fatigue].sum(axis=0) > 0
        toll = np.zeros(fatigue[-1] + 1)
        toll[self.exposure.baseline_terms : self._terms] = TOLLS["synergy"]
        toll[weight[:, FLAT]], toll[weight[:, FADING]] = TOLLS["flat"], TOLLS["fading"]
        self._toll = (self._expand > 0).multiply(toll[:, None]).max(axis=0).toarray().ravel()
        self._is_period = np.arange(self._expand.shape[1]) < self.exposure.period_count
        start = np.zeros(self._expand.shape[1])
        start[self._is_period] = self._usual_rate
        return start

    def _rates(self, point: Floats) -> Rates:
        baseline, weights, fatigue = np.split(self._expand @ point, [self._terms, -self._channels])
        return Rates(baseline, weights.reshape(self._channels, -1), fatigue)

    def _maximise(self, start: Floats, free: Flags | None = None) -> Floats:
        free = np.ones(len(start), bool) if free is None else free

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

    def _prune(self) -> Floats:
        """Drop the weights that noise could explain: as none can be negative, noise only adds."""
        point, information = self._point, self._slopes(self._point)[1]
        touch_weight = self._toll > 0
        kept = (point > 0) & (np.diag(information) > 0)
        scale = np.sqrt(np.diag(information)[kept])
        covariance = np.linalg.inv(
            information[np.ix_(kept, kept)] / np.outer(scale, scale) + 1e-8 * np.eye(len(scale))
        )
        size, place, open_ = point[kept] * scale, np.flatnonzero(kept), touch_weight[kept]
        while open_.any():
            gain = np.where(
                open_,
                np.maximum(size, 0) ** 2 / np.maximum(2 * np.diag(covariance), 1e-300),
                np.inf,
            )
            if (
                gain[weakest := np.argmin(gain / np.maximum(self._toll[place], 1e-9))]
                >= self._toll[place[weakest]]
            ):
                break
            pull = covariance[weakest] / covariance[weakest, weakest]
            size, covariance = (
                size - pull * size[weakest],
                covariance - np.outer(pull, covariance[weakest]),
            )
            open_[weakest] = kept[place[weakest]] = False
        return self._maximise(point, kept | ~touch_weight)

    def _by_curve(self, rates: Rates, cells: Floats) -> Floats:
        """Exposure by channel and curve."""
        worn = np.exp(-rates.fatigue[:, None, None] * self._repeats)
        lasting = cells.sum(axis=1) @ self.curves[: FLAT + 1].T
        return np.hstack([lasting, (cells * worn).sum(axis=1) @ self.curves[FADING].T])

    def _expected(self, rates: Rates) -> Floats:
        return rates.weights * self._by_curve(rates, self._chances[1])

    def _value(self, point: Floats) -> float:
        rates = self._rates(point)
        expected = rates.terms @ self._chances[0] + self._expected(rates).sum()
        with np.errstate(divide="ignore"):
            relative = point[self._is_period] / self._usual_rate
            prior = BASELINE_PRIOR * (np.log(relative) - relative).sum()
        prior -= FATIGUE_PRIOR * (point[self._is_fatigue] ** 2).sum() / 2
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
        shape = (conversions, self._expand.shape[0])
        offsets = np.searchsorted(moments.owner, np.arange(conversions + 1)) * (curves + 1)
        touched = sparse.csr_array(
            (np.column_stack([slope, wear]).ravel(), columns.ravel(), offsets), shape
        )
        return touched @ self._expand + moments.terms @ self._expand[: self._terms]

    def _gradient(
        self,
        point: Floats,
        jacobian: sparse.csr_array,
        per_rate: Floats,
        chances: tuple[Floats, Floats],
    ) -> Floats:
        rates, (baseline, cells) = self._rates(point), chances
        wear = -(self.fading(rates) * cells * self._repeats).sum(axis=(1, 2))
        cost = np.concatenate([baseline, self._by_curve(rates, cells).ravel(), wear])
        gradient = (
            per_rate @ jacobian - cost @ self._expand - FATIGUE_PRIOR * point * self._is_fatigue
        )
        gradient[self._is_period] += BASELINE_PRIOR * (
            1 / point[self._is_period] - 1 / self._usual_rate
        )
        return gradient

    def _slopes(self, point: Floats) -> newton.Slopes:
        rates = self._rates(point)
        jacobian, rate = self._jacobian(rates), self.total(rates, self._moments)
        prior = FATIGUE_PRIOR * self._is_fatigue
        prior[self._is_period] = BASELINE_PRIOR / point[self._is_period] ** 2
        information = newton.gram(jacobian, self._counted / rate**2) + np.diag(prior)
        return self._gradient(point, jacobian, self._counted / rate, self._chances), information

    @cached_property
    def _at_fit(self) -> tuple[sparse.csr_array, Floats, newton.Step]:
        rates, step = self._rates(self._point), newton.stepper(self._slopes(self._point)[1], True)
        return self._jacobian(rates), self.total(rates, self._moments), step


def _curves(exposure: Exposure) -> Floats:
    """The visit itself, the flat curve, and each delay's density, over the bins of age."""
    edges, reach = exposure.edges, exposure.history.rule.settings.attribution.reach_days
    shortest = 1 if isinstance(exposure, Time) and exposure.dated else 0
    # A curve that has not faded by the end of the lookback cannot be told from the flat one.
    delays = [(k, mean) for k, mean in DELAYS if shortest <= mean <= reach / 2] or [(1, reach / 3)]
    densities = [
        np.diff(special.gammainc(k, edges * k / mean)) / np.diff(edges) for k, mean in delays
    ]
    after_the_visit = np.vstack(
        [np.zeros(len(edges) - 1), np.ones(len(edges) - 1) / reach, *densities]
    )
    after_the_visit[after_the_visit < 1e-6] = 0
    return np.column_stack([np.arange(len(after_the_visit)) == VISIT, after_the_visit])
