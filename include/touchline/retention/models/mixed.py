"""A logistic regression whose terms come in families, each shrunk as far as the data suggests.

A term is named `family:detail`. Thousands of users on one day then count as one day's evidence
about the calendar, and a term that was never seen adds its family's variance to the doubt.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from touchline.arrays import Flags, Floats, Ints
from touchline.saved import Array, Saved

PRIOR_TERMS = 4  # a family's assumed deviation counts as this many terms seen
MOST_TERMS = 2000
BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class Design:
    """Some rows' terms."""

    numbers: dict[str, Floats]  # a value for each row
    level: Ints  # [row, any]: each row's levels, which many rows share
    levels: list[tuple[str, ...]]  # the terms that are 1 at each level

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Of parts with the same terms."""
        numbers = {t: np.concatenate([part.numbers[t] for part in parts]) for t in parts[0].numbers}
        return cls(numbers, np.concatenate([part.level for part in parts]), parts[0].levels)

    def totals(self) -> dict[str, float]:
        """Each term's sum over the rows."""
        totals = {term: float(values.sum(dtype=float)) for term, values in self.numbers.items()}
        counts = np.bincount(self.level.ravel(), minlength=len(self.levels))
        for terms, count in zip(self.levels, counts.tolist(), strict=True):
            for term in terms:
                totals[term] = totals.get(term, 0) + count
        return totals


class MixedLogistic(Saved):
    deviations: dict[str, float]  # assumed of each family
    fixed: list[str]  # families whose deviation is not learned
    terms_: list[str] = []
    coefficients_: Array = np.empty(0)
    covariance_: Array = np.empty((0, 0))
    variances_: dict[str, float] = {}

    def fit(self, designs: Sequence[Design], labels: Sequence[Flags]) -> Self:
        rows = _Rows(designs, labels)
        self.terms_ = rows.terms
        families, family = np.unique(list(map(_family, rows.terms)), return_inverse=True)
        assumed = np.array([self.deviations[name] ** 2 for name in families])
        variance, coefficients = assumed, np.zeros(len(family))
        for _ in range(12):
            gradient, curvature = rows.derivatives(coefficients)
            evidence, before = gradient + curvature @ coefficients, coefficients
            for _ in range(3):  # each family's variance, by MacKay's update
                covariance = linalg.inv(curvature + np.diag(1 / variance[family]), assume_a="pos")
                coefficients = covariance @ evidence
                settled = np.bincount(family, 1 - covariance.diagonal() / variance[family])
                squares = np.bincount(family, coefficients**2)
                learned = (squares + PRIOR_TERMS * assumed) / (settled + PRIOR_TERMS)
                variance = np.where(np.isin(families, self.fixed), assumed, learned)
            if np.abs(coefficients - before).max() < 0.03:
                break
        self.coefficients_, self.covariance_ = coefficients, covariance.astype(np.float32)
        self.variances_ = dict(zip(families.tolist(), variance.tolist(), strict=True))
        return self

    def effect(self, term: str) -> float:
        return float(self.coefficients_[self._places[term]]) if term in self._places else 0

    def log_odds(self, design: Design) -> Floats:
        by_level = np.array([sum(map(self.effect, terms)) for terms in design.levels])
        total = np.zeros(len(design.level), np.float32)
        for column in design.level.T:
            total += by_level.astype(np.float32)[column]
        for term, values in design.numbers.items():
            total += self.effect(term) * values
        return total

    def doubt(self, totals: Mapping[str, float], rows: int) -> float:
        """The variance of the mean row's log odds."""
        mean = {term: total / rows for term, total in totals.items()}
        seen = [term for term in mean if term in self._places and mean[term]]
        places, values = [self._places[t] for t in seen], np.array([mean[t] for t in seen])
        unseen = sum(
            mean[term] ** 2
            * self.variances_.get(_family(term), self.deviations[_family(term)] ** 2)
            for term in mean
            if term not in self._places
        )
        return float(values @ self.covariance_[np.ix_(places, places)] @ values + unseen)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms_)}


class _Rows:
    """The design matrix in three parts: dense numbers, rows by levels, and levels by terms."""

    def __init__(self, designs: Sequence[Design], labels: Sequence[Flags]) -> None:
        self.label = np.concatenate(labels)
        numbers = _commonest([(term, len(d.level)) for d in designs for term in d.numbers], 100)
        self.dense = np.zeros((len(self.label), len(numbers)), np.float32, order="F")
        levels: dict[tuple[str, ...], int] = {}
        coded, low = [], 0
        for design in designs:
            high = low + len(design.level)
            for term in design.numbers.keys() & numbers.keys():
                self.dense[low:high, numbers[term]] = design.numbers[term]
            code = np.array([levels.setdefault(terms, len(levels)) for terms in design.levels])
            coded.append(code[design.level])
            low = high
        self.by_level = _incidence(
            np.concatenate([part.ravel() for part in coded]),
            np.concatenate([np.full(len(part), part.shape[1]) for part in coded]),
            len(levels),
        )
        uses = zip(levels, self.by_level.sum(axis=0).tolist(), strict=True)
        shared = _commonest([(term, n) for terms, n in uses for term in terms if n], MOST_TERMS)
        places = [[shared[term] for term in terms if term in shared] for terms in levels]
        self.by_term = _incidence(
            np.array([place for some in places for place in some]),
            list(map(len, places)),
            len(shared),
        )
        self.terms = [*numbers, *shared]

    def derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's gradient and its curvature."""
        width, by_level, by_term = self.dense.shape[1], self.by_level, self.by_term
        shared = by_level @ (by_term @ coefficients[width:])
        own, crossed = np.zeros((width, width)), np.zeros((by_level.shape[1], width))
        gradient, weight, surprise = np.zeros(width), np.empty(len(shared)), np.empty(len(shared))
        for low in range(0, len(shared), BLOCK_ROWS):
            block = slice(low, low + BLOCK_ROWS)
            dense = self.dense[block].astype(float, order="C")
            chance = expit(dense @ coefficients[:width] + shared[block])
            weight[block], surprise[block] = chance * (1 - chance), self.label[block] - chance
            weighted = dense * weight[block, None]
            gradient += surprise[block] @ dense
            own += weighted.T @ dense
            crossed += by_level[block].T @ weighted
        crossed = by_term.T @ crossed
        among = by_term.T @ (by_level.T @ (sparse.diags_array(weight) @ by_level)) @ by_term
        gradient = np.append(gradient, by_term.T @ (by_level.T @ surprise))
        return gradient, np.block([[own, crossed.T], [crossed, among.toarray()]])


def _commonest(uses: list[tuple[str, float]], most: int) -> dict[str, int]:
    totals: dict[str, float] = defaultdict(float)
    for term, count in uses:
        totals[term] += count
    return {term: n for n, term in enumerate(sorted(totals, key=lambda t: (-totals[t], t))[:most])}


def _incidence(columns: Ints, lengths: Ints | list[int], width: int) -> sparse.csr_array:
    firsts = np.append(0, np.cumsum(lengths))
    return sparse.csr_array((np.ones(len(columns)), columns, firsts), (len(lengths), width))


def _family(term: str) -> str:
    return term.partition(":")[0]
