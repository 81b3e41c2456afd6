"""Ridge regression and linear SVR of the click rate, on numbers and their products."""

from typing import Literal, Self

import numpy as np
from scipy.special import logit

from touchline.arrays import Floats
from touchline.ctr.features import Features, Standard
from touchline.ctr.models.base import Scorer
from touchline.ctr.outcomes import Outcomes
from touchline.saved import Array

MOST_ROWS = 100_000
MOST_MULTIPLIED = 8  # numbers: those that follow the clicks most closely
PENALTY = 1000  # in rows


class Quadratic(Scorer):
    kind: Literal["quadratic"] = "quadratic"
    loss: Literal["ridge", "svr"]
    families: list[str]
    standard_: Standard = Standard()
    multiplied_: list[int] = []
    slopes_: Array = np.empty(0)
    intercept_: float = 0
    rate_: float = 0.5

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        from sklearn.linear_model import Ridge  # scoring does without this import
        from sklearn.svm import LinearSVR

        rows = np.sort(np.random.default_rng(seed).permutation(len(features))[:MOST_ROWS])
        features, outcomes = features.take(rows), outcomes.take(rows)
        self.standard_ = Standard.of(features, features.names(self.families))
        self.rate_, numbers = outcomes.rate, self.standard_(features)
        closeness = np.abs((outcomes.clicks - self.rate_ * outcomes.impressions) @ numbers)
        self.multiplied_ = np.argsort(-closeness, kind="stable")[:MOST_MULTIPLIED].tolist()
        model = Ridge(PENALTY)
        if self.loss == "svr":
            margin = min(self.rate_, 1 - self.rate_) / 4
            model = LinearSVR(epsilon=margin, C=0.5 / PENALTY, dual=False, tol=0.01)
            model.set_params(loss="squared_epsilon_insensitive")
        weight = outcomes.impressions / outcomes.impressions.mean()
        model.fit(self._terms(numbers), np.divide(*outcomes) - self.rate_, weight)
        self.slopes_ = model.coef_.astype(np.float32)
        self.intercept_ = float(np.sum(model.intercept_))
        return self

    def score(self, features: Features) -> Floats:
        rate = self.rate_ + self.intercept_ + self._terms(self.standard_(features)) @ self.slopes_
        # A fitted rate may leave [0, 1], so it is bent back in, keeping its order.
        bend = min(self.rate_, 1 - self.rate_) / 3
        inside = (np.hypot(rate, bend) - np.hypot(rate - 1, bend) + 1) / 2
        return logit(inside.clip(1e-6, 1 - 1e-6))

    def _terms(self, numbers: Floats) -> Floats:
        pairs = np.stack(np.triu_indices(len(self.multiplied_)))
        first, second = np.array(self.multiplied_, int)[pairs]
        return np.hstack([numbers, numbers[:, first] * numbers[:, second] / 4])
