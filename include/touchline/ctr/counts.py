"""Each category's clicks and impressions over the whole log, and the features made of them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numba import njit

from touchline.arrays import Flags, Floats, Hashes, Ints
from touchline.saved import Array, Saved

# Pseudo-CTR adds this many clicks at the log's own rate: 75 impressions where that is 0.05.
PRIOR_CLICKS = 3.75

Batch = tuple[Hashes, Ints, Floats]  # keys, parts, and [clicks or impressions, row]


class Tally(Saved):
    keys: Array  # those of the learners' sample come first
    totals: Array  # [clicks or impressions, key], and then 0 for an unseen key
    known: int  # how many the sample has

    @classmethod
    def of(
        cls, known: Hashes, batches: Iterable[Batch], parts: int, learned: list[int], most: int
    ) -> tuple[Self, Floats]:
        """Over the `learned` parts. Also [clicks or impressions, known key, part], over all.

        Of more than `most` keys, the least seen count as unseen.
        """
        keys, totals, most = known, np.zeros((2, len(known))), max(most, len(known))
        by_part = np.zeros((2, len(known), parts))
        for batch, part, outcomes in batches:
            keys, code = _extended(keys, batch)
            totals = np.pad(totals, [(0, 0), (0, len(keys) - totals.shape[1])])
            _add(totals, by_part, code, part, outcomes, np.isin(np.arange(parts), learned))
            if len(keys) > most:
                others = len(known) + np.argsort(-totals[1, len(known) :], kind="stable")
                kept = np.append(np.arange(len(known)), others[: most - len(known)])
                keys, totals = keys[kept], totals.take(kept, axis=1)
        totals = np.pad(totals, [(0, 0), (0, 1)]).astype(np.float32)
        return cls(keys=keys, totals=totals, known=len(known)), by_part

    def find(self, keys: Hashes) -> tuple[Ints, Floats]:
        """Each key's code, which is `known` for any that the learners never met, and its totals."""
        place = self._index.get_indexer(pd.Index(keys, copy=False))
        code = np.where((place < 0) | (place > self.known), self.known, place)
        return code.astype(np.int32), self._pairs.take(place, axis=0).T

    def forget(self, keys: Hashes) -> int:
        """Make these keys unseen, and say how many it had. Their places go to nobody."""
        places = np.flatnonzero(np.isin(self.keys, keys))
        self.keys[places] = np.random.default_rng().integers(
            2**64, size=len(places), dtype=np.uint64
        )
        self.totals[:, places] = 0
        for derived in ("_index", "_pairs"):
            vars(self).pop(derived, None)
        return len(places)

    @cached_property
    def _pairs(self) -> Floats:
        """With a key's two totals side by side, a large table misses the cache half as often."""
        return np.ascontiguousarray(self.totals.T)

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.keys)
        index.get_indexer(index[:1])  # builds its hash table, which threads must not race to do
        return index


def _extended(keys: Hashes, batch: Hashes) -> tuple[Hashes, Ints]:
    """The keys with the batch's new ones after them, and each row's place there."""
    code, own = pd.factorize(batch)
    found = pd.Index(own, copy=False).get_indexer(pd.Index(keys, copy=False))  # the smaller table
    place, old = np.full(len(own), -1), np.flatnonzero(found >= 0)
    place[found[old]] = old
    new = place < 0
    place[new] = len(keys) + np.arange(new.sum())
    return np.append(keys, own[new]), place[code]


@njit(nogil=True, cache=True)
def _add(
    totals: Floats, by_part: Floats, code: Ints, part: Ints, outcomes: Floats, learned: Flags
) -> None:
    for n in range(2):
        for row in range(len(code)):
            if learned[part[row]]:
                totals[n, code[row]] += outcomes[n, row]
            if code[row] < by_part.shape[1]:
                by_part[n, code[row], part[row]] += outcomes[n, row]


def count_features(
    name: str, is_id: bool, totals: Floats, rate: Floats | float, growth: Floats | float = 1
) -> dict[str, Floats]:
    """Against the `rate` of the rows that were counted. `growth` is the whole log over those."""
    clicks, impressions = totals
    prior = PRIOR_CLICKS / np.minimum(rate, 1 - rate).astype(np.float32)
    odds = (clicks / rate + prior) / (np.maximum(impressions - clicks, 0) / (1 - rate) + prior)
    features = {"pseudo_ctr": np.log(odds)}
    if is_id:
        features["mean_ctr"] = np.where(impressions > 0, clicks / (impressions + 1e-9) / rate, 1)
        # A common value's count grows with the rows that were counted; a rare one's stays 0 or 1.
        features["count"] = np.log1p(impressions) + np.log(growth) * impressions / (impressions + 5)
    return {f"{family}:{name}": values.astype(np.float32) for family, values in features.items()}
