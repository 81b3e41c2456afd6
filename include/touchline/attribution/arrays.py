"""Array operations on rows that are grouped by user or by journey."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def sort_order(user: Ints, time: Ints, *tie_breakers: Ints) -> Ints:
    """As `np.lexsort` by user, time and the rest, but many times faster.

    The user, the leading bits of the time and the row's number are packed into one integer, which
    NumPy sorts with vector instructions. Only rows that still tie need the full comparison.
    """
    if not len(user):
        return np.arange(0)
    row_bits = len(user).bit_length()
    time_bits = 63 - row_bits - int(user.max()).bit_length()
    packed = time - time.min()
    packed >>= max(int(packed.max()).bit_length() - time_bits, 0)
    packed |= np.left_shift(user, time_bits, dtype=np.int64)
    packed <<= row_bits
    packed |= np.arange(len(user), dtype=np.uint32)
    packed.sort()
    order = packed & ((1 << row_bits) - 1)
    packed >>= row_bits
    same = np.flatnonzero(packed[1:] == packed[:-1])
    tied = np.zeros(len(user), bool)
    tied[same] = tied[same + 1] = True
    rows = order[tied]
    order[tied] = rows[np.lexsort([key[rows] for key in (*tie_breakers[::-1], time, user)])]
    return order


def position_after(users: Ints, times: Ints, user: Ints, time: Ints) -> Ints:
    """For each (user, time), how many of the sorted (users, times) are at or before it."""
    user = user.astype(users.dtype, copy=False)
    low, high = np.searchsorted(users, user, "left"), np.searchsorted(users, user, "right")
    open_ = np.flatnonzero(low < high)
    while len(open_):
        middle = (low[open_] + high[open_]) // 2
        passed = times[middle] <= time[open_]
        low[open_[passed]] = middle[passed] + 1
        high[open_[~passed]] = middle[~passed]
        open_ = open_[low[open_] < high[open_]]
    return low


def latest(users: Ints, times: Ints, user: Ints, time: Ints) -> Ints:
    """For each (user, time), the user's last row at or before that time, or -1."""
    row = position_after(users, times, user, time) - 1
    return np.where(np.append(users, -1)[row] == user, row, -1)


def spread(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Every index in each [low, high), and the range that it came from."""
    lengths = high - low
    owner = np.repeat(np.arange(len(low)), lengths)
    return np.arange(len(owner)) + (high - np.cumsum(lengths))[owner], owner


def starts(*keys: Ints) -> Flags:
    """Whether each row begins a new run of equal keys."""
    new = np.zeros(len(keys[0]), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return new


def place_in_run(new: Flags) -> Ints:
    """0, 1, 2... from each start."""
    rows = np.arange(len(new))
    return rows - np.maximum.accumulate(rows * new)


def totals(group: Ints, weights: NDArray[Any] | None, groups: int) -> Floats:
    return np.bincount(group, weights, groups).astype(np.float64, copy=False)


def shares(weights: Floats, owner: Ints, owners: int) -> Floats:
    """Weights scaled to sum to 1 for each owner; equal where an owner's are all 0."""
    weights = weights + (totals(owner, weights, owners) == 0)[owner]
    return weights / totals(owner, weights, owners)[owner]


def mix(*parts: Any) -> Hashes:
    """A hash of each row that is the same on every machine."""
    mixed: Any = np.uint64(0)
    for part in parts:
        mixed = pd.util.hash_array(mixed + pd.util.hash_array(np.asarray(part)))
    return mixed
