"""The chances that people had to convert, and the state they were in when they did.

In a log of ads, a chance is a moment of a known person's time. In a log of site visits nobody
converts between touches, so a chance is a visit.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from touchline import arrays, clock
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution.channels import matches
from touchline.attribution.events import MOST_REPEATS
from touchline.attribution.history import History
from touchline.attribution.journeys import Journeys
from touchline.attribution.models import ages
from touchline.attribution.models.base import trimmed
from touchline.attribution.resampling import Draw, Tally

DAY, HOUR = clock.MICROS_PER_DAY, clock.MICROS_PER_HOUR
VISIT_LOG_SHARE = 0.8
REMEMBERED_TOUCHES = 30  # before a visit
CONVERSIONS_A_PERIOD, MOST_PERIODS = 50, 60


@dataclass(frozen=True)
class Moments:
    """Conversions as the hazard sees them."""

    terms: sparse.csr_array  # for each conversion, the terms that belong to no one touch
    step: Ints  # the steps of their journeys that can matter
    owner: Ints
    cell: Ints  # each one's channel, repeats and age, as an index into `Exposure.shape`


class Exposure(ABC):
    """Age 0 is kept for the visit in which a conversion happens."""

    LAYOUT: tuple[str, ...] = ("shape", "period_count", "baseline_terms", "_period")
    LAYOUT += ("_end", "_reach", "_views")

    def __init__(self, history: History) -> None:
        self.history, self.touches = history, history.touches
        self._end, self._reach = history.end, history.rule.reach
        self._views = history.rule.settings.attribution.view_types
        self.edges = ages.edges_days(history.rule.reach + DAY)
        self.shape = (len(self.touches.channels), MOST_REPEATS + 1, len(self.edges))
        days = -(-(history.end - history.start) // DAY)
        wanted = np.clip(len(history.rows) // CONVERSIONS_A_PERIOD, 1, MOST_PERIODS)
        self._period = -(-days // int(wanted)) * DAY
        self.period_count = -(-days * DAY // self._period)
        # The periods come first, and last is a term for having converted before.
        self.baseline_terms = self.period_count + 1

    @staticmethod
    def of(history: History) -> Exposure:
        journeys = history.journeys.with_direct
        in_visit = journeys.age_days[journeys.last] * DAY <= ages.SESSION_MICROS
        return (Visits if in_visit.mean() >= VISIT_LOG_SHARE else Time)(history)

    @cached_property
    def lean(self) -> Self:
        """Enough for `moments`."""
        return trimmed(self, *self.LAYOUT)

    @abstractmethod
    def moments(self, journeys: Journeys, channel: Ints) -> Moments: ...

    @abstractmethod
    def counted(self) -> Flags:
        """The history's conversions that happened at a counted chance."""

    @abstractmethod
    def chances(self, draw: Draw | None) -> tuple[Floats, Floats]:
        """How much exposure each baseline term had, and each cell."""

    def period(self, time: Ints) -> Ints:
        return np.clip((self._end - 1 - time) // self._period, 0, self.period_count - 1)

    def _terms(self, journeys: Journeys, columns: list[Ints]) -> sparse.csr_array:
        index = np.column_stack([*columns, np.full(len(journeys), self.baseline_terms - 1)])
        applies = np.ones(index.shape)
        applies[:, -1] = journeys.end - journeys.previous <= self._reach
        offsets = np.arange(len(index) + 1) * index.shape[1]
        return sparse.csr_array(
            (applies.ravel(), index.ravel(), offsets), (len(index), self.baseline_terms)
        )

    @cached_property
    def _as_customers(self) -> Tally:
        user, after, until = self.history.customers
        chances = self._chances_between(user, np.maximum(after, self.history.start - 1), until)
        term = np.full(len(user), self.baseline_terms - 1)
        return self.history.tally(term, self.baseline_terms, np.maximum(chances, 0), user)

    @abstractmethod
    def _chances_between(self, user: Ints, after: Ints, until: Ints) -> Floats: ...

    def _cell(self, channel: Ints, repeats: Ints, age: Ints | int) -> Ints:
        cell: Ints = channel.astype(np.int32) * self.shape[1]
        cell += repeats
        cell *= self.shape[2]
        cell += age
        return cell

    @cached_property
    def expiry(self) -> Ints:
        """The last instant at which each touch is in its user's journey."""
        history, touches = self.history, self.touches
        reuse = history.rule.settings.attribution.reuse_touches
        ended = history.end if reuse else history.next_conversion
        return np.minimum(touches.time + history.rule.windows[touches.kind] - 1, ended)


class Time(Exposure):
    LAYOUT = (*Exposure.LAYOUT, "delay", "_hours")

    def __init__(self, history: History) -> None:
        super().__init__(history)
        # A log of dates puts everything at midnight; its conversions are taken to be at noon.
        times = np.append(history.journeys.end, self.touches.time[:1000])
        self.dated = len(times) > 10 and len(np.unique(times % DAY)) <= 2
        self.delay = DAY // 2 if self.dated else 0
        self._hours = 1 if self.dated or len(history.rows) < 10 * CONVERSIONS_A_PERIOD else 12
        self.baseline_terms += self._hours

    def moments(self, journeys: Journeys, channel: Ints) -> Moments:
        touches = journeys.touches
        age = journeys.end[journeys.owner] - touches.time[journeys.touch] + self.delay
        # A touch logged with the purchase itself proves no cause.
        step = np.flatnonzero((channel >= 0) & (age > 0))
        cell = self._cell(
            channel[step], touches.repeats[journeys.touch[step]], 1 + ages.age_bin(age[step])
        )
        terms = [self.period(journeys.end), self._time_of_day(journeys.end)]
        return Moments(self._terms(journeys, terms), step, journeys.owner[step], cell)

    def counted(self) -> Flags:
        return self.history.journeys.end + self.dated > self.history.entry[self.history.buyers]

    def chances(self, draw: Draw | None) -> tuple[Floats, Floats]:
        entering, hours = self._entering
        # Days of known people's time, in each hour of the window and in each bin of age.
        watched = _time_in_bins(entering, draw, np.diff(hours) / DAY)
        terms = np.append(self.period(hours[:-1]), self._time_of_day(hours[:-1]))
        baseline = arrays.totals(terms, np.tile(watched, 2), self.baseline_terms)
        widths = np.append(0, np.diff(self.edges))
        begun, ended = (
            _time_in_bins(pair, draw, widths).reshape(self.shape) for pair in self._ageing
        )
        return baseline + self._as_customers.under(draw), np.maximum(begun - ended, 0)

    def _chances_between(self, user: Ints, after: Ints, until: Ints) -> Floats:
        return (until - np.maximum(after, self.history.entry[user])) / DAY

    def _time_of_day(self, time: Ints) -> Ints:
        return self.period_count + (time - self._end) % DAY * self._hours // DAY

    @cached_property
    def _entering(self) -> tuple[tuple[Tally, Tally], Ints]:
        history = self.history
        hours = np.arange(history.end, history.start - HOUR, -HOUR)[::-1]
        user = np.flatnonzero(history.entry < history.end)
        hour, late = np.divmod(np.maximum(history.entry[user], history.start) - hours[0], HOUR)
        return self._crossings(hour, late / DAY, len(hours) - 1, user), hours

    @cached_property
    def _ageing(self) -> list[tuple[Tally, Tally]]:
        """Each touch's age when the window begins to watch it, and when it stops."""
        touches, first = self.touches, np.maximum(self.history.start - self.touches.time, 0)
        last = np.maximum(self.expiry - touches.time + self.delay, first)
        cells, pairs = int(np.prod(self.shape)), []
        for age in (first, last):
            age_bin = np.minimum(ages.age_bin(age), len(self.edges) - 2)
            cell = self._cell(touches.channel, touches.repeats, 1 + age_bin)
            pairs.append(
                self._crossings(cell, age / DAY - self.edges[age_bin], cells, touches.user)
            )
        return pairs

    def _crossings(self, bin_: Ints, late: Floats, bins: int, user: Ints) -> tuple[Tally, Tally]:
        return self.history.tally(bin_, bins, None, user), self.history.tally(
            bin_, bins, late, user
        )


def _time_in_bins(crossings: tuple[Tally, Tally], draw: Draw | None, widths: Floats) -> Floats:
    """The time spent in each bin by those who enter one, `late` into it, and never leave."""
    entered, late = (tally.under(draw).reshape(-1, len(widths)) for tally in crossings)
    return (np.cumsum(entered, axis=-1) * widths - late).ravel()


class Visits(Exposure):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        if not self._clicks(self.touches.kinds).any():  # then each view is a visit
            self._views = []

    def moments(self, journeys: Journeys, channel: Ints) -> Moments:
        touches, touch, owner = journeys.touches, journeys.touch, journeys.owner
        visit = self._visit(journeys)[owner]
        before = visit - np.arange(len(touch))
        step = np.flatnonzero((channel >= 0) & (before >= 0) & (before <= REMEMBERED_TOUCHES))
        age = touches.time[touch[visit[step]]] - touches.time[touch[step]]
        age_bin = np.where(before[step] == 0, 0, 1 + ages.age_bin(age))
        cell = self._cell(channel[step], touches.repeats[touch[step]], age_bin)
        return Moments(self._terms(journeys, [self.period(journeys.end)]), step, owner[step], cell)

    def counted(self) -> Flags:
        return self._visit(self.history.journeys.with_direct) >= 0

    def chances(self, draw: Draw | None) -> tuple[Floats, Floats]:
        periods, *lags = self._tallies
        return periods.under(draw) + self._as_customers.under(draw), np.sum(
            [lag.under(draw) for lag in lags], 0
        ).reshape(self.shape)

    def _chances_between(self, user: Ints, after: Ints, until: Ints) -> Floats:
        touches = self.touches
        so_far = np.append(0, np.cumsum(self._clicks(touches.kinds)[touches.kind]))
        low, high = arrays.positions_after(touches.user, touches.time, user, after, until)
        return (so_far[high] - so_far[low]).astype(float)

    def _clicks(self, kinds: list[str]) -> Flags:
        return np.array([not matches(kind, self._views) for kind in kinds], bool)

    def _visit(self, journeys: Journeys) -> Ints:
        """The step in which each conversion happened: its last click, or -1."""
        touches = journeys.touches
        clicks = np.flatnonzero(self._clicks(touches.kinds)[touches.kind[journeys.touch]])
        visit = np.full(len(journeys), -1)
        np.maximum.at(visit, journeys.owner[clicks], clicks)
        return visit

    @cached_property
    def _tallies(self) -> list[Tally]:
        history, touches = self.history, self.touches
        visits = self._clicks(touches.kinds)[touches.kind] & (touches.time >= history.start)
        period = self.period(touches.time[visits])
        tallies = [history.tally(period, self.baseline_terms, None, touches.user[visits])]
        for touch, age_bin in self._remembered(visits):
            cell = self._cell(touches.channel[touch], touches.repeats[touch], age_bin)
            tallies.append(history.tally(cell, int(np.prod(self.shape)), None, touches.user[touch]))
        return tallies

    def _remembered(self, visits: Flags) -> Iterator[tuple[Ints, Ints | int]]:
        """The visits, then the touches that are one step before a visit, two steps, and so on."""
        user, time = self.touches.user, self.touches.time
        yield np.flatnonzero(visits), 0
        for earlier, later in arrays.pairs(user, time, self.expiry, REMEMBERED_TOUCHES):
            visit = visits[later]
            yield earlier[visit], 1 + ages.age_bin(time[later[visit]] - time[earlier[visit]])
