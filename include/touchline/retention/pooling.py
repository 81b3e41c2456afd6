"""Gathering the days before today into each A/B test's trial."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import numpy as np

from touchline.arrays import Floats
from touchline.engine import Engine
from touchline.labels import fold
from touchline.retention.archive import Archive, Filed, Sheet
from touchline.retention.cohorts import Cohorts
from touchline.retention.ensemble import Ensemble
from touchline.retention.fingerprints import KEYS
from touchline.retention.state import CampaignDay, Members
from touchline.retention.trial import Subjects, Trial
from touchline.storage import Place


@dataclass
class _Days:
    """A trial whose days are not yet merged."""

    trial: Trial
    earlier: list[Sheet] = field(default_factory=list)
    latest: list[Sheet] = field(default_factory=list)


class Pool:
    def __init__(self, day: date, horizons: Iterable[int], engine: Engine, scratch: Place) -> None:
        self._day, self._horizons, self._engine = day, sorted({*horizons}), engine
        self._scratch = Archive(scratch)
        self.tests: dict[str, dict[int, _Days]] = {}  # by folded name, and by horizon

    def take(
        self,
        past: date,
        campaigns: Iterable[list[Place]],
        ensemble: Callable[[int], Ensemble | None],
    ) -> None:
        """A horizon's `ensemble` is asked for only after its last labelled day."""
        awaited = {h: ensemble(h) for h in self._horizons if (self._day - past).days <= h}
        work = partial(_outcomes, self._scratch, awaited)
        for state, by_horizon in self._engine.each_small(work, campaigns):
            for horizon, sheets in by_horizon.items():
                test = self.tests.setdefault(fold(state.campaign.name), {})
                days = test.setdefault(horizon, _Days(Trial.beginning(state)))
                days.trial, days.earlier = days.trial.including(state), days.earlier + days.latest
                days.trial.last, days.latest = past, sheets

    def save(self, archive: Archive) -> None:
        pieces = Engine(self._engine.small_rows)  # within one worker's task
        work = partial(_merge, self._scratch, archive, pieces)
        archive.close(dict(self._engine.each_small(work, self.tests.values())))


def _outcomes(
    scratch: Archive, awaited: Mapping[int, Ensemble | None], files: list[Place]
) -> tuple[CampaignDay, dict[int, list[Sheet]]]:
    """The labels, or the chances while those are still to come. A label that never came is none."""
    cohorts, sheets = Cohorts(files, {}), dict[int, list[Sheet]]()
    state = CampaignDay(**{name: getattr(cohorts.state, name) for name in CampaignDay.model_fields})

    def chances(members: Members, ensemble: Ensemble | None) -> Floats:
        if not ensemble:
            return np.zeros(len(members.user))
        return ensemble.models.user.blind_chances(cohorts, members, cohorts.shape[2] - 1)

    for members in cohorts.shards() if state.campaign.tests_on(state.day.date) else ():
        outcomes = {h: chances(members, own) for h, own in awaited.items()} | members.returned
        for horizon, outcome in outcomes.items():
            sheets.setdefault(horizon, []).append(scratch.add(Subjects.of(members, outcome)))
    return state, sheets


def _merge(
    scratch: Archive, archive: Archive, pieces: Engine, test: Mapping[int, _Days]
) -> tuple[str, date]:
    """Files a test, a range of keys at a time. Returns its name and its last day."""
    filed = {horizon: Filed(trial=days.trial.model_copy()) for horizon, days in test.items()}
    for horizon, days in test.items():
        trial, rows = filed[horizon].trial, sum(s.rows for s in (*days.earlier, *days.latest))
        for keys in pieces.ranges(rows, KEYS):
            earlier, latest = ([*scratch.within(own, keys)] for own in (days.earlier, days.latest))
            if earlier or latest:
                subjects, row, _ = trial.merged([*earlier, *latest])
                known = row[: sum(len(own.user) for own in earlier)].max(initial=-1) + 1
                trial.newcomers += len(subjects.user) - int(known)
                trial.count_in(subjects)
                filed[horizon].sheets.append(archive.add(subjects))
        trial.newcomers = max(trial.newcomers, 1)
    last = max((own.trial for own in filed.values()), key=lambda trial: trial.last)
    archive.file(last.name, filed)
    return last.name, last.last
