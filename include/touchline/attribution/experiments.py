"""Randomised holdouts and platforms' lift tests, as measurements that a model can be held to."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from touchline import arrays, clock, sql
from touchline.arrays import Floats, Ints
from touchline.attribution import people
from touchline.attribution.journeys import JourneyRule, Journeys
from touchline.attribution.log import Log, among
from touchline.attribution.people import EVERYONE, Sample
from touchline.attribution.resampling import Draw, Tally

log = logging.getLogger(__name__)

RUNNING_IN_MICROS = 7 * clock.MICROS_PER_DAY


@dataclass(frozen=True)
class Experiment:
    """The conversions that a test watched, and what it found."""

    channel: str
    journeys: Journeys
    group: Ints
    held_out: Ints  # each conversion's arm
    standard_error: float
    arms: Tally | None = None  # people treated and held out; None for a reported figure
    reported: float = 0

    def contrast(self, draw: Draw | None) -> Floats:
        """Weights that sum a figure over the treated, less what the held-out arm implies."""
        weights = draw.weights[self.group] if draw else np.ones(len(self.group))
        if not self.arms:
            return weights
        treated, held_out = self.arms.under(draw)
        return weights * np.where(self.held_out, -treated / held_out, 1)

    def lift(self, draw: Draw | None) -> float:
        if self.arms:
            return float(self.contrast(draw).sum())
        return self.reported + (draw.noise(self._figures) * self.standard_error if draw else 0)

    @property
    def _figures(self) -> int:
        return int(arrays.mix([self.reported], [self.standard_error])[0])

    def fingerprint(self) -> int:
        found = arrays.mix(
            np.array([f"{self.channel} {self.lift(None):.9g} {self.standard_error:.9g}"], object)
        )
        return int(found[0]) + int(self.journeys.touches.hashes(self.journeys.touch).sum())


def first_start(source: Log, start: int, end: int) -> int:
    """Of the tests that count at any time in [start, end]; `end` if there are none."""
    starts = (
        sql.row(
            source.db,
            f"SELECT epoch_us(min(start)) FROM {tests} WHERE {_counting(source, start, end)}",
        )[0]
        for tests in filter(None, (source.lift_tests, source.holdouts))
    )
    return int(min(filter(None, starts), default=end))


def _counting(source: Log, start: int, end: int) -> str:
    age = round(source.settings.attribution.test_days * clock.MICROS_PER_DAY)
    return f'epoch_us("end") > {start - age} AND epoch_us(start) < {end}'


class Experiments:
    """The tests that count at any time in [start, end], and the journeys of their converters."""

    def __init__(self, source: Log, start: int, end: int, sample: Sample = EVERYONE) -> None:
        self._log, self._reported, self._enrolled = source, pd.DataFrame(), pd.DataFrame()
        self._age = round(source.settings.attribution.test_days * clock.MICROS_PER_DAY)
        during = _counting(source, start, end)
        if source.lift_tests:
            self._reported = self._frame(
                f"""SELECT channel, epoch_us(start) AS start, epoch_us("end") AS stop,
                    incremental_conversions / {sample.scale} AS incremental_conversions,
                    standard_error / {sample.scale} AS standard_error,
                    lower(conversion_type) AS type
                FROM {source.lift_tests} WHERE {during} ORDER BY ALL"""
            )
        if source.holdouts:
            # People who enrolled on one day for one test are compared with each other.
            zone = source.settings.timezone
            self._members = f"""(
                SELECT person, channel, bool_or(held_out)::INT AS held_out, min(time) AS start,
                    max(epoch_us("end")) AS stop, {sql.local_day("start", zone)} AS first_day,
                    {sql.local_day('"end"', zone)} AS last_day
                FROM {among(source.enrolled, sample.buyers)} WHERE {during} GROUP BY ALL
                HAVING bool_or(held_out) = bool_and(held_out))"""
            self._enrolled = self._frame(
                f"""SELECT channel, first_day, last_day, held_out, {people.GROUP} AS "group",
                    count(*) AS people, min(start) AS start, max(stop) AS stop
                FROM {self._members} GROUP BY ALL ORDER BY ALL"""
            )
        tests = [frame for frame in (self._reported, self._enrolled) if len(frame)]
        if tests:
            first, last = min(t["start"].min() for t in tests), max(t["stop"].max() for t in tests)
            self._rule = JourneyRule(
                source.events(int(first), min(int(last), end), sample=sample), source.settings
            )
        if len(self._enrolled):
            assert self._rule.events.people
            buyers = self._rule.events.people.coded(self._members)
            self._buyers = self._frame(f"SELECT * EXCLUDE (person) FROM {buyers}")

    def known_at(self, end: int, conversion_type: str, only_type: bool) -> list[Experiment]:
        """Finished lift tests, and holdouts as far as they have run."""
        since = end - self._age
        if not len(self._reported) and not len(self._enrolled):
            return []
        conversions = self._rule.events.conversions
        of_type = np.array([name == conversion_type for name in conversions.types], bool)
        rows = np.flatnonzero(
            of_type[conversions.type] & ~conversions.refund & (conversions.time < end)
        )
        bought = pd.DataFrame(
            {"row": rows, "user": conversions.user[rows], "time": conversions.time[rows]}
        )
        return [
            *self._holdouts(bought, since, end),
            *self._lift_tests(bought, since, end, conversion_type, only_type),
        ]

    def _holdouts(self, bought: pd.DataFrame, since: int, end: int) -> Iterator[Experiment]:
        if not len(self._enrolled):
            return
        keys = ["channel", "first_day", "last_day"]
        watched = self._buyers.merge(bought).query("start <= time < stop").sort_values("row")
        by_test = dict(list(watched.groupby(keys)))
        for key, members in self._enrolled.groupby(keys):
            if members["stop"].max() <= since or members["start"].min() >= end:
                continue
            arms = Tally(
                members["held_out"].to_numpy(),
                2,
                members["people"].to_numpy(),
                members["group"].to_numpy(),
            )
            if not arms.total.all():
                log.warning(
                    "The holdout of %s from %s lists one arm only, and is not used.", *key[:2]
                )
                continue
            theirs = by_test.get(key, watched[:0])
            theirs = theirs[theirs["time"] >= self._comparable_from(members["stop"].max(), end)]
            # One variance serves both arms: a small arm with no conversions is not a precise one.
            each, size = theirs.groupby("user").size().to_numpy(), arms.total.sum()
            variance = max(float((each**2).sum() - each.sum() ** 2 / size), 1) / size
            error = arms.total[0] * np.sqrt(variance * (1 / arms.total).sum())
            yield from self._experiment(str(key[0]), theirs, error, arms)

    def _lift_tests(
        self, bought: pd.DataFrame, since: int, end: int, conversion_type: str, only_type: bool
    ) -> Iterator[Experiment]:
        for test in self._reported.to_dict("records"):
            start, stop, untyped = test["start"], test["stop"], pd.isna(test["type"])
            if stop <= since or start >= end or not (untyped or test["type"] == conversion_type):
                continue
            first = max(start, self._comparable_from(stop, end))
            covered = (stop - first) / (stop - start)
            obstacles = {
                "it ends after the data": stop > end,
                "it needs a conversion_type, as there are several": untyped and not only_type,
                "the log covers too little of it, or only with its first days": covered < 0.25,
            }
            if why := next((why for why, applies in obstacles.items() if applies), None):
                log.warning("A lift test of %s is not used: %s.", test["channel"], why)
                continue
            # The part that the log covers is taken pro rata, which is itself uncertain.
            found = covered * test["incremental_conversions"]
            error = np.hypot(covered * test["standard_error"], (1 - covered) * found / 4)
            theirs = bought[bought["time"].between(first, stop, "left")].assign(held_out=0)
            yield from self._experiment(test["channel"], theirs, error, None, found)

    def _comparable_from(self, stop: int, end: int) -> int:
        """A log's first conversions lack their earlier touches, so the model claims too little of
        them. A test that mostly covers those days would carry that over to all the others."""
        begins = self._log.begins
        early = stop - begins < (end - begins) / 2
        return begins + (RUNNING_IN_MICROS if early else -clock.MICROS_PER_DAY)

    def _experiment(
        self,
        logged: str,
        conversions: pd.DataFrame,
        error: float,
        arms: Tally | None,
        reported: float = 0,
    ) -> Iterator[Experiment]:
        if channel := self._log.channel_names.resolve(logged):
            journeys = self._rule.leading_to(conversions["row"].to_numpy())
            group = self._rule.events.groups[conversions["user"].to_numpy()]
            held_out = conversions["held_out"].to_numpy()
            yield Experiment(channel, journeys, group, held_out, error, arms, reported)

    def _frame(self, query: str) -> pd.DataFrame:
        return sql.arrow(self._log.db, query).to_pandas()
