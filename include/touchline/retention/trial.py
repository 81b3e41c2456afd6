"""An A/B test's days, pooled by user. A user's outcome is their mean over the days exposed."""

from dataclasses import dataclass
from datetime import date
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from touchline.arrays import Flags, Floats, Ints
from touchline.labels import fold
from touchline.retention.cohorts import membership
from touchline.retention.fingerprints import NOBODY
from touchline.retention.state import CampaignDay, Segment
from touchline.saved import Array, Saved

Item = TypeVar("Item")
NO_SEGMENT = ("", "")  # pads the rows of users who came when there were fewer tags
DAYS, OUTCOME, OUTCOME_NOISE, LABELLED, RETAINED = range(5)


class Trial(Saved):
    name: str
    since: date
    last: date  # on which somebody was exposed
    newcomers: int = 0  # on that day
    buckets: list[str] = []
    segments: list[Segment] = []

    # For each user, in order of first exposure.
    user: Array = NOBODY
    bucket: Array = np.empty(0, np.int16)
    segment: Array = np.empty((0, 0), np.int32)  # at first exposure, so no treatment can move it
    crossed: Array = np.empty(0, bool)  # also seen in another bucket
    sums: Array = np.empty((0, 5), np.float32)

    def joined(self, state: CampaignDay) -> "Joined":
        """With a day's new users, though none of its outcomes."""
        shown = {fold(name): name for name in (*self.buckets, *state.buckets)}
        bucket = _places(list(map(fold, state.buckets)), list(shown))[state.bucket]
        row, user = pd.factorize(np.concatenate([self.user, state.user]))
        row = row[len(self.user) :]
        rows, first = np.unique(row, return_index=True)
        new = first[rows >= len(self.user)]

        segments = list(dict.fromkeys([*self.segments, *state.day.segments, NO_SEGMENT]))
        width = max(self.segment.shape[1], state.segment.shape[1])
        segment = np.full((len(user), width), segments.index(NO_SEGMENT), np.int32)
        segment[: len(self.user), : self.segment.shape[1]] = self.segment
        today = _places(state.day.segments, segments)[state.segment[new]]
        segment[len(self.user) :, : today.shape[1]] = today
        trial = Trial(
            name=self.name,
            since=self.since,
            last=self.last,
            newcomers=self.newcomers,
            buckets=list(shown.values()),
            segments=segments,
            user=user,
            bucket=np.append(self.bucket, bucket[new]).astype(np.int16),
            segment=segment,
            crossed=np.append(self.crossed, np.zeros(len(new), bool)),
            sums=np.vstack([self.sums, np.zeros((len(new), 5), np.float32)]),
        )
        return Joined(trial, row, trial.bucket[row] != bucket)

    def after(self, state: CampaignDay, outcome: Floats | Flags) -> "Trial":
        """With a whole day: its labels, or else its members' chances."""
        joined = self.joined(state)
        trial, own = joined.trial, ~joined.strays
        trial.sums[joined.row[own]] += _day_sums(outcome[own])
        trial.crossed[joined.row[joined.strays]] = True
        trial.last, trial.newcomers = state.day.date, max(len(trial.user) - len(self.user), 1)
        return trial

    @classmethod
    def beginning(cls, state: CampaignDay) -> Self:
        return cls(name=state.campaign.name, since=state.day.date, last=state.day.date)


@dataclass(frozen=True)
class Moments:
    """By [segment, bucket]: users, the sum of their outcomes, and of the squares."""

    users: Floats
    total: Floats
    squares: Floats


class Joined:
    def __init__(self, trial: Trial, row: Ints, strays: Flags) -> None:
        """`row` is each member's place in the trial; `strays` are in a second bucket."""
        self.trial, self.row, self.strays = trial, row, strays
        self._shape = len(trial.segments), len(trial.buckets)

    def earlier(self) -> tuple[Floats, Moments]:
        """The earlier days' moments, as `with_chances` takes them, and those of actuals alone."""
        sums = self.trial.sums.astype(float)
        labelled = np.column_stack([sums[:, LABELLED], sums[:, RETAINED], np.zeros(len(sums))])
        return self._summed(slice(None), _powers(sums)), Moments(
            *self._summed(slice(None), _powers(labelled))
        )

    def with_chances(self, earlier: Floats, chances: Floats) -> Moments:
        """With the day's first members. Only their rows change, so only those are summed."""
        own = np.flatnonzero(~self.strays[: len(chances)])
        before = self.trial.sums.take(self.row[own], axis=0).astype(float)
        change = _powers(before + _day_sums(chances[own])) - _powers(before)
        return Moments(*(earlier + self._summed(self.row[own], change)))

    def crossovers(self, members: int) -> int:
        today = np.unique(self.row[:members][self.strays[:members]])
        return int(self.trial.crossed.sum() + np.count_nonzero(~self.trial.crossed[today]))

    def _summed(self, rows: Ints | slice, values: Floats) -> Floats:
        cohorts = membership(self.trial.segment[rows], self.trial.bucket[rows], *self._shape)
        return (cohorts @ values).T.reshape(3, *self._shape)


def _day_sums(outcome: Floats | Flags) -> Floats:
    """A forecast stands in for an outcome, so it brings along the outcome's noise."""
    known, value = outcome.dtype == bool, outcome.astype(float)
    ones = np.ones(len(value))
    return np.column_stack([ones, value, value * (1 - value), ones * known, value * known])


def _powers(sums: Floats) -> Floats:
    days = np.maximum(sums[:, DAYS], 1)
    mean = sums[:, OUTCOME] / days
    return np.column_stack([sums[:, DAYS] > 0, mean, mean**2 + sums[:, OUTCOME_NOISE] / days**2])


def _places(items: list[Item], among: list[Item]) -> Ints:
    place = {item: n for n, item in enumerate(among)}
    return np.array([place[item] for item in items], np.int32)
