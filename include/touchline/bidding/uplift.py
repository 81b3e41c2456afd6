"""Boosted trees for a chance, and for how an effect differs from one user to the next.

The effect is learned by Nie and Wager's R-learner: the surprise in the outcome is regressed on the
surprise in the impressions, so that who gets shown ads drops out.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from touchline import arrays, boosting
from touchline.arrays import Flags, Floats, Ints
from touchline.boosting import Forest
from touchline.saved import Saved

FOLDS, MOST_TREES = 5, 300
LEAST_ROWS = 200


@dataclass(frozen=True)
class Rows:
    features: Floats
    categories: list[int]  # which of them are codes
    fold: Ints  # a user's rows share one

    def take(self, rows: Any) -> Self:
        return type(self)(self.features[rows], self.categories, self.fold[rows])

    def boosted(self, fold: int, settings: dict[str, Any], **columns: Floats) -> Forest:
        """It learns from the other folds, for as long as this one gains."""
        held = self.fold == fold
        if min(held.sum(), (~held).sum()) < LEAST_ROWS // FOLDS:
            return Forest()
        learn, check = (
            {"data": self.features[rows], "categorical_feature": self.categories}
            | {name: column[rows] for name, column in columns.items()}
            for rows in (~held, held)
        )
        return Forest.of(boosting.train(settings | {"max_bin": 63}, MOST_TREES, learn, check))


class Mean(Saved):
    """Of a chance, or of a count."""

    level: float
    forest: Forest
    is_count: bool

    @classmethod
    def of(cls, rows: Rows, outcome: Floats | Flags, is_count: bool = False) -> Self:
        usual = (outcome.sum() + 0.5) / (len(outcome) + 1)
        level, forest = float(np.log(usual) if is_count else logit(usual)), Forest()
        settings = {"objective": "poisson" if is_count else "binary", "learning_rate": 0.1}
        settings |= {"num_leaves": 12, "min_data_in_leaf": 200, "lambda_l2": 10}
        if outcome[rows.fold != 0].any():
            forest = rows.boosted(
                0, settings, label=outcome * 1.0, init_score=np.full(len(outcome), level)
            )
        return cls(level=level, forest=forest, is_count=is_count)

    def __call__(self, features: Floats) -> Floats:
        return (np.exp if self.is_count else expit)(self.level + self.forest(features))


class Surprises(NamedTuple):
    outcome: Floats
    impressions: Floats

    @classmethod
    def randomised(cls, rows: Rows, treated: Flags, shown: Floats, converted: Flags) -> Self:
        """Only the arm is left to chance, so it counts for its usual impressions."""
        usual = Mean.of(rows.take(treated), shown[treated], is_count=True)(rows.features)
        surprise = converted - Mean.of(rows, converted)(rows.features)
        return cls(surprise, (treated - treated.mean()) * usual)

    def beyond(self, effect: Floats | float, group: Ints) -> Self:
        """What is left after this effect, and after one more for each group as a whole."""
        left, count = self.outcome - effect * self.impressions, np.bincount(group)
        left -= (np.bincount(group, left) / np.maximum(count, 1))[group]
        sums = (np.bincount(group, own * self.impressions) for own in (left, self.impressions))
        level = next(sums) / np.maximum(next(sums), 1e-9)
        return type(self)(left - level[group] * self.impressions, self.impressions)


class Differences(Saved):
    """How far a user's lift is from the usual: the mean of the trees that each fold stops."""

    forests: list[Forest] = []

    @classmethod
    def of(cls, rows: Rows, left: Surprises) -> Self:
        telling = np.abs(left.impressions) > 0.01
        rows, outcome, dose = rows.take(telling), left.outcome[telling], left.impressions[telling]
        settings = {"objective": "l2", "learning_rate": 0.05, "num_leaves": 4, "extra_trees": True}
        settings |= {"min_data_in_leaf": max(len(dose) // 50, 50), "boost_from_average": False}
        fitted = partial(rows.boosted, settings=settings, label=outcome / dose, weight=dose**2)
        return cls(forests=arrays.at_once(*(partial(fitted, fold) for fold in range(FOLDS))))

    def __call__(self, features: Floats) -> Floats:
        return Forest.joined(self.forests)(features) / max(len(self.forests), 1)


def qini(score: Floats, treated: Flags, converted: Flags, shares: Floats) -> Floats:
    """The conversions caused among the treated, in each share of users with the highest scores."""
    tie = np.unique(-score, return_inverse=True)[1]
    users, shown, won, anyway = (
        np.append(0, np.bincount(tie, own).cumsum())
        for own in (None, treated, treated & converted, ~treated & converted)
    )
    return np.interp(shares, users / users[-1], won - anyway * shown / np.maximum(users - shown, 1))
