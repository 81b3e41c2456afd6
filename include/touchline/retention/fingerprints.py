"""Users as numbers, with no join on their ids.

A fingerprint is two 64-bit hashes of the id. Counting tells users apart by both. The first, the
key, also finds their tags, their history and their earlier days in a test.
"""

import numpy as np

from touchline.arrays import Flags, Ints

# DuckDB's hash alone collides on ids that differ only in every eighth byte. A prefix moves those.
PROOF = "hash(person)"
KEY = f"xor({PROOF}, hash('four' || person))"
KEYS = 2**64
NOBODY = np.empty(0, np.uint64)


def key_order(key: Ints, tie_breaker: Ints) -> Ints:
    """As `np.lexsort` by both, but many times faster where the second seldom matters."""
    order = key.argsort()
    keys, ties = key[order], tie_breaker[order]
    if ((keys[1:] == keys[:-1]) & (ties[1:] != ties[:-1])).any():
        return np.lexsort((tie_breaker, key))
    return order


def find(keys: Ints, among: Ints) -> tuple[Flags, Ints]:
    """Which of the sorted `keys` are `among` other sorted ones, and where."""
    place = among.searchsorted(keys)
    found = among.take(place, mode="clip") == keys if len(among) else place < 0
    return found, place[found]


def within(keys: range) -> str:
    """A condition on `_key` that Parquet statistics can answer."""
    return f"_key BETWEEN {keys.start}::UBIGINT AND {keys.stop - 1}::UBIGINT"


def span(keys: Ints) -> range:
    """The least range that holds them."""
    return range(int(keys.min()), int(keys.max()) + 1) if len(keys) else range(1)
