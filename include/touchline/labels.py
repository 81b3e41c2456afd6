"""Coding names as small integers."""

import unicodedata
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from touchline.arrays import Ints
from touchline.limits import Limit

Rename = Callable[[str], str | None]


def fold(name: str) -> str:
    """The same for every case of a name, and every way of encoding its accents."""
    return unicodedata.normalize("NFC", name.casefold())


class Labels:
    """A column of text that comes in batches, so that it is never in memory whole."""

    def __init__(self, limit: Limit | None = None) -> None:
        self._limit, self._texts = limit, set[str]()
        self._batches: list[tuple[list[str | None], Ints]] = []

    def add(self, texts: pa.Array) -> None:
        coded = texts.dictionary_encode("encode")
        logged, index = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        self._texts.update(text for text in logged if text is not None)
        if self._limit:
            self._limit.check_names(self._texts)
        self._batches.append((logged, index.astype(_smallest(len(logged)))))

    def coded(self, rename: Rename = str, blank: str | None = None) -> tuple[Ints, list[str]]:
        """Codes into the sorted new names; -1 where there is none.

        Of texts that differ only in case, `rename` meets the most frequent first.
        """
        ranked = sorted(self._texts)
        if len({*map(fold, ranked)}) < len(ranked):
            counts: Counter[str | None] = Counter()
            for logged, index in self._batches:
                counts.update(dict(zip(logged, np.bincount(index).tolist(), strict=True)))
            ranked.sort(key=lambda text: -counts[text])
        renamed: dict[str | None, str | None] = {text: rename(text) for text in ranked}
        renamed[None] = blank
        names = sorted({name for name in renamed.values() if name is not None})
        code, kind = {None: -1} | {name: n for n, name in enumerate(names)}, _smallest(len(names))
        parts = [
            np.array([code[renamed[text]] for text in logged], kind).take(index)
            for logged, index in self._batches
        ]
        return np.concatenate([np.empty(0, kind), *parts]), names


def encode(
    texts: pa.ChunkedArray, rename: Rename = str, limit: Limit | None = None
) -> tuple[Ints, list[str]]:
    labels = Labels(limit)
    for chunk in texts.chunks:
        labels.add(chunk)
    return labels.coded(rename)


def _smallest(codes: int) -> np.dtype[np.signedinteger]:
    return np.min_scalar_type(-codes - 1)
