"""What a model learns from: one conversion type's events in a window of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from touchline import arrays, clock, limits
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution.events import FATIGUE_MICROS, Touches
from touchline.attribution.experiments import Experiment
from touchline.attribution.journeys import JourneyRule, Journeys
from touchline.attribution.paths import Paths, Runs
from touchline.attribution.resampling import Tally

# A stretch that should have held this many conversions, and holds none, was not logged.
SILENT_CONVERSIONS = 20
# People tend to be listed just when they are about to buy, which is not how they usually are.
COOLING_MICROS = 7 * clock.MICROS_PER_DAY


@dataclass(frozen=True)
class History:
    source: JourneyRule
    type: int
    start: int
    end: int
    experiments: Sequence[Experiment] = ()
    resampled: bool = False  # whether draws will be asked for

    @cached_property
    def touches(self) -> Touches:
        """Those that bear on the window, so that nothing else that was loaded can matter.

        Channels are coded in order of first appearance, so that renaming them changes no fit.
        """
        touches, since = self.source.events.touches, self.start - self.source.reach - FATIGUE_MICROS
        if touches.time.min(initial=since) < since or touches.time.max(initial=0) >= self.end:
            touches = touches.keeping((touches.time >= since) & (touches.time < self.end))
        first = np.full(len(touches.channels), self.end)
        np.minimum.at(first, touches.channel, touches.time)
        order = np.argsort(first, kind="stable")
        channels = [touches.channels[code] for code in order if first[code] < self.end]
        limits.FITTED_CHANNELS.check_names(channels)
        return replace(
            touches,
            channel=np.argsort(order).astype(touches.channel.dtype)[touches.channel],
            channels=channels,
        )

    @cached_property
    def rule(self) -> JourneyRule:
        return replace(self.source, events=replace(self.source.events, touches=self.touches))

    @cached_property
    def rows(self) -> Ints:
        """The window's conversions."""
        return self._conversions_from(self.start)

    @cached_property
    def journeys(self) -> Journeys:
        return self.rule.leading_to(self.rows)

    @cached_property
    def buyers(self) -> Ints:
        return self.source.events.conversions.user[self.rows]

    def while_recorded(self) -> History:
        """Without an opening or a closing stretch in which conversions were plainly not logged."""
        time = self.source.events.conversions.time[self.rows]
        first, last = int(time.min()), int(time.max()) + 1
        silence = max(SILENT_CONVERSIONS * (last - first) // len(time), clock.MICROS_PER_DAY)
        start = first if first - self.start > silence else self.start
        end = last if self.end - last > silence else self.end
        if len(time) < SILENT_CONVERSIONS or (start, end) == (self.start, self.end):
            return self
        return replace(self, start=start, end=end)

    def groups(self, user: Ints) -> Ints | None:
        return self.source.events.groups[user] if self.resampled else None

    def tally(self, key: Ints, size: int, amount: Floats | None, user: Ints) -> Tally:
        return Tally(key, size, self.source.events.weighted(user, amount), self.groups(user))

    @cached_property
    def next_conversion(self) -> Ints:
        """For each touch, the time of the user's first conversion at or after it, else `end`."""
        touches, conversions = self.touches, self.source.events.conversions
        rows = self._remembered_rows
        user, time = conversions.user[rows], conversions.time[rows]
        low, high = arrays.positions_after(
            touches.user, touches.time, user, conversions.previous[rows], time
        )
        touch, row = arrays.spread(low, high)
        following = np.full(len(touches.time), self.end)
        following[touch] = time[row]
        return following

    @cached_property
    def entry(self) -> Ints:
        """Each user's first touch, or a while after they were first listed, else `end`.

        Only from then on does the log show them whether they buy or not.
        """
        events, since = self.source.events, self.start - self.source.reach
        entry = np.full(events.users, self.end)
        recent = self.touches.time >= since
        np.minimum.at(entry, self.touches.user[recent], self.touches.time[recent])
        if listed := events.listed:
            recent = listed.until > since
            np.minimum.at(entry, listed.user[recent], listed.since[recent] + COOLING_MICROS)
        return entry

    @cached_property
    def untouched_rate(self) -> float:
        """The share of listed people with no touch who convert within a lookback; 0 if unknown."""
        if not self.source.events.listed:
            return 0
        watched = np.maximum(self.end - np.maximum(self.entry, self.start), 0)
        watched[self.touches.user] = 0
        time = self.source.events.conversions.time[self.rows]
        bought = np.count_nonzero((watched[self.buyers] > 0) & (time > self.entry[self.buyers]))
        weight = self.source.events.weight
        journeys = np.sum(np.ceil(watched / self.source.reach) * (1 if weight is None else weight))
        return float(min(bought / max(journeys, 1), 1))

    @cached_property
    def paths(self) -> Paths:
        journeys = self.journeys
        start = np.flatnonzero(journeys.first)
        row = self.rows[journeys.owner[start]]
        conversions = self.source.events.conversions
        group = self.groups(conversions.user[row])
        converting = Runs(journeys.channel, start, conversions.count[row], group)
        weight = self.source.events.weight
        unit = 1 if weight is None else float(weight.max())
        return Paths.of(converting, self._non_converting(), self.touches.channels, unit)

    @cached_property
    def customers(self) -> tuple[Ints, Ints, Ints]:
        """user, after, until: the spans that follow a conversion, for at most a lookback."""
        conversions, rows = self.source.events.conversions, self._remembered_rows
        user, time = conversions.user[rows], conversions.time[rows]
        following = np.where(np.roll(arrays.starts(user), -1), self.end, np.roll(time, -1))
        return user, time, np.minimum(following, time + self.source.reach)

    @cached_property
    def _remembered_rows(self) -> Ints:
        return self._conversions_from(self.start - self.source.reach)

    def _conversions_from(self, since: int) -> Ints:
        conversions = self.source.events.conversions
        inside = (conversions.time >= since) & (conversions.time < self.end)
        return np.flatnonzero(inside & (conversions.type == self.type) & ~conversions.refund)

    def _non_converting(self) -> Runs:
        """The touches in no conversion's journey, cut into journeys no longer than the lookback."""
        touches, rule, nulls = self.touches, self.rule, self.source.events.nulls
        free = self._unused() if nulls is None else nulls[touches.user] > 0
        user, channel = touches.user[free], touches.channel[free]
        new = arrays.starts(user)
        if self.end - self.start > rule.reach:
            new[_cuts(user, touches.time[free], np.flatnonzero(new), rule.reach)] = True
        if rule.direct.any():
            owner = np.cumsum(new) - 1
            kept = rule.deserving(channel, owner)
            user, channel, new = user[kept], channel[kept], arrays.starts(owner[kept])
        start = np.flatnonzero(new)
        count = self.source.events.weighted(user[start]) if nulls is None else nulls[user[start]]
        return Runs(channel, start, count, self.groups(user[start]) if self.resampled else None)

    def _unused(self) -> Flags:
        unused = self.touches.time >= self.start
        if not self.rule.windows.all():
            unused &= self.rule.windows[self.touches.kind] > 0
        unused[self.journeys.with_direct.touch] = False
        return unused

    def fingerprint(self) -> int:
        """A hash of all that a fit can see."""
        touches, conversions = self.touches, self.source.events.conversions
        rows = self._remembered_rows
        people = arrays.mix(self.entry)
        np.add.at(people, touches.user, touches.hashes(np.s_[:]))
        np.add.at(people, conversions.user[rows], arrays.mix(conversions.time[rows]))
        known = self.entry < self.end
        known[touches.user] = known[conversions.user[rows]] = True
        tests = sum(experiment.fingerprint() for experiment in self.experiments)
        return int(arrays.mix(people[known]).sum()) + tests


def _cuts(user: Ints, time: Ints, head: Ints, longest: int) -> Ints:
    """Where else a journey must begin, for none to last `longest`; each user's begins at `head`."""
    tail, cuts = np.append(head[1:], len(user))[: len(head)] - 1, [head[:0]]
    while (too_long := time[tail] - time[head] >= longest).any():
        head, tail = head[too_long], tail[too_long]
        [head] = arrays.positions_after(user, time, user[head], time[head] + longest - 1)
        cuts.append(head)
    return np.concatenate(cuts)
