"""The journey rule: which touches lead up to a conversion."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from touchline import clock
from touchline.attribution import arrays
from touchline.attribution.arrays import Flags, Floats, Ints
from touchline.attribution.channels import matches
from touchline.attribution.events import Events, Touches
from touchline.settings import Settings


@dataclass(frozen=True)
class Journeys:
    """Journeys laid end to end: each step is a touch, and belongs to one journey."""

    touches: Touches
    touch: Ints  # each step's row in `touches`
    owner: Ints  # each step's journey, ascending
    end: Ints  # each journey's closing time

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def channel(self) -> Ints:
        return self.touches.channel[self.touch]

    @cached_property
    def age_days(self) -> Floats:
        return (self.end[self.owner] - self.touches.time[self.touch]) / clock.MICROS_PER_DAY

    @cached_property
    def first(self) -> Flags:
        return arrays.starts(self.owner)

    @cached_property
    def last(self) -> Flags:
        return np.roll(self.first, -1)

    def total(self, per_step: Floats | Flags | None = None) -> Floats:
        """Each journey's sum, or its length."""
        return arrays.totals(self.owner, per_step, len(self))

    def keeping(self, steps: Flags) -> Self:
        return replace(self, touch=self.touch[steps], owner=self.owner[steps])


@dataclass(frozen=True)
class JourneyRule:
    events: Events
    settings: Settings

    def leading_to(self, rows: Ints) -> Journeys:
        """The journeys of these rows of the conversions. A refund has none of its own."""
        touches, conversions = self.events.touches, self.events.conversions
        user, end = conversions.user[rows], conversions.time[rows]
        after = end - self.reach
        if not self.settings.attribution.reuse_touches:
            after = np.maximum(after, conversions.previous[rows])
        after = np.where(conversions.refund[rows], end, after)
        low, high = (
            arrays.position_after(touches.user, touches.time, user, time) for time in (after, end)
        )
        return self.pruned(Journeys(touches, *arrays.spread(low, high), end))

    def pruned(self, journeys: Journeys) -> Journeys:
        """Without touches older than their kind's window, or direct ones beside any other."""
        touches = journeys.touches
        if (self.windows < self.reach).any():
            age = journeys.end[journeys.owner] - touches.time[journeys.touch]
            journeys = journeys.keeping(age < self.windows[touches.kind[journeys.touch]])
        if self.direct.any():
            other = ~self.direct[journeys.channel]
            journeys = journeys.keeping(other | (journeys.total(other) == 0)[journeys.owner])
        return journeys

    @cached_property
    def reach(self) -> int:
        return round(self.settings.attribution.reach_days * clock.MICROS_PER_DAY)

    @cached_property
    def windows(self) -> Ints:
        """How long a touch of each kind counts."""
        rules = self.settings.attribution
        view = rules.lookback_days if rules.view_lookback_days is None else rules.view_lookback_days
        days = [
            view if matches(kind, rules.view_types) else rules.lookback_days
            for kind in self.events.touches.kinds
        ]
        return np.array([round(n * clock.MICROS_PER_DAY) for n in days], np.int64)

    @cached_property
    def direct(self) -> Flags:
        patterns = self.settings.channels.direct
        return np.array([matches(name, patterns) for name in self.events.touches.channels], bool)
