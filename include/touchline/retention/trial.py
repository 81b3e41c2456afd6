"""An A/B test's days, pooled by user. A user's outcome is their mean over the days exposed."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints
from touchline.labels import fold
from touchline.retention.cohorts import membership
from touchline.retention.state import CampaignDay, Members, Segment
from touchline.saved import Array, Saved

NO_SEGMENT = ("", "")  # pads the rows of users who came when there were fewer tags
DAYS, OUTCOME, OUTCOME_NOISE, LABELLED, RETAINED = range(5)


class Subjects(Saved):
    """Some of a test's users, in order of first exposure."""

    buckets: list[str]
    segments: list[Segment]
    user: Array
    bucket: Array
    segment: Array  # at first exposure, so no treatment can move it
    crossed: Array  # also seen in another bucket
    sums: Array

    @classmethod
    def of(cls, members: Members, outcome: Floats | Flags | None = None) -> Self:
        """A row for each member, with the day's label or chance if there is one."""
        count = len(members.user)
        sums = np.zeros((count, 5)) if outcome is None else _day_sums(outcome)
        return cls(
            buckets=members.buckets,
            segments=members.day.segments,
            user=members.user,
            bucket=members.bucket,
            segment=members.segment,
            crossed=np.zeros(count, bool),
            sums=sums.astype(np.float32),
        )

    def take(self, rows: Ints) -> Self:
        names = ("user", "bucket", "segment", "crossed", "sums")
        return self.model_copy(update={n: getattr(self, n).take(rows, axis=0) for n in names})


class Merged(NamedTuple):
    subjects: Subjects  # with one row a user
    row: Ints  # where each of the rows that were given went
    strays: Flags  # whether it was in a second bucket, and so does not count


class Moments(NamedTuple):
    """By [segment, bucket]: users, the sum of their outcomes, and of the squares."""

    users: Floats
    total: Floats
    squares: Floats


class Trial(Saved):
    """What a test's whole days add up to."""

    name: str
    since: date
    last: date  # on which somebody was exposed
    newcomers: int = 0  # on that day
    crossovers: int = 0
    buckets: list[str] = []
    segments: list[Segment] = []
    pooled: Array = np.zeros((3, 0, 0))  # as in `Moments`, with chances for labels to come
    actual: Array = np.zeros((3, 0, 0))  # of labels alone

    @classmethod
    def beginning(cls, state: CampaignDay) -> Self:
        return cls(name=state.campaign.name, since=state.day.date, last=state.day.date)

    def including(self, state: CampaignDay) -> Self:
        """With room for a day's buckets and segments."""
        buckets = list({fold(name): name for name in (*self.buckets, *state.buckets)}.values())
        segments = list(dict.fromkeys([*self.segments, *state.day.segments, NO_SEGMENT]))
        more = (
            (0, 0),
            (0, len(segments) - len(self.segments)),
            (0, len(buckets) - len(self.buckets)),
        )
        moments = {"pooled": np.pad(self.pooled, more), "actual": np.pad(self.actual, more)}
        return self.model_copy(update={"buckets": buckets, "segments": segments, **moments})

    def merged(self, parts: Sequence[Subjects]) -> Merged:
        """Of parts in order of time."""
        row, user = pd.factorize(np.concatenate([part.user for part in parts]))
        first = np.flatnonzero(arrays.starts(np.maximum.accumulate(row)))
        folded, width = list(map(fold, self.buckets)), max(p.segment.shape[1] for p in parts)
        bucket = np.concatenate([_places(map(fold, p.buckets), folded)[p.bucket] for p in parts])
        segment = np.full((len(user), width), self.segments.index(NO_SEGMENT), np.int32)
        low = 0
        for part in parts:
            new = slice(*first.searchsorted([low, low + len(part.user)]))
            own = part.segment.take(first[new] - low, axis=0)
            segment[new, : own.shape[1]] = _places(part.segments, self.segments)[own]
            low += len(part.user)
        strays = bucket[first][row] != bucket
        crossed = strays | np.concatenate([part.crossed for part in parts])
        sums = np.concatenate([part.sums for part in parts])
        sums[strays] = 0
        subjects = Subjects(
            buckets=self.buckets,
            segments=self.segments,
            user=user,
            bucket=bucket[first].astype(np.int16),
            segment=segment,
            crossed=np.bincount(row[crossed], minlength=len(user)) > 0,
            sums=np.column_stack([arrays.totals(row, s, len(user)) for s in sums.T]).astype("f4"),
        )
        return Merged(subjects, row, strays)

    def count_in(self, subjects: Subjects) -> None:
        """Merged users whom it has not yet counted."""
        sums = subjects.sums.astype(float)
        labelled = np.column_stack([sums[:, LABELLED], sums[:, RETAINED], np.zeros(len(sums))])
        self.pooled = self.pooled + _summed(subjects, _powers(sums))
        self.actual = self.actual + _summed(subjects, _powers(labelled))
        self.crossovers += int(subjects.crossed.sum())


class Today:
    """What some of a day's members change in a trial."""

    def __init__(self, trial: Trial, known: Sequence[Subjects], members: Members) -> None:
        """`known` has the trial's rows for these members."""
        subjects, row, strays = trial.merged([*known, Subjects.of(members)])
        earlier = len(row) - len(members.user)
        self._row, self._strays, self._subjects = row[earlier:], strays[earlier:], subjects
        # The known subjects keep their rows, and newcomers follow them.
        newcomers = np.zeros(len(members.user), bool)
        self._crossed = np.concatenate([*(own.crossed for own in known), newcomers])

    def change(self, chances: Floats) -> Floats:
        """In the pooled moments, by the first members' chances."""
        own = np.flatnonzero(~self._strays[: len(chances)])
        subjects = self._subjects.take(self._row[own])
        before = subjects.sums.astype(float)
        return _summed(subjects, _powers(before + _day_sums(chances[own])) - _powers(before))

    def crossovers(self, members: int) -> int:
        """How many more users the first members put in a second bucket."""
        strays = np.unique(self._row[:members][self._strays[:members]])
        return int(np.count_nonzero(~self._crossed[strays]))


def _summed(subjects: Subjects, values: Floats) -> Floats:
    shape = len(subjects.segments), len(subjects.buckets)
    return (membership(subjects.segment, subjects.bucket, *shape) @ values).T.reshape(3, *shape)


def _day_sums(outcome: Floats | Flags) -> Floats:
    """A forecast stands in for an outcome, so it brings along the outcome's noise."""
    known, value = outcome.dtype == bool, outcome.astype(float)
    ones = np.ones(len(value))
    return np.column_stack([ones, value, value * (1 - value), ones * known, value * known])


def _powers(sums: Floats) -> Floats:
    days = np.maximum(sums[:, DAYS], 1)
    mean = sums[:, OUTCOME] / days
    return np.column_stack([sums[:, DAYS] > 0, mean, mean**2 + sums[:, OUTCOME_NOISE] / days**2])


def _places[Item](items: Iterable[Item], among: list[Item]) -> Ints:
    place = {item: n for n, item in enumerate(among)}
    return np.array([place[item] for item in items], np.int32)
