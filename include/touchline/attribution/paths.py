"""Journeys without their times, compressed: distinct paths, and distinct sets of channels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.attribution.resampling import Draw, Tally


@dataclass(frozen=True)
class Runs:
    """Journeys' channels laid end to end, none of them empty."""

    channel: Ints
    start: Ints
    count: Floats | None  # how many journeys each stands for, if not one
    group: Ints | None


@dataclass(frozen=True)
class Paths:
    channels: list[str]
    channel: Ints  # each step's
    owner: Ints  # each step's path
    converted: Tally
    unconverted: Tally
    unit: float = 1  # how many unconverted journeys one in a sample stands for

    def __len__(self) -> int:
        return len(self.converted.total)

    @classmethod
    def of(cls, converting: Runs, others: Runs, channels: list[str], unit: float = 1) -> Self:
        channel = np.concatenate([converting.channel, others.channel])
        offsets = np.concatenate([converting.start, others.start, [len(others.channel)]])
        offsets[len(converting.start) :] += len(converting.channel)
        path, distinct = pd.factorize(_hashes(channel, offsets), size_hint=1 << 16)
        example = np.empty(len(distinct), np.int32)
        example[path] = np.arange(len(path), dtype=np.int32)
        step, owner = arrays.spread(offsets[example], offsets[example + 1])
        converted, unconverted = (
            Tally(part, len(distinct), runs.count, runs.group)
            for part, runs in zip(
                np.split(path, [len(converting.start)]), (converting, others), strict=True
            )
        )
        # Channels go in an order that owes nothing to their names, and absent ones are left out.
        channel = channel[step]
        seen = [
            arrays.totals(channel, tally.total[owner], len(channels))
            for tally in (converted, unconverted)
        ]
        order = np.lexsort(seen)[::-1]
        present = [channels[code] for code in order if seen[0][code] or seen[1][code]]
        return cls(present, np.argsort(order)[channel], owner, converted, unconverted, unit)

    @cached_property
    def sets(self) -> ChannelSets:
        shape = (len(self), len(self.channels))
        holds = sparse.csr_array(
            (np.ones(len(self.owner), bool), (self.owner, self.channel)), shape
        )
        codes = arrays.mix(np.arange(len(self.channels)))
        hashes = np.add.reduceat(codes[holds.indices], holds.indptr[:-1])
        _, example, of_path = np.unique(hashes, return_index=True, return_inverse=True)
        return ChannelSets(self, holds[example].astype(float), of_path)


@dataclass(frozen=True)
class ChannelSets:
    paths: Paths
    holds: sparse.csr_array  # sets by channels, 0 or 1
    of_path: Ints

    def counts(self, draw: Draw | None) -> tuple[Floats, Floats]:
        """Each set's converted journeys, and all its journeys."""
        converted, unconverted = (
            arrays.totals(self.of_path, tally.under(draw), self.holds.shape[0])
            for tally in (self.paths.converted, self.paths.unconverted)
        )
        return converted, converted + unconverted

    @cached_property
    def with_intercept(self) -> sparse.csr_array:
        return sparse.hstack([np.ones((self.holds.shape[0], 1)), self.holds], "csr")


def _hashes(channel: Ints, offsets: Ints) -> Ints:
    """Equal for equal paths; two others collide about once in 2**64. Eight bytes go at a time."""
    size, padded = channel.itemsize, np.append(channel + 1, np.zeros(8, channel.dtype))
    words = np.ndarray(len(channel), "<u8", padded, strides=size)
    masks = np.array([2 ** (8 * size * steps) - 1 for steps in range(8 // size + 1)], np.uint64)
    hashes = np.empty(len(offsets) - 1, np.uint64)

    def fill(low: int, high: int) -> None:
        start, length, block = offsets[low:high], np.diff(offsets[low : high + 1]), hashes[low:high]
        block[:] = words[start] & masks.take(length, mode="clip")
        longer, done = np.flatnonzero(length > 8 // size), 8 // size
        while len(longer):
            word = words[start[longer] + done] & masks.take(length[longer] - done, mode="clip")
            block[longer] = arrays.mix(block[longer], word)
            done += 8 // size
            longer = longer[length[longer] > done]

    arrays.in_blocks(fill, len(hashes))
    return hashes.view(np.int64)
