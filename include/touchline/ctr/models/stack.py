"""Small logistic regressions in which no slope is negative: a blender, and calibration."""

from typing import Literal, Self

import numpy as np
from scipy import linalg
from scipy.optimize import nnls
from scipy.special import expit, logit

from touchline.arrays import Floats
from touchline.ctr.features import Features
from touchline.ctr.models.base import SCORES, Scorer
from touchline.ctr.outcomes import Outcomes
from touchline.saved import Array, Saved

WEIGHT_DEVIATION, BEND_DEVIATION = 0.15, 0.1
BENDS = [0.1, 0.5, 0.9, 0.99]  # the quantiles at which the final calibration's slope may change


def rising_fit(
    inputs: Floats, outcomes: Outcomes, prior: float, deviation: float
) -> tuple[Floats, float]:
    """Slopes of 0 or more, each with a normal prior, and an intercept."""
    count, centre = inputs.shape[1], inputs.mean(axis=0, dtype=float)
    # The intercept is the difference of the last two, so that it too is a problem for `nnls`.
    terms = np.column_stack([inputs - centre, np.ones(len(inputs)), -np.ones(len(inputs))])
    start = logit(outcomes.rate)
    precision = np.append(np.full(count, deviation**-2), [0.1, 0.1])
    usual, weights = np.append(np.full(count, prior), [0, 0]), np.zeros(count + 2)

    def loss(weights: Floats) -> float:
        penalty = precision @ (weights - usual) ** 2 / 2
        return float(outcomes.losses(expit(start + terms @ weights)).sum() + penalty)

    least = loss(weights)
    for _ in range(30):
        chance = expit(start + terms @ weights)
        curvature = (terms.T * outcomes.impressions * chance * (1 - chance)) @ terms
        pull = (outcomes.clicks - outcomes.impressions * chance) @ terms + curvature @ weights
        root = linalg.cholesky(curvature + np.diag(precision))
        step = nnls(root, linalg.solve_triangular(root, pull + precision * usual, "T"))[0] - weights
        while (tried := loss(weights + step)) > least and np.abs(step).max() > 1e-6:
            step /= 2
        weights, gain, least = weights + step, least - tried, tried
        if gain < 0.01:
            break
    return weights[:count], float(start + weights[-2] - weights[-1] - centre @ weights[:count])


class Stack(Scorer):
    kind: Literal["stack"] = "stack"
    weights_: dict[str, float] = {}
    intercept_: float = 0

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        names = features.names(SCORES)
        slopes, self.intercept_ = rising_fit(features.matrix(names), outcomes, 0, WEIGHT_DEVIATION)
        self.weights_ = dict(zip(names, slopes.tolist(), strict=True))
        return self

    def score(self, features: Features) -> Floats:
        return features.matrix(list(self.weights_)) @ [*self.weights_.values()] + self.intercept_


class Calibration(Saved):
    """From scores to log odds, by a line that never falls."""

    knots: Array
    slopes: Array
    intercept: float

    @classmethod
    def straight(cls, score: Floats, outcomes: Outcomes) -> Self:
        slopes, intercept = rising_fit(score[:, None], outcomes, 0, 1)
        return cls(knots=np.empty(0), slopes=slopes, intercept=intercept)

    @classmethod
    def bent(cls, score: Floats, outcomes: Outcomes) -> Self:
        """It bends only as far as the clicks insist."""
        slope, knots = cls.straight(score, outcomes).slopes[0], np.quantile(score, BENDS)
        slopes, intercept = rising_fit(_stretches(score, knots), outcomes, slope, BEND_DEVIATION)
        return cls(knots=knots, slopes=slopes, intercept=intercept)

    def __call__(self, score: Floats) -> Floats:
        return _stretches(score, self.knots) @ self.slopes + self.intercept


def _stretches(score: Floats, knots: Floats) -> Floats:
    return np.clip(score[:, None], np.append(-np.inf, knots), np.append(knots, np.inf))
