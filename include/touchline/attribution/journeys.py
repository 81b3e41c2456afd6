"""The journey rule: which touches lead up to a conversion."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from touchline import arrays, clock, limits
from touchline.arrays import Flags, Floats, Ints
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
    previous: Ints  # the time of its user's conversion before that
    unpruned: tuple[Journeys, Flags] | None = None  # before the rule on direct touches

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What a model has worked out about these journeys, for as long as they last."""
        return {}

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

    @property
    def with_direct(self) -> Journeys:
        """With the direct touches that are denied credit, which a model may still learn from."""
        return self.unpruned[0] if self.unpruned else self

    @property
    def kept(self) -> Flags | slice:
        """Where these steps are in `with_direct`."""
        return self.unpruned[1] if self.unpruned else slice(None)

    @cached_property
    def namesakes(self) -> Ints:
        """How many steps of its journey have each step's channel."""
        pair, _ = pd.factorize(self.owner * len(self.touches.channels) + self.channel)
        return np.bincount(pair)[pair]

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
        low, high = arrays.positions_after(touches.user, touches.time, user, after, end)
        limits.REUSED_TOUCHES.check(int((high - low).sum()) - len(touches.user))
        return self._pruned(
            Journeys(touches, *arrays.spread(low, high), end, conversions.previous[rows])
        )

    def _pruned(self, journeys: Journeys) -> Journeys:
        """Without touches older than their kind's window, or direct ones beside any other."""
        touches = journeys.touches
        if (self.windows < self.reach).any():
            age = journeys.end[journeys.owner] - touches.time[journeys.touch]
            journeys = journeys.keeping(age < self.windows[touches.kind[journeys.touch]])
        if self.direct.any():
            kept = self.deserving(journeys.channel, journeys.owner)
            journeys = replace(journeys.keeping(kept), unpruned=(journeys, kept))
        return journeys

    def deserving(self, channel: Ints, owner: Ints) -> Flags:
        """Whether each step is not direct, or has only direct ones beside it."""
        other = ~self.direct[channel]
        return other | (np.bincount(owner, other) == 0)[owner]

    @cached_property
    def reach(self) -> int:
        return self.settings.attribution.reach_micros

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
