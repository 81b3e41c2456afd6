"""LightGBM: as a base model, and as the blender LambdaMART."""

from typing import Any, Literal, Self

import numpy as np

from touchline import boosting
from touchline.arrays import Floats
from touchline.boosting import MOST_CATEGORIES, Forest
from touchline.ctr.features import Features
from touchline.ctr.models.base import SCORES, UNLABELLED, Scorer, tuning_rows
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.split import SMALL_ROWS

# A higher CTR never lowers the score, or a tree could find a row's clicks in what was left out.
RISING = ["pseudo_ctr"]
MOST_TREES, TUNING_ROWS, PATIENCE = 800, 250_000, 60
TOLERANCE = 0.015  # of the whole gain
GROUP_PAIRS, MOST_PAIRS = 10, 20_000


class Boosted(Scorer):
    kind: Literal["boosted"] = "boosted"
    trees: int = 100
    numbers_: list[str] = []
    categories_: list[str] = []
    forest_: Forest = Forest()

    def tuned(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        learn, check = tuning_rows(len(features), TUNING_ROWS, seed)
        settings = self._settings(features, outcomes, seed)
        learning, checking = (
            self._rows(features.take(r), outcomes.take(r)) for r in (learn, check)
        )
        losses = boosting.learning_curve(settings, MOST_TREES, learning, checking, PATIENCE)
        # The curve's lowest point is mostly noise, and too few trees cost more than too many.
        best = np.flatnonzero(losses <= losses.min() + TOLERANCE * (losses[0] - losses.min()))[-1]
        # More rows bear more trees.
        self.trees = int(np.clip(best * (len(features) / len(learn)) ** 0.4, 20, MOST_TREES))
        return self

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        settings = self._settings(features, outcomes, seed)
        booster = boosting.train(settings, self.trees, self._rows(features, outcomes))
        self.forest_ = Forest.of(booster)
        return self

    def score(self, features: Features) -> Floats:
        return self.forest_(features.matrix(self.numbers_, self.categories_))

    def _settings(self, features: Features, outcomes: Outcomes, seed: int) -> dict[str, Any]:
        rising = features.names(RISING)
        self.numbers_ = [*rising, *features.names([*UNLABELLED, "ratio"])]
        self.categories_ = [
            name
            for name, own in features.categories.items()
            if own.field.is_id and own.size <= MOST_CATEGORIES
        ]
        free = len(self.numbers_) + len(self.categories_) - len(rising)
        return {
            "objective": "cross_entropy",
            "learning_rate": 0.04 if len(features) <= SMALL_ROWS else 0.12,
            "num_leaves": 16 if len(features) <= SMALL_ROWS else 24,
            "min_data_in_leaf": 30,
            "lambda_l2": 3,
            "extra_trees": True,
            "feature_fraction": 0.25 if free > 10 else 0.7,
            "max_bin": 127,
            "monotone_constraints": [1] * len(rising) + [0] * free,
            "seed": seed,
        }

    def _rows(self, features: Features, outcomes: Outcomes) -> dict[str, Any]:
        data = features.matrix(self.numbers_, self.categories_)
        return {
            "data": data,
            "label": np.divide(*outcomes),
            "weight": outcomes.impressions,
            "categorical_feature": list(range(len(self.numbers_), data.shape[1])),
        }


class LambdaMart(Scorer):
    kind: Literal["lambdamart"] = "lambdamart"
    numbers_: list[str] = []
    forest_: Forest = Forest()

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        """A pooled AUC has no queries, so it ranks within random groups."""
        self.numbers_ = features.names(SCORES)
        groups = int(min(4 * float(outcomes.clicks.sum()), MOST_PAIRS)) // GROUP_PAIRS + 1
        pairs = outcomes.pairs(groups * GROUP_PAIRS, np.random.default_rng(seed))
        rows = {
            "data": features.take(np.column_stack(pairs).ravel()).matrix(self.numbers_),
            "label": np.tile([1, 0], groups * GROUP_PAIRS),
            "group": np.full(groups, 2 * GROUP_PAIRS),
        }
        settings = {"objective": "lambdarank", "num_leaves": 6, "learning_rate": 0.15}
        settings |= {"monotone_constraints": [1] * len(self.numbers_), "seed": seed}
        self.forest_ = Forest.of(boosting.train(settings, 40, rows))
        return self

    def score(self, features: Features) -> Floats:
        return self.forest_(features.matrix(self.numbers_))
