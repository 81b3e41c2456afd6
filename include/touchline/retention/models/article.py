"""The article's f2: a cohort's retention from its own metrics, by past campaigns of its kind."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from touchline.arrays import Floats, Ints
from touchline.retention.audience import BYSTANDERS
from touchline.retention.cohorts import EXPOSED, Cohorts, steadied
from touchline.retention.models.base import USUAL_DOUBT, Example, Forecaster
from touchline.retention.spread import Forecast, of_rate
from touchline.saved import Saved

CELLS_A_DAY, LEAST_CELLS, MOST_FEATURES = 400, 8, 40
LEAST_DAYS = 2  # for a kind to have a model of its own
ANY_KIND = "*"


@dataclass(frozen=True)
class Cells:
    """Some of a past day's cohorts, each at some hour."""

    day: date
    kind: str
    features: dict[str, Floats]
    retention: Floats


class Regressor(Saved):
    @abstractmethod
    def fit(self, features: Floats, rate: Floats) -> Self: ...

    @abstractmethod
    def predict(self, features: Floats) -> Floats: ...


class FromMetrics[AnyRegressor: Regressor](Forecaster):
    blank: AnyRegressor
    features_: list[str] = []
    by_kind_: dict[str, AnyRegressor] = {}

    @staticmethod
    def study(example: Example) -> Cells:
        cohorts, users = example.cohorts, example.cohorts.exposed.ravel()
        # A small cohort's rate is mostly noise, so it is drawn less often.
        weight = users / (users + 100)
        size = min(max(CELLS_A_DAY // example.campaigns, LEAST_CELLS), int(np.count_nonzero(users)))
        cell = example.random.choice(len(users), size, p=weight / weight.sum())
        features = _features(cohorts, np.arange(cohorts.shape[2]))
        return Cells(
            cohorts.state.day.date,
            cohorts.state.campaign.kind,
            {name: values.ravel()[cell] for name, values in features.items()},
            example.retained.ravel()[cell] / users[cell],
        )

    def fit(self, lessons: list[Cells], days: list[date]) -> Self:
        lessons = [cells for cells in lessons if cells.kind != BYSTANDERS] or lessons
        seen = Counter(name for cells in lessons for name in cells.features)
        self.features_ = [name for name, _ in seen.most_common(MOST_FEATURES)]
        kinds = sorted({cells.kind for cells in lessons} - {BYSTANDERS})
        self.by_kind_ = {ANY_KIND: self._fitted(lessons)}
        for kind in kinds:
            own = [cells for cells in lessons if cells.kind == kind]
            if len({cells.day for cells in own}) >= LEAST_DAYS:
                whole = len(own) == len(lessons)
                self.by_kind_[kind] = self.by_kind_[ANY_KIND] if whole else self._fitted(own)
        return self

    def predict(self, cohorts: Cohorts, slots: Ints) -> Forecast:
        users = cohorts.exposed[..., slots]
        model = self.by_kind_.get(cohorts.state.campaign.kind, self.by_kind_[ANY_KIND])
        mean, filled = np.zeros(users.shape), users > 0
        mean[filled] = model.predict(self._matrix(_features(cohorts, slots))[filled.ravel()])
        return of_rate(mean, USUAL_DOUBT, users)

    def note(self, cohorts: Cohorts) -> str | None:
        if cohorts.state.campaign.kind in self.by_kind_:
            return None
        return "too little history of its kind: learned from all there is"

    def _fitted(self, lessons: list[Cells]) -> AnyRegressor:
        features = np.vstack([self._matrix(cells.features) for cells in lessons])
        rates = np.concatenate([cells.retention for cells in lessons])
        return self.blank.model_copy().fit(features, rates)

    def _matrix(self, features: dict[str, Floats]) -> Floats:
        absent = np.zeros_like(features["hour"])
        return np.column_stack([features.get(name, absent).ravel() for name in self.features_])


def _features(cohorts: Cohorts, slots: Ints) -> dict[str, Floats]:
    """The hour, the cohort's size, each observed metric for a user, and the real-time ratios."""
    users = cohorts.exposed[..., slots]
    features = {"hour": users * 0 + cohorts.state.day.hours[slots], EXPOSED: np.log1p(users)}
    for name, counts in cohorts.counts.items():
        if name != EXPOSED:
            features[name] = steadied(counts[..., slots], users)
    for name, ratio in cohorts.ratios.items():
        if ratio.below != EXPOSED:  # the others are there already
            above, below = cohorts.parts(ratio)
            features[name] = steadied(above[..., slots], below[..., slots])
    return features
