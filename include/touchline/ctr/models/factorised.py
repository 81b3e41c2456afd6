"""Rank logistic regression, combined regression and ranking, and both matrix factorisations."""

from typing import Literal, Self

import numpy as np
from scipy.special import logit

from touchline.arrays import Floats, Ints
from touchline.ctr.features import Features, Standard
from touchline.ctr.models import sgd
from touchline.ctr.models.base import Scorer, tuning_rows
from touchline.ctr.outcomes import Outcomes, drawn
from touchline.saved import Array

RATE = 0.025
BIAS_VARIANCE, SLOPE_VARIANCE, FACTOR_VARIANCES = 0.03, 0.01, (0.005, 0.05)
FACTORED_ROWS = 10  # a one-hot in fewer has only a bias
PASSES, STEPS_A_ROW, MOST_STEPS, TUNING_ROWS = 5, 30, 1_500_000, 100_000


class Factorised(Scorer):
    kind: Literal["factorised"] = "factorised"
    families: list[str]
    pair_share: float  # of the steps
    ids: bool = False  # whether it has their one-hots, beside those of tokens
    factors: int = 0
    # `sides` sets the ad's ids against the others; `texts` each text, or else each id, apart.
    grouping: Literal["sides", "texts"] = "texts"
    factor_variance: float = FACTOR_VARIANCES[0]
    standard_: Standard = Standard()
    categories_: list[str] = []
    texts_: list[str] = []
    weights_: list[Array] = []

    def tuned(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        learn, check = tuning_rows(len(features), TUNING_ROWS, seed)

        def auc(rival: Self) -> float:
            rival.fit(features.take(learn), outcomes.take(learn), seed)
            return outcomes.take(check).auc(rival.score(features.take(check))) or 0

        rivals = (self.model_copy(update={"factor_variance": own}) for own in FACTOR_VARIANCES)
        return max(rivals, key=auc) if self.factors else self

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        random = np.random.default_rng(seed)
        self.standard_ = Standard.of(features, features.names(self.families))
        self.categories_, self.texts_ = list(features.categories) * self.ids, list(features.tokens)
        rows, (steps, passes) = self.rows(features), self._steps(outcomes, random)
        sizes = features.sizes(self.categories_, self.texts_)
        group = np.repeat(np.array(self._groups(features), np.int32), sizes)
        once = np.ones(len(features), int)
        factored = (group >= 0) & (sgd.meetings(rows, once, len(group)) >= FACTORED_ROWS)
        self.weights_ = [
            np.append(logit(outcomes.rate), np.zeros(len(self.standard_.names))).astype(np.float32),
            np.zeros(len(group), np.float32),
            random.normal(0, 0.02, (factored.sum(), self.factors)).astype(np.float32),
            np.where(factored, factored.cumsum() - 1, -1).astype(np.int32),
            group[factored],
        ]
        # Over all its meetings, a weight feels its prior once for each pass through the data.
        uses = np.bincount(steps[steps != sgd.SINGLE], minlength=len(features))
        meetings = sgd.meetings(rows, uses, len(group))
        pull = np.minimum(passes / np.maximum(meetings, 1), 1).astype(np.float32)
        how = sgd.Descent(
            RATE,
            tuple(np.ones(len(own), np.float32) for own in self.weights_[:3]),
            passes / len(steps) / SLOPE_VARIANCE,
            pull / np.float32(BIAS_VARIANCE),
            pull[factored] / np.float32(self.factor_variance),
        )
        # Rows are drawn by their impressions, so each step stands for one of them.
        sgd.descend(rows, steps, np.divide(*outcomes), self.weights, how)
        if self.pair_share == 1:  # pairs leave the level to chance
            self.weights_[0][0] -= self.score(features.take(slice(None, None, 7))).mean()
        return self

    def score(self, features: Features) -> Floats:
        return sgd.scores(self.rows(features), self.weights)

    @property
    def weights(self) -> sgd.Weights:
        slopes, biases, factors, place, group = self.weights_
        return sgd.Weights(slopes, biases, factors, place, group, int(group.max(initial=-1)) + 1)

    def rows(self, features: Features) -> sgd.Rows:
        numbers = np.ones((len(features), 1 + len(self.standard_.names)), np.float32)
        numbers[:, 1:] = self.standard_(features)
        hot = features.one_hots(self.categories_, self.texts_)
        return sgd.Rows(
            numbers, *(a.astype(np.int32, copy=False) for a in (hot.indptr, hot.indices))
        )

    def _steps(self, outcomes: Outcomes, random: np.random.Generator) -> tuple[Ints, float]:
        """Also how many passes through the data they are worth. A pair is worth one click."""
        impressions = float(outcomes.impressions.sum())
        rarer = min(float(outcomes.clicks.sum()), float(outcomes.misses.sum()))
        worth = self.pair_share / max(rarer, 1) + (1 - self.pair_share) / impressions
        count = int(
            min(
                PASSES / worth,
                MOST_STEPS / (1 + self.pair_share),
                STEPS_A_ROW * len(outcomes.clicks),
            )
        )
        steps = np.column_stack(
            [drawn(outcomes.impressions, count, random), np.full(count, sgd.SINGLE)]
        )
        if (paired := random.random(count) < self.pair_share).any():
            steps[paired] = np.column_stack(outcomes.pairs(int(paired.sum()), random))
        return steps, count * worth

    def _groups(self, features: Features) -> list[int]:
        """For each category and text; -1 for one that has no factors."""
        fields = [features.categories[name].field for name in self.categories_]
        main = {f.parts[0].column: f for f in reversed(fields) if len(f.parts) == 1}
        if not self.factors:
            return [-1] * (len(fields) + len(self.texts_))
        if self.grouping == "texts" and len(self.texts_) > 1:
            return [-1] * len(fields) + list(range(len(self.texts_)))
        groups = {field.name: n for n, field in enumerate(main.values())}
        sides = {field.name: int(field.is_about_the_ad) for field in main.values()}
        if self.grouping == "sides" and len({*sides.values()}) == 2:
            groups = sides
        return [groups.get(field.name, -1) for field in fields] + [-1] * len(self.texts_)
