"""All that a day's forecasts and verdicts need of the days before it, learned in one pass."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from touchline import clock
from touchline.arrays import Floats, Ints
from touchline.calendar import Calendar
from touchline.retention.census import take_census
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.ensemble import Course, Ensemble, Notes
from touchline.retention.fingerprints import NOBODY, find, span
from touchline.retention.logs import Logs
from touchline.retention.models.base import Example, Habitat
from touchline.retention.pace import Curves, Pace
from touchline.retention.pooling import Pool
from touchline.retention.spread import Backtest
from touchline.retention.users import Users
from touchline.saved import Saved
from touchline.storage import Place

BYSTANDERS_A_DAY = 5000
PACE_TEST_DAYS = 7
TESTED_CAMPAIGNS = 20  # of a day's, in the backtests
TESTED_HOURS = np.array([5, 11, 17, 23])


class Learned(Saved):
    pace: Pace
    ensembles: dict[int, Ensemble]  # by horizon, where any day had a label


Track = Callable[[Sequence[date], str], Iterable[date]]


def learn(
    logs: Logs, day: date, first_day: date, track: Track, pool: Pool | None = None
) -> Learned:
    """From `first_day` to the day before `day`, by the labels that are complete by then.

    The `pool` takes those days as well, to save it a scan of its own.
    """
    rules, last = logs.settings.retention, day - clock.DAY
    users, days = Users(logs, first_day, last), clock.days_from(first_day, last)
    habitat, known = _habitat(users, first_day), users.active_users
    labelled = {h: [d for d in days if {d, d + h * clock.DAY} <= {*known}] for h in rules.horizons}
    courses = {horizon: Course(horizon, own) for horizon, own in labelled.items()}
    ensemble = cache(lambda horizon: courses[horizon].finish(day))
    pace, pace_tests = Pace(), defaultdict[str, Backtest](Backtest)
    with threadpool_limits(1):  # the matrices are small
        for past in track(days, "Learning"):
            with logs.engine.scratch() as folder:
                census = take_census(users, past, folder, bystanders=_sample(users, past)[0])
                campaigns = list(census.files.values())
                horizons = [h for h in courses if past in labelled[h]]
                lesson = _Lesson(
                    Ratio.declared(rules),
                    habitat,
                    len(campaigns),
                    {*_random(past).permutation(len(campaigns))[:TESTED_CAMPAIGNS].tolist()},
                    pace if (day - past).days <= PACE_TEST_DAYS and pace.curves_ else None,
                    {h: courses[h].examiner(past) if campaigns else None for h in horizons},
                )
                groups = enumerate(filter(None, [*campaigns, census.bystanders]))
                for curves, rehearsed, notes in list(logs.engine.each_small(lesson.study, groups)):
                    pace.observe(curves)
                    for name, cells in rehearsed.items():
                        pace_tests[name].cells.append(cells)
                    for horizon, noted in notes.items():
                        courses[horizon].take(past, noted)
                if pool:
                    pool.take(past, campaigns, ensemble)
        ensembles = {horizon: own for horizon in courses if (own := ensemble(horizon))}
    return Learned(pace=pace.calibrated(pace_tests), ensembles=ensembles)


def pool_again(
    logs: Logs, day: date, first_day: date, track: Track, pool: Pool, learned: Learned
) -> None:
    """Fill the pool as `learn` does, under models that are already there."""
    users = Users(logs, first_day, day - clock.DAY)
    for past in track(clock.days_from(first_day, day - clock.DAY), "Pooling tests"):
        with logs.engine.scratch() as folder:
            pool.take(past, take_census(users, past, folder).files.values(), learned.ensembles.get)


@dataclass(frozen=True)
class _Lesson:
    """What is to be drawn from each of a past day's campaigns. Its bystanders come last."""

    ratios: dict[str, Ratio]
    habitat: Habitat
    campaigns: int
    tested: set[int]
    pace: Pace | None  # if it is to be tested
    examiners: dict[int, Ensemble | None]  # for each horizon at which the day has labels

    def study(
        self, group: tuple[int, list[Place]]
    ) -> tuple[Curves, dict[str, Floats], dict[int, Notes]]:
        number, cohorts = group[0], Cohorts(group[1], self.ratios)
        state, tested, exposed = cohorts.state, number in self.tested, number < self.campaigns
        slots, notes = state.day.slots_at(TESTED_HOURS), {}
        for horizon, examiner in self.examiners.items():
            random = _random(state.day.date, zlib.crc32(state.campaign.name.encode()))
            example = Example(
                cohorts, horizon, self.habitat, max(self.campaigns, number + 1), random
            )
            notes[horizon] = Notes.of(example, examiner if tested else None, slots)
        rehearsed = self.pace.rehearse(cohorts, slots) if self.pace and tested else {}
        return Pace.study(cohorts) if exposed else {}, rehearsed, notes


def _random(day: date, *more: int) -> np.random.Generator:
    return np.random.default_rng([day.toordinal(), *more])


def _sample(users: Users, day: date) -> tuple[Ints, Ints]:
    """Some of the day's active users, with their uses. The lowest keys are as good as random."""
    known = day in users.active_users
    return users.active(day, most=BYSTANDERS_A_DAY) if known else (NOBODY, np.arange(0))


def _habitat(users: Users, first_day: date) -> Habitat:
    known = [day for day in users.active_users if day >= first_day]
    samples = {day: _sample(users, day) for day in known}
    back = [
        find(keys, users.active(day + clock.DAY, span(keys))[0])[0]
        for day, (keys, _) in samples.items()
        if day + clock.DAY in known
    ]
    counts = np.concatenate([[1], *(uses for _, uses in samples.values())])
    most = int(np.quantile(counts, 0.98))
    calendar = Calendar.of(users.logs.settings)
    return Habitat(
        calendar=calendar,
        swing=_swing({day: users.active_users[day] for day in known}, calendar),
        log_began=min(users.active_users, default=first_day),
        first_day=first_day,
        return_rate=min((sum(b.sum() for b in back) + 1) / (sum(map(len, back)) + 3), 0.95),
        active_users=sum(users.active_users[day] for day in known) / max(len(known), 1) or 1,
        uses=np.minimum(counts, most).mean(),
        most_uses=most,
    )


def _swing(active_users: dict[date, int], calendar: Calendar) -> float:
    users = np.maximum(list(active_users.values()), 1)
    off = np.array([calendar.is_off(day) for day in active_users], bool)
    groups = [np.log(users[kind]) for kind in (off, ~off) if kind.any()]
    if (spare := len(users) - len(groups)) < 1:
        return 0
    variance = sum(len(group) * group.var() for group in groups) / spare
    return float(np.sqrt(max(variance - np.mean(1 / users), 0)))
