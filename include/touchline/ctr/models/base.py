"""What a base model or a blender is."""

from abc import abstractmethod
from typing import Self

import numpy as np

from touchline.arrays import Floats, Ints
from touchline.ctr.features import Features
from touchline.ctr.outcomes import Outcomes
from touchline.saved import Saved

# Families of numbers. A model has either a field's one-hots or its CTR: with both, it could
# subtract one from the other and find the clicks of the row's own part.
UNLABELLED = ["count", "value", "place", "flag", "length", "tfidf", "topics"]
SCORES = ["score"]  # the base models' own, which blenders take


class Scorer(Saved):
    def tuned(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        """With whatever it settles once for all rounds, by one round's training rows."""
        return self

    @abstractmethod
    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self: ...

    @abstractmethod
    def score(self, features: Features) -> Floats:
        """Log odds, but for a level and a scale that are the same from one fit to the next."""


def tuning_rows(rows: int, most: int, seed: int) -> tuple[Ints, Ints]:
    """Some to learn from, and a fifth of them to check by."""
    some = np.random.default_rng(seed).permutation(rows)[:most]
    return np.sort(some[len(some) // 5 :]), np.sort(some[: len(some) // 5])
