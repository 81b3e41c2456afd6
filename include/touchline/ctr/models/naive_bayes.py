"""Naive Bayes over ids and binned similarities, with Good-Turing smoothing."""

from typing import Literal, Self

import numpy as np

from touchline.arrays import Floats, Ints, totals
from touchline.ctr.features import Features
from touchline.ctr.models.base import Scorer
from touchline.ctr.outcomes import Outcomes
from touchline.saved import Array

BINS = 10
TRUSTED_COUNT = 5  # from which a count stands as it is


class NaiveBayes(Scorer):
    kind: Literal["naive_bayes"] = "naive_bayes"
    evidence_: dict[str, Array] = {}

    def fit(self, features: Features, outcomes: Outcomes, seed: int) -> Self:
        names = [name for name, own in features.categories.items() if own.field.is_id]
        self.evidence_ = {}
        for name in [*names, *features.names(["tfidf", "value"])]:
            size = features.categories[name].size if name in names else BINS + 2
            code = _code(features, name)
            clicks, misses = (totals(code, n, size) for n in (outcomes.clicks, outcomes.misses))
            seen, evidence = clicks + misses > 0, np.zeros(size, np.float32)
            evidence[seen] = np.log(good_turing(clicks[seen]) / good_turing(misses[seen]))
            self.evidence_[name] = evidence
        return self

    def score(self, features: Features) -> Floats:
        return np.sum([own[_code(features, name)] for name, own in self.evidence_.items()], axis=0)


def good_turing(counts: Floats) -> Floats:
    """Each value's chance. One seen r times counts as (r + 1) N(r + 1) / N(r)."""
    whole = np.minimum(np.ceil(counts), TRUSTED_COUNT + 1).astype(int)
    how_many = np.bincount(whole, minlength=TRUSTED_COUNT + 2) + 1
    r = np.arange(TRUSTED_COUNT)
    adjusted = np.clip((r + 1) * how_many[r + 1] / how_many[r], r / 2, r + 1)
    smoothed = np.where(whole < TRUSTED_COUNT, adjusted.take(whole, mode="clip"), counts)
    return smoothed / smoothed.sum()


def _code(features: Features, name: str) -> Ints:
    if name in features.categories:
        return features.code(name)
    return np.nan_to_num(features.number(name) * BINS + 1).astype(int)
