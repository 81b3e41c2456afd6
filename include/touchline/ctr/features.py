"""Some rows' features, in the forms that models take."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from touchline.arrays import Floats, Ints
from touchline.ctr.fields import Field
from touchline.ctr.text import Tokens
from touchline.saved import Array, Saved

MOST_DEVIATIONS = 5


class Category(Saved):
    field: Field
    code: Array
    size: int  # the last code is for a value that was never seen


class Features(Saved):
    rows: Array  # those in view, so that taking some copies nothing
    numbers: dict[str, Array]  # named `family:detail`
    categories: dict[str, Category] = {}
    tokens: dict[str, Tokens] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Any) -> Self:
        return self.model_copy(update={"rows": self.rows[rows]})

    def names(self, families: Collection[str]) -> list[str]:
        return [name for name in self.numbers if name.partition(":")[0] in families]

    def number(self, name: str) -> Floats:
        return self.numbers[name].take(self.rows)

    def code(self, name: str) -> Ints:
        return self.categories[name].code.take(self.rows)

    def matrix(self, numbers: Sequence[str], codes: Sequence[str] = ()) -> Floats:
        matrix = np.empty((len(numbers) + len(codes), len(self)), np.float32)
        for n, name in enumerate([*numbers, *codes]):
            matrix[n] = self.number(name) if n < len(numbers) else self.code(name)
        return matrix.T

    def one_hots(self, categories: Sequence[str], texts: Sequence[str]) -> sparse.csr_array:
        sizes, count = self.sizes(categories, []), len(categories)
        columns = np.empty((count, len(self)), np.int32)
        for n, name in enumerate(categories):
            columns[n] = self.code(name) + sum(sizes[:n])
        starts = np.arange(len(self) + 1, dtype=np.int32) * count
        ids = np.ones(columns.size, np.int8), columns.T.ravel(), starts
        words = (self.tokens[name].matrix[self.tokens[name].text[self.rows]] for name in texts)
        return sparse.hstack([sparse.csr_array(ids, (len(self), sum(sizes))), *words], "csr")

    def sizes(self, categories: Sequence[str], texts: Sequence[str]) -> list[int]:
        """How many of the one-hot columns each has."""
        sizes = [self.categories[name].size for name in categories]
        return sizes + [self.tokens[name].vocabulary for name in texts]


class Standard(Saved):
    """Some numbers, each with mean 0 and deviation 1. A blank is the mean."""

    names: list[str] = []
    means: Array = np.empty(0)
    scales: Array = np.empty(0)

    @classmethod
    def of(cls, features: Features, names: list[str]) -> Self:
        values = np.ma.masked_invalid(
            features.take(slice(None, None, 1 + len(features) // 50_000)).matrix(names)
        )
        means, deviations = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        scales = (deviations > 1e-6) / np.maximum(deviations, 1e-6)
        return cls(names=names, means=means.astype(np.float32), scales=scales.astype(np.float32))

    def __call__(self, features: Features) -> Floats:
        values = features.matrix(self.names)
        values -= self.means
        values *= self.scales
        values[np.isnan(values)] = 0
        return values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=values)
