"""All that a day's forecasts and verdicts need of the days before it, learned in one pass."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from touchline import clock
from touchline.arrays import Ints
from touchline.calendar import Calendar
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.ensemble import Course, Ensemble
from touchline.retention.fingerprints import NOBODY, find
from touchline.retention.models.base import Example, Habitat
from touchline.retention.pace import Pace
from touchline.retention.panel import Logs, Panel
from touchline.retention.pooling import Pool, Trials
from touchline.retention.spread import Backtest
from touchline.saved import Saved

BYSTANDERS_A_DAY = 5000
PACE_TEST_DAYS = 7
TESTED_CAMPAIGNS = 20  # of a day's, in the backtests
TESTED_HOURS = np.array([5, 11, 17, 23])


class Learned(Saved):
    pace: Pace
    ensembles: dict[int, Ensemble]  # by horizon, where any day had a label


Track = Callable[[Sequence[date], str], Iterable[date]]


def learn(
    logs: Logs, day: date, first_day: date, track: Track
) -> tuple[Learned, dict[str, Trials]]:
    """From `first_day` to the day before `day`, by the labels that are complete by then."""
    settings, last = logs.settings, day - clock.DAY
    panel, days = Panel(logs, first_day, last), clock.days_from(first_day, last)
    habitat, ratios = _habitat(panel, logs, first_day), Ratio.declared(settings.retention)
    pace, pace_tests = Pace(), dict[str, Backtest]()
    pupils = {h: _Pupil(h, day, days, panel, habitat) for h in settings.retention.horizons}
    pool = Pool(day, pupils, lambda horizon: pupils[horizon].ensemble)
    with threadpool_limits(1):  # the matrices are small
        for past in track(days, "Learning"):
            sample = _sample(panel, past)[0]
            audience = panel.audience(past, also=sample)
            campaigns = [Cohorts(state, ratios) for state in audience.sound_campaigns()]
            tested = _random(past).permutation(len(campaigns))[:TESTED_CAMPAIGNS]
            slots = audience.day.slots_at(TESTED_HOURS)
            if (day - past).days <= PACE_TEST_DAYS and pace.curves_:
                for n in tested:
                    pace.rehearse(campaigns[n], slots, pace_tests)
            for cohorts in campaigns:
                pace.observe(cohorts)
            bystanders = Cohorts(audience.bystanders(sample), ratios)
            for pupil in pupils.values():
                pupil.take(past, campaigns, bystanders, tested, slots)
            for cohorts in campaigns:
                pool.take(cohorts)
        ensembles = {h: pupil.ensemble for h, pupil in pupils.items() if pupil.ensemble}
    return Learned(pace=pace.calibrated(pace_tests), ensembles=ensembles), pool.trials


def pool_again(
    logs: Logs, day: date, first_day: date, track: Track, learned: Learned
) -> dict[str, Trials]:
    """The trials that `learn` gives, under models that are already there."""
    rules, last = logs.settings.retention, day - clock.DAY
    panel, pool = Panel(logs, first_day, last), Pool(day, rules.horizons, learned.ensembles.get)
    for past in track(clock.days_from(first_day, last), "Pooling tests"):
        for state in panel.audience(past).sound_campaigns():
            pool.take(Cohorts(state, Ratio.declared(rules)))
    return pool.trials


class _Pupil:
    """One horizon's learning."""

    def __init__(
        self, horizon: int, day: date, days: list[date], panel: Panel, habitat: Habitat
    ) -> None:
        self.horizon, self._day, self._habitat = horizon, day, habitat
        known = panel.active_users
        self._labelled = [d for d in days if d in known and d + horizon * clock.DAY in known]
        self._course = Course(horizon, self._labelled)

    @cached_property
    def ensemble(self) -> Ensemble | None:
        return self._course.finish(self._day)

    def take(
        self, past: date, campaigns: list[Cohorts], bystanders: Cohorts, tested: Ints, slots: Ints
    ) -> None:
        if past in self._labelled:
            for n in tested:
                self._course.examine(self._example(campaigns[n], 1), slots)
            for cohorts in campaigns:
                self._course.study(self._example(cohorts, len(campaigns)))
            if len(bystanders.state.user):
                self._course.study(self._example(bystanders, len(campaigns) + 1))

    def _example(self, cohorts: Cohorts, campaigns: int) -> Example:
        state = cohorts.state
        random = _random(state.day.date, zlib.crc32(state.campaign.name.encode()))
        returned = state.returned[self.horizon]
        return Example(cohorts, returned, self.horizon, self._habitat, campaigns, random)


def _random(day: date, *more: int) -> np.random.Generator:
    return np.random.default_rng([day.toordinal(), *more])


def _sample(panel: Panel, day: date) -> tuple[Ints, Ints]:
    """Some of the day's active users, with their uses. The lowest keys are as good as random."""
    keys, uses = panel.active(day) if day in panel.active_users else (NOBODY, np.arange(0))
    return keys[:BYSTANDERS_A_DAY], uses[:BYSTANDERS_A_DAY]


def _habitat(panel: Panel, logs: Logs, first_day: date) -> Habitat:
    known = [day for day in panel.active_users if day >= first_day]
    samples = {day: _sample(panel, day) for day in known}
    back = [
        find(samples[day][0], panel.active(day + clock.DAY)[0])[0]
        for day in known
        if day + clock.DAY in known
    ]
    counts = np.concatenate([[1], *(uses for _, uses in samples.values())])
    most = int(np.quantile(counts, 0.98))
    calendar = Calendar.of(logs.settings)
    return Habitat(
        calendar=calendar,
        swing=_swing({day: panel.active_users[day] for day in known}, calendar),
        log_began=min(panel.active_users, default=first_day),
        first_day=first_day,
        return_rate=min((sum(b.sum() for b in back) + 1) / (sum(map(len, back)) + 3), 0.95),
        active_users=sum(panel.active_users[day] for day in known) / max(len(known), 1) or 1,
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
