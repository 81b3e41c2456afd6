"""Gathering the days before today into each A/B test's trial."""

from collections.abc import Callable, Iterable
from datetime import date

import numpy as np

from touchline.arrays import Flags, Floats
from touchline.labels import fold
from touchline.retention.cohorts import Cohorts
from touchline.retention.ensemble import Ensemble
from touchline.retention.trial import Trial
from touchline.saved import Saved


class Trials(Saved):
    """One campaign's."""

    by_horizon: dict[int, Trial]


class Pool:
    def __init__(
        self, day: date, horizons: Iterable[int], ensemble: Callable[[int], Ensemble | None]
    ) -> None:
        """A horizon's `ensemble` is asked for only after its last labelled day."""
        self._day, self._horizons, self._ensemble = day, sorted({*horizons}), ensemble
        self.trials: dict[str, Trials] = {}  # by folded name

    def take(self, cohorts: Cohorts) -> None:
        state = cohorts.state
        for horizon in self._horizons if state.campaign.tests_on(state.day.date) else ():
            if (outcome := self._outcome(cohorts, horizon)) is not None:
                own = self.trials.setdefault(fold(state.campaign.name), Trials(by_horizon={}))
                trial = own.by_horizon.get(horizon) or Trial.beginning(state)
                own.by_horizon[horizon] = trial.after(state, outcome)

    def _outcome(self, cohorts: Cohorts, horizon: int) -> Floats | Flags | None:
        """The labels, or the chances while those are still to come. None if they never came."""
        state = cohorts.state
        if horizon in state.returned or (self._day - state.day.date).days > horizon:
            return state.returned.get(horizon)
        if not (ensemble := self._ensemble(horizon)):
            return np.zeros(len(state.user))
        return ensemble.models.user.blind_chances(cohorts, cohorts.shape[2] - 1)
