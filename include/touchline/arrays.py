"""Array operations on rows that are grouped by user or by journey."""

import gc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

CACHED_ROWS = 1 << 17  # so many stay in the processor's cache from one operation to the next


def at_once(*tasks: Callable[[], Any]) -> list[Any]:
    """Each task's result. NumPy, SciPy and Arrow let go of the interpreter while they work."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(call, tasks))


def hand_back_memory() -> None:
    """Libraries leave large arrays in cycles, and allocators keep what is freed for themselves."""
    gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def reordered(column: Ints, order: Ints) -> Ints:
    if not column.any():
        return column[: len(order)]
    taken = np.empty(len(order), column.dtype)
    in_blocks(
        lambda low, high: column.take(order[low:high], None, taken[low:high], "clip"), len(order)
    )
    return taken


def sort_order(user: Ints, time: Ints, *tie_breakers: Ints) -> Ints:
    """As `np.lexsort` by user, time and the rest, but many times faster.

    The user, the leading bits of the time and the row's number are packed into one integer, which
    NumPy sorts with vector instructions. Only rows that still tie need the full comparison.
    """
    if not len(user):
        return np.arange(0)
    row_bits = len(user).bit_length()
    time_bits = 63 - row_bits - int(user.max()).bit_length()
    first = int(time.min())
    coarsening = max((int(time.max()) - first).bit_length() - time_bits, 0)
    order, tied = np.empty(len(user), np.int64), np.zeros(len(user), bool)

    def pack(low: int, high: int) -> None:
        key = user[low:high].astype(np.int64) << time_bits | (time[low:high] - first) >> coarsening
        order[low:high] = key << row_bits | np.arange(low, high)

    def mark_ties(low: int, high: int) -> None:
        key = order[low : high + 1] >> row_bits
        same = low + np.flatnonzero(key[1:] == key[:-1])
        tied[same] = tied[same + 1] = True

    in_blocks(pack, len(user))
    order.sort()
    in_blocks(mark_ties, len(user))
    order &= (1 << row_bits) - 1
    rows = order[tied]
    order[tied] = rows[np.lexsort([key[rows] for key in (*tie_breakers[::-1], time, user)])]
    return order


def in_blocks(work: Callable[[int, int], object], rows: int) -> None:
    """Call `work(low, high)` on each block of rows, on every core."""
    lows = range(0, rows, CACHED_ROWS)
    at_once(*(partial(work, low, min(low + CACHED_ROWS, rows)) for low in lows))


def positions_after(users: Ints, times: Ints, user: Ints, *instants: Ints) -> list[Ints]:
    """For each user and instant, how many of the sorted (users, times) are at or before it."""
    user = user.astype(users.dtype, copy=False)
    first, last = at_once(
        *(partial(np.searchsorted, users, user, side) for side in ("left", "right"))
    )

    def bisect(instant: Ints) -> Ints:
        low, high, open_ = first.copy(), last.copy(), np.flatnonzero(first < last)
        while len(open_):
            middle = (low[open_] + high[open_]) // 2
            passed = times[middle] <= instant[open_]
            low[open_[passed]] = middle[passed] + 1
            high[open_[~passed]] = middle[~passed]
            open_ = open_[low[open_] < high[open_]]
        return low

    return [bisect(instant) for instant in instants]


def latest(users: Ints, times: Ints, user: Ints, time: Ints) -> Ints:
    """For each (user, time), the user's last row at or before that time, or -1."""
    row = positions_after(users, times, user, time)[0] - 1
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


def pairs(owner: Ints, time: Ints, expiry: Ints | None, most: int) -> Iterator[tuple[Ints, Ints]]:
    """Rows and their owner's next row, then the next but one, and so on, until they expire."""
    row = np.arange(len(owner))
    for lag in range(1, most + 1):
        row = row[: np.searchsorted(row, len(owner) - lag)]
        row = row[owner[row + lag] == owner[row]]
        if expiry is not None:
            row = row[time[row + lag] <= expiry[row]]
        yield row, row + lag
        if not len(row):
            return


def totals(group: Ints, weights: NDArray[Any] | None, groups: int) -> Floats:
    return np.bincount(group, weights, groups).astype(np.float64, copy=False)


def shares(weights: Floats, owner: Ints, owners: int) -> Floats:
    """Weights scaled to sum to 1 for each owner; equal where an owner's are all 0."""
    weights = weights + (totals(owner, weights, owners) == 0)[owner]
    return weights / totals(owner, weights, owners)[owner]


def mix(*parts: Any) -> Hashes:
    """A hash of each row that is the same on every machine."""
    mixed: Any = np.uint64(0x9E3779B97F4A7C15)  # else 0 would hash to 0
    for part in parts:
        mixed = pd.util.hash_array(mixed + pd.util.hash_array(np.asarray(part)))
    return mixed
