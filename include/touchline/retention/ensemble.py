"""One horizon's models, their blend `best`, and the rolling backtest that weighs them."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from touchline.arrays import Floats, Ints
from touchline.retention.cohorts import Cohorts
from touchline.retention.models import Models
from touchline.retention.models.base import Example
from touchline.retention.spread import Backtest, Forecast, Spread, beside, of_rate
from touchline.saved import Saved

BEST, ANCHOR = "best", "user"
NAMES = list(Models.model_fields)
Study = Callable[[Example], Any]
STUDIES: list[Study] = list(dict.fromkeys(model.study for _, model in Models()))
# The backtest covers the last labelled days in folds, each forecast by models fitted before it.
FOLDS, FOLD_DAYS, LEAST_DAYS = 2, 5, 2
PRIOR_DAYS = 8  # of backtest, by which `best` leans to the anchor


class Issue(NamedTuple):
    model: str
    predicted: Floats
    low: Floats
    high: Floats
    note: str | None


class Ensemble(Saved):
    models: Models
    days: list[date]  # that it learned from
    weights: dict[str, float] = {ANCHOR: 1}
    spreads: dict[str, Spread] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to a worker as plain data."""
        return Ensemble.model_validate, (self.model_dump(),)

    def forecasts(self, cohorts: Cohorts, slots: Ints) -> dict[str, Forecast]:
        return {name: model.predict(cohorts, slots) for name, model in self.models}

    def issue(self, cohorts: Cohorts, slots: Ints) -> Iterator[Issue]:
        forecasts = self.forecasts(cohorts, slots)
        forecasts[BEST] = _blended(forecasts, self.weights)
        for name, forecast in forecasts.items():
            note = getattr(self.models, ANCHOR if name == BEST else name).note(cohorts)
            yield Issue(name, forecast.mean, *self.spreads[name].interval(forecast, 1), note)


class Notes(NamedTuple):
    """All that a course takes from one campaign's day."""

    lessons: dict[Study, Any]
    examined: dict[str, Floats]  # each model's backtest cells

    @classmethod
    def of(cls, example: Example, examiner: Ensemble | None, slots: Ints) -> Self:
        cohorts, day = example.cohorts, example.cohorts.state.day.date.toordinal()
        users = cohorts.exposed[..., slots]
        actual = example.retained[..., slots] / np.maximum(users, 1)
        forecasts = examiner.forecasts(cohorts, slots) if examiner else {}
        return cls(
            {study: study(example) for study in STUDIES},
            {name: beside(own, actual, day, users > 0) for name, own in forecasts.items()},
        )


class Course:
    """Takes labelled days in order, and forecasts the last few before it learns from them."""

    def __init__(self, horizon: int, labelled: list[date]) -> None:
        self._horizon = horizon
        self._lessons: dict[Study, list[tuple[date, Any]]] = {study: [] for study in STUDIES}
        self._backtests = {name: Backtest() for name in NAMES}
        tested = labelled[LEAST_DAYS + horizon :][-FOLDS * FOLD_DAYS :]
        folds = [tested[:-FOLD_DAYS], tested[-FOLD_DAYS:]]
        self._folds = {day: fold for fold in folds for day in fold}
        self._examined: tuple[list[date], Ensemble | None] = [], None

    def examiner(self, day: date) -> Ensemble | None:
        """The models that are to forecast a past day, if it is in the backtest."""
        if (fold := self._folds.get(day)) and fold != self._examined[0]:
            self._examined = fold, self._fitted(fold)
        return self._examined[1] if fold else None

    def take(self, day: date, notes: Notes) -> None:
        for name, cells in notes.examined.items():
            self._backtests[name].cells.append(cells)
        for study, lesson in notes.lessons.items():
            self._lessons[study].append((day, lesson))

    def finish(self, day: date) -> Ensemble | None:
        """The models for a day. None if there was no label to learn from."""
        if ensemble := self._fitted([day]):
            past = {name: test.columns()[0] for name, test in self._backtests.items()}
            _, actual, days = self._backtests[ANCHOR].columns()
            ensemble.weights = _weights(past, actual, days)
            past[BEST] = _blended(past, ensemble.weights)
            ensemble.spreads = {name: Spread().fit(past[name], actual, days) for name in past}
        return ensemble

    def _fitted(self, days: list[date]) -> Ensemble | None:
        models = Models()
        for _, model in models:
            lessons = self._lessons[model.study]
            known = [pair for pair in lessons if (days[0] - pair[0]).days > self._horizon]
            if not known:
                return None
            model.fit([lesson for _, lesson in known], days)
        return Ensemble(models=models, days=sorted({day for day, _ in known}))


def _blended(forecasts: dict[str, Forecast], weights: dict[str, float]) -> Forecast:
    anchor = forecasts[ANCHOR]
    mean = np.sum([weight * forecasts[name].mean for name, weight in weights.items()], axis=0)
    return of_rate(mean, anchor.doubt, anchor.scale / anchor.noise)


def _weights(past: dict[str, Forecast], actual: Floats, day: Ints) -> dict[str, float]:
    """Least squares, summing to 1. Each day counts once, by how sure the anchor was."""
    anchor, day = past[ANCHOR], np.unique(day, return_inverse=True)[1]
    precision = 1 / (anchor.noise + anchor.doubt * anchor.scale**2)
    share = precision * anchor.scale**2
    share /= np.bincount(day, share)[day]
    errors = np.column_stack([past[name].mean - actual for name in NAMES])
    prior = np.sqrt(PRIOR_DAYS) * np.diag([float(name != ANCHOR) for name in NAMES])
    rows = np.vstack([errors * np.sqrt(share * precision)[:, None], prior, np.ones(len(NAMES))])
    weights = nnls(rows, np.append(np.zeros(len(rows) - 1), 1))[0]
    return dict(zip(NAMES, (weights / weights.sum()).tolist(), strict=True))
