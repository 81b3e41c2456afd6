"""Logistic regression on every one-hot, with each field shrunk as far as its own data suggests.

One penalty for all would fit user ids too closely or positions too loosely.
"""

from typing import Literal, Self

import numpy as np
from numba import njit
from scipy import linalg
from scipy.special import logit

from touchline.arrays import Floats, Ints
from touchline.ctr.encoder import UNIDENTIFIED
from touchline.ctr.features import Features, Standard
from touchline.ctr.models.base import UNLABELLED, Scorer
from touchline.ctr.outcomes import Outcomes
from touchline.saved import Array

ASSUMED_VARIANCE, PRIOR_WEIGHTS = 0.01, 1  # of a field's weights; it counts as this many seen
SLOPE_VARIANCE = 0.01
APART = ["place", "tfidf"]  # unidentified users have slopes of their own for these
CURVATURE_ROWS = 100_000


class Logistic(Scorer):
    kind: Literal["logistic"] = "logistic"
    sweeps: int = 24
    standard_: Standard = Standard()
    categories_: list[str] = []
    texts_: list[str] = []
    weights_: Array = np.empty(0)
    slopes_: Array = np.empty(0)  # the first is the intercept
    variances_: Array = np.empty(0)

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        self.standard_ = Standard.of(features, features.names(UNLABELLED))
        # Coarse fields first, so that fine ones take only what is left.
        self.categories_ = sorted(features.categories, key=lambda n: features.categories[n].size)
        self.texts_ = list(features.tokens)
        columns = features.one_hots(self.categories_, self.texts_).tocsc()
        sizes, dense = features.sizes(self.categories_, self.texts_), self._dense(features)
        field = np.repeat(np.arange(len(sizes)), sizes)
        weights, curvature = np.zeros((2, len(field)))
        variances = np.full(len(sizes), ASSUMED_VARIANCE)
        self.slopes_ = np.append(logit(outcomes.rate), np.zeros(dense.shape[1] - 1))
        state = np.column_stack([np.full(len(dense), np.exp(self.slopes_[0])), *outcomes])
        state = state.astype(np.float32)
        for sweep in range(self.sweeps):
            self._step(dense, state)
            if sweep > 1:  # MacKay's update
                settled = np.bincount(field, curvature / (curvature + 1 / variances[field]))
                squares = np.bincount(field, weights**2) + PRIOR_WEIGHTS * ASSUMED_VARIANCE
                variances = squares / (settled + PRIOR_WEIGHTS)
            _sweep(columns.indptr, columns.indices, 1 / variances[field], weights, curvature, state)
        self.weights_, self.variances_ = weights.astype(np.float32), variances
        return self

    def score(self, features: Features) -> Floats:
        sparse = features.one_hots(self.categories_, self.texts_) @ self.weights_
        return sparse + self._dense(features) @ self.slopes_.astype(np.float32)

    def _dense(self, features: Features) -> Floats:
        numbers, names = self.standard_(features), self.standard_.names
        parts = [np.ones((len(features), 1), np.float32), numbers]
        if UNIDENTIFIED in names:
            apart = numbers[:, np.isin(names, features.names(APART))]
            parts.append(apart * features.number(UNIDENTIFIED)[:, None])
        return np.hstack(parts)

    def _step(self, dense: Floats, state: Floats) -> None:
        """Newton's, for all the slopes at once."""
        odds, clicks, impressions = state.T
        chance, every = odds / (1 + odds), 1 + len(odds) // CURVATURE_ROWS
        precision = np.append(1e-6, np.full(len(self.slopes_) - 1, 1 / SLOPE_VARIANCE))
        gradient = (clicks - impressions * chance) @ dense - precision * self.slopes_
        some, weight = dense[::every].astype(float), every * impressions * chance * (1 - chance)
        step = linalg.solve((some.T * weight[::every]) @ some + np.diag(precision), gradient)
        change = dense @ step.astype(np.float32)
        damping = 1 / max(np.abs(change).max() / 2, 1)
        self.slopes_ += damping * step
        odds *= np.exp(damping * change)


@njit(nogil=True, cache=True, fastmath=True)
def _sweep(
    starts: Ints, rows: Ints, precision: Floats, weights: Floats, curvature: Floats, state: Floats
) -> None:
    """Newton's step for each one-hot in turn. `state` has each row's odds, clicks, impressions."""
    for column in range(len(weights)):
        own = rows[starts[column] : starts[column + 1]]
        slope, bend = -precision[column] * weights[column], 0.0
        for row in own:
            miss = 1 / (1 + state[row, 0])
            expected = state[row, 2] * state[row, 0] * miss
            slope += state[row, 1] - expected
            bend += expected * miss
        step = min(max(slope / (bend + precision[column]), -1.0), 1.0)
        weights[column] += step
        curvature[column] = bend
        factor = np.exp(step)
        for row in own:
            state[row, 0] *= factor
