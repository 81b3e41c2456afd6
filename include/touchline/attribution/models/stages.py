"""The funnel's hidden Markov chain: how likely a sequence of touches is to end as it did."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints

STAGES = ["dormant", "aware", "considering"]
# Between touches: the stage that each daily rate leaves, and the one it enters (None: converted).
DRIFTS = [(0, 1), (1, 2), (1, 0), (2, 1), (0, None), (1, None), (2, None)]
CONVERTING = np.s_[4:7]


@dataclass(frozen=True)
class Sequences:
    """Touches laid end to end. Each sequence ends in a conversion, or is cut off unfinished."""

    channel: Ints
    gap: Ints  # the bin of the wait after each touch
    owner: Ints
    closed: Flags  # by a conversion in its last touch's visit
    drifted: Flags  # into a conversion some time after

    @cached_property
    def by_position(self) -> list[Ints]:
        position = arrays.place_in_run(arrays.starts(self.owner))
        return np.split(np.argsort(position, kind="stable"), np.cumsum(np.bincount(position))[:-1])

    @cached_property
    def last(self) -> Ints:
        return np.flatnonzero(np.roll(arrays.starts(self.owner), -1))


@dataclass(frozen=True)
class Chain:
    first: Floats  # the chance of each stage before the first touch
    rates: Floats  # of each drift
    advance: Floats  # by channel and stage: the chance that a touch moves on by one
    days: Floats  # the length of each bin of waiting

    @classmethod
    def at(cls, point: Floats, days: Floats) -> Self:
        first, rates, advance = np.split(point, [3, 3 + len(DRIFTS)])
        return cls(
            special.softmax(first), np.exp(rates), special.expit(advance).reshape(-1, 3), days
        )

    @cached_property
    def _waiting(self) -> tuple[Floats, Floats]:
        """For each bin: the moves made without converting, and their slope in each log rate."""
        parts = np.zeros((len(DRIFTS), 3, 3))
        for part, rate, (source, target) in zip(parts, self.rates, DRIFTS, strict=True):
            part[source, source] = -rate
            if target is not None:
                part[source, target] = rate
        # The exponential of [[Q, D], [0, Q]] holds that of Q, and its derivative along D.
        blocks = np.zeros((len(DRIFTS), 6, 6))
        blocks[:, :3, :3] = blocks[:, 3:, 3:] = parts.sum(axis=0)
        blocks[:, :3, 3:] = parts
        both = linalg.expm(self.days[:, None, None, None] * blocks)
        return np.maximum(both[:, 0, :3, :3], 1e-300), both[:, :, :3, 3:]

    def passes(self, sequences: Sequences) -> Passes:
        """The forward and backward algorithm, on every sequence at once."""
        waits, advance = self._waiting[0], self.advance[sequences.channel]
        steps, last = len(advance), sequences.last
        before, after = np.empty((steps, 3)), np.empty((steps, 3))
        log_scale = np.zeros(steps)
        for position, step in enumerate(sequences.by_position):
            if position:
                mass = np.einsum(
                    "ns,nst->nt",
                    _touched(before[step - 1], advance[step - 1]),
                    waits[sequences.gap[step - 1]],
                )
                total = mass.sum(axis=1)
                before[step], log_scale[step] = mass / total[:, None], np.log(total)
            else:
                before[step] = self.first

        # `later` is the worth of each stage after the wait, `after` just after the touch.
        later = np.ones((steps, 3))
        later[last[sequences.drifted]] = self.rates[CONVERTING]
        later[last[sequences.closed]] = 0
        closing = np.zeros(steps)
        closing[last[sequences.closed]] = 1
        for position, step in reversed(list(enumerate(sequences.by_position))):
            after[step] = np.einsum("nst,nt->ns", waits[sequences.gap[step]], later[step])
            if position:
                worth = after[step] + advance[step] * _gain(after[step], closing[step])
                later[step - 1] = worth / worth.sum(axis=1, keepdims=True)
        gain = _gain(after, closing)
        chance = np.maximum(np.einsum("ns,ns->n", before, after + advance * gain), 1e-300)
        log_chance = np.bincount(sequences.owner, log_scale) + np.log(chance[last])
        return Passes(self, sequences, before, advance, after, later, gain, chance, log_chance)

    def untouched(self, sequences: Sequences) -> Floats:
        """The log chance of each ending, had none of the touches been made."""
        silent = Chain(self.first, self.rates, np.full_like(self.advance, 1e-30), self.days)
        return silent.passes(sequences).log_chance


@dataclass(frozen=True)
class Passes:
    chain: Chain
    sequences: Sequences
    before: Floats  # each step's stage before its touch, given the past
    advance: Floats
    after: Floats
    later: Floats
    gain: Floats  # what moving on from each stage is worth
    chance: Floats  # of the ending, on each step's own scale
    log_chance: Floats  # of each sequence

    def made_difference(self) -> Floats:
        """The share of the ending's chance that would go if each touch were taken away."""
        return np.einsum("ns,ns,ns->n", self.before, self.advance, self.gain) / self.chance

    def scores(self, weights: Floats, group: Ints, groups: int) -> Floats:
        """The gradient of each group's weighted log likelihood."""
        chain, sequences = self.chain, self.sequences
        scale = (weights[sequences.owner] / self.chance)[:, None]
        step_group = group[sequences.owner]

        def by(key: Ints, size: int, values: Floats) -> Floats:
            return np.stack(
                [arrays.totals(key, column, groups * size) for column in values.T], -1
            ).reshape(groups, -1)

        head = sequences.by_position[0]
        at_first = (self.before * (self.after + self.advance * self.gain) * scale)[head]
        first = by(group, 1, at_first - weights[:, None] * chain.first)

        touched, (waits, slopes) = _touched(self.before, self.advance) * scale, chain._waiting
        moves = (touched[:, :, None] * self.later[:, None, :]).reshape(-1, 9)
        by_gap = by(step_group * len(waits) + sequences.gap, len(waits), moves)
        rates = by_gap @ slopes.transpose(0, 2, 3, 1).reshape(-1, len(DRIFTS))
        end = sequences.last[sequences.drifted]
        ending = np.einsum("ns,nst->nt", touched[end], waits[sequences.gap[end]]) * self.later[end]
        rates[:, CONVERTING] += by(step_group[end], 1, ending)

        pull = self.before * self.gain * self.advance * (1 - self.advance) * scale
        channels = len(chain.advance)
        return np.hstack(
            [first, rates, by(step_group * channels + sequences.channel, channels, pull)]
        )


def _touched(stage: Floats, advance: Floats) -> Floats:
    moving = stage * advance
    stayed = stage - moving
    stayed[:, 1:] += moving[:, :2]
    return stayed


def _gain(after: Floats, closing: Floats) -> Floats:
    return np.column_stack([after[:, 1:], closing]) - after
