"""Channels that work better together: one more term for each ordered pair.

An earlier touch primes a later one for as long as its own effect lasts, and the extra conversions
come with the later one's delay. The curves are those of a first fit without such terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from touchline import arrays, clock
from touchline.arrays import Floats, Ints
from touchline.attribution.journeys import Journeys
from touchline.attribution.models import ages
from touchline.attribution.models.base import trimmed
from touchline.attribution.models.incremental.exposure import Moments, Time
from touchline.attribution.resampling import Draw, Tally

PRIMED_TOUCHES = 10  # how many later touches one can prime


@dataclass(frozen=True)
class Pairs:
    """Pairs of steps in converting journeys."""

    earlier: Ints
    later: Ints
    term: Ints
    strength: Floats


class Synergy:
    def __init__(self, exposure: Time, fading: Floats, channels: Ints) -> None:
        """`fading` is each cell's rate in the first fit; only `channels` are paired."""
        self._exposure, self._fading, self._count = exposure, fading, len(channels)
        self._place = np.full(len(fading), -1)
        self._place[channels] = np.arange(len(channels))
        self._tallies = list(self._tally())

    @cached_property
    def lean(self) -> Self:
        """Enough for `pairs` and `terms`."""
        return trimmed(self, "_fading", "_count", "_place", _exposure=self._exposure.lean)

    def pairs(self, journeys: Journeys, moments: Moments) -> Pairs:
        channel, repeats, _ = np.unravel_index(moments.cell, self._fading.shape)
        taken = np.flatnonzero(self._place[channel] >= 0)
        step, channel, repeats = moments.step[taken], channel[taken], repeats[taken]
        time = journeys.touches.time[journeys.touch[step]]
        found = zip(*self._primed(moments.owner[taken], time, channel, repeats), strict=True)
        earlier, later, term, priming = map(np.concatenate, found)
        strength = priming * self._fading.ravel()[moments.cell[taken[later]]]
        return Pairs(step[earlier], step[later], term, strength)

    def terms(self, journeys: Journeys, pairs: Pairs) -> sparse.csr_array:
        places = journeys.owner[pairs.later], pairs.term
        return sparse.csr_array((pairs.strength, places), (len(journeys), self._count**2))

    def chances(self, draw: Draw | None) -> Floats:
        return np.sum([tally.under(draw) for tally in self._tallies], axis=0)

    def _primed(
        self, owner: Ints, time: Ints, channel: Ints, repeats: Ints, expiry: Ints | None = None
    ) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
        for earlier, later in arrays.pairs(owner, time, expiry, PRIMED_TOUCHES):
            differ = channel[earlier] != channel[later]
            earlier, later = earlier[differ], later[differ]
            gap = 1 + ages.age_bin(time[later] - time[earlier] + self._exposure.delay)
            term = self._place[channel[earlier]] * self._count + self._place[channel[later]]
            yield earlier, later, term, self._fading[channel[earlier], repeats[earlier], gap]

    def _tally(self) -> Iterator[Tally]:
        exposure, touches, history = self._exposure, self._exposure.touches, self._exposure.history
        taken = np.flatnonzero(self._place[touches.channel] >= 0)
        user, time, channel, repeats, expiry = (
            column[taken]
            for column in (
                touches.user,
                touches.time,
                touches.channel,
                touches.repeats,
                exposure.expiry,
            )
        )
        fading = self._fading[:, :, 1:]
        in_bin = fading * np.diff(exposure.edges)
        before_bin = np.cumsum(in_bin, axis=-1) - in_bin

        def arrived(touch: Ints, age: Ints) -> Floats:
            age_bin = ages.age_bin(age)
            cell = channel[touch], repeats[touch], age_bin
            return before_bin[cell] + fading[cell] * (
                age / clock.MICROS_PER_DAY - exposure.edges[age_bin]
            )

        for earlier, later, term, priming in self._primed(user, time, channel, repeats, expiry):
            last = np.minimum(expiry[earlier], expiry[later]) - time[later] + exposure.delay
            first = np.clip(history.start - time[later], 0, np.maximum(last, 0))
            exposed = priming * (arrived(later, np.maximum(last, 0)) - arrived(later, first))
            yield history.tally(term, self._count**2, exposed, user[later])
