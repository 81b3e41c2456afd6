"""The article's network: standardise, dense, ReLU, dropout, sigmoid. Adam minimises its MSE."""

from typing import Self

import numpy as np
from scipy.special import expit, logit

from touchline.arrays import Floats
from touchline.descent import adam
from touchline.retention.models.article import Regressor
from touchline.saved import Array

MOST_DEVIATIONS = 5


class Network(Regressor):
    units: int = 32
    dropout: float = 0.2
    steps: int = 400
    batch: int = 128
    learning_rate: float = 0.01
    scaling_: list[Array] = []  # each feature's mean, and 1 / its deviation
    weights_: list[Array] = []

    def fit(self, features: Floats, rate: Floats) -> Self:
        random, deviation = np.random.default_rng(0), features.std(axis=0)
        self.scaling_ = [features.mean(axis=0), (deviation > 1e-9) / np.maximum(deviation, 1e-9)]
        inputs, width = self._standardised(features), features.shape[1]
        self.weights_ = [
            random.normal(0, np.sqrt(2 / width), (width, self.units)),
            np.zeros(self.units),
            np.zeros(self.units),
            logit(np.clip(rate.mean(keepdims=True), 0.001, 0.999)),
        ]

        def on_a_batch(_: int) -> list[Floats]:
            rows = random.integers(len(rate), size=self.batch)
            kept = (random.random((self.batch, self.units)) > self.dropout) / (1 - self.dropout)
            return self.gradients(inputs[rows], rate[rows], kept)

        adam(self.weights_, on_a_batch, self.steps, self.learning_rate)
        return self

    def predict(self, features: Floats) -> Floats:
        return self.forward(self._standardised(features), 1)[1]

    def forward(self, inputs: Floats, kept: Floats | float) -> tuple[Floats, Floats]:
        dense, bias, last, last_bias = self.weights_
        hidden = np.maximum(inputs @ dense + bias, 0) * kept
        return hidden, expit(hidden @ last + last_bias)

    def gradients(self, inputs: Floats, rate: Floats, kept: Floats) -> list[Floats]:
        hidden, output = self.forward(inputs, kept)
        outer = 2 * (output - rate) * output * (1 - output) / len(rate)
        inner = np.outer(outer, self.weights_[2]) * kept * (hidden > 0)
        return [inputs.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(keepdims=True)]

    def _standardised(self, features: Floats) -> Floats:
        mean, scale = self.scaling_
        return np.clip((features - mean) * scale, -MOST_DEVIATIONS, MOST_DEVIATIONS)
