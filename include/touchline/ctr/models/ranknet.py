"""RankNet: one layer of tanh units, fitted to put a click above an impression without one."""

from typing import Literal, Self

import numpy as np
from scipy.special import expit

from touchline.arrays import Floats
from touchline.ctr.features import Features, Standard
from touchline.ctr.models.base import Scorer
from touchline.ctr.outcomes import Outcomes
from touchline.descent import adam
from touchline.saved import Array

PAIRS = 256  # in a step
PASSES, LEAST_STEPS, MOST_STEPS = 60, 200, 1500
PRECISION = 55  # of the prior on each weight


class RankNet(Scorer):
    kind: Literal["ranknet"] = "ranknet"
    families: list[str]
    units: int = 10
    standard_: Standard = Standard()
    weights_: list[Array] = []
    level_: float = 0

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        random, clicks = np.random.default_rng(seed), float(outcomes.clicks.sum())
        self.standard_ = Standard.of(features, features.names(self.families))
        numbers, width = self.standard_(features).copy("C"), len(self.standard_.names)
        steps = int(np.clip(PASSES * clicks / PAIRS, LEAST_STEPS, MOST_STEPS))
        better, worse = (rows.reshape(steps, -1) for rows in outcomes.pairs(steps * PAIRS, random))
        self.weights_ = [
            random.normal(0, 0.5 / np.sqrt(width), (width, self.units)),
            random.normal(0, 0.3, self.units),
            random.normal(0, 0.1, self.units),
        ]

        def on_a_batch(step: int) -> list[Floats]:
            return self.gradients(numbers[better[step]], numbers[worse[step]], PRECISION / clicks)

        adam(self.weights_, on_a_batch, steps, 0.01)
        self.level_ = float(self.forward(numbers[::7])[1].mean())
        return self

    def score(self, features: Features) -> Floats:
        return self.forward(self.standard_(features))[1] - self.level_

    def forward(self, numbers: Floats) -> tuple[Floats, Floats]:
        dense, bias, last = (own.astype(numbers.dtype) for own in self.weights_)
        hidden = np.tanh(numbers @ dense + bias)
        return hidden, hidden @ last

    def gradients(self, better: Floats, worse: Floats, penalty: float) -> list[Floats]:
        """Of the mean of log(1 + exp(worse - better)), and of a penalty on the first layer."""
        numbers, (dense, _, last) = np.vstack([better, worse]), self.weights_
        hidden, score = self.forward(numbers)
        slope = expit(score[len(better) :] - score[: len(better)]) / len(better)
        outer = np.append(-slope, slope)
        inner = np.outer(outer, last) * (1 - hidden**2)
        return [numbers.T @ inner + penalty * dense, inner.sum(axis=0), hidden.T @ outer]
