"""The same cohort's retention, at the same hour of the same weekday last week."""

from datetime import date
from typing import Self

import numpy as np

from touchline.arrays import Floats, Ints
from touchline.labels import fold
from touchline.retention.audience import BYSTANDERS
from touchline.retention.cohorts import Cohorts, steadied
from touchline.retention.models.base import USUAL_DOUBT, Example, Forecaster
from touchline.retention.spread import Forecast, of_rate
from touchline.retention.state import Segment
from touchline.saved import Array, Saved


class Outcome(Saved):
    day: date
    campaign: str
    segments: list[Segment]
    buckets: list[str]
    counts: Array  # [retained or exposed, segment, bucket, hour - 1]

    def aligned(self, segments: list[Segment]) -> Floats:
        """The counts over another day's segments."""
        place = {segment: n for n, segment in enumerate(self.segments)}
        rows = np.array([place.get(segment, -1) for segment in segments])
        return self.counts[:, rows] * (rows >= 0)[:, None, None]


class LastWeek(Forecaster):
    outcomes_: dict[str, list[Outcome]] = {}  # by the day that they forecast

    @staticmethod
    def study(example: Example) -> Outcome:
        cohorts, state = example.cohorts, example.cohorts.state
        counts = np.stack([example.retained, cohorts.exposed]).astype(np.float32)
        return Outcome(
            day=state.day.date,
            campaign=fold(state.campaign.name),
            segments=state.day.segments,
            buckets=list(map(fold, state.buckets)),
            counts=counts[..., state.day.slots_at(np.arange(1, 25))],
        )

    def fit(self, lessons: list[Outcome], days: list[date]) -> Self:
        known = {lesson.day for lesson in lessons}
        for day in days:
            like = max([past for past in known if past.weekday() == day.weekday()] or known)
            outcomes = [lesson for lesson in lessons if lesson.day == like]
            self.outcomes_[str(day)] = [o for o in outcomes if o.campaign != BYSTANDERS] or outcomes
        return self

    def predict(self, cohorts: Cohorts, slots: Ints) -> Forecast:
        state = cohorts.state
        if own := self._own(cohorts):
            past = np.append(
                own.aligned(state.day.segments), np.zeros((2, cohorts.shape[0], 1, 24)), 2
            )
            columns = [[*own.buckets, name].index(name) for name in map(fold, state.buckets)]
        else:
            others = self.outcomes_[str(state.day.date)]
            past = np.sum([o.aligned(state.day.segments).sum(2, keepdims=True) for o in others], 0)
            columns = [0] * len(state.buckets)
        # A campaign that had not begun by this hour stands in with its whole day.
        hour = np.maximum(state.day.hours[slots], 1) - 1
        retained, exposed = past[..., np.where(past[1, 0].any(axis=0)[hour], hour, -1)]
        return of_rate(
            steadied(retained, exposed)[:, columns], USUAL_DOUBT, cohorts.exposed[..., slots]
        )

    def note(self, cohorts: Cohorts) -> str | None:
        day = cohorts.state.day.date
        like, own = self.outcomes_[str(day)][0].day, self._own(cohorts)
        if own and (day - like).days == 7:
            return None
        whose = "its" if own else "the overall"
        return f"no rate of its own from last week: used {whose} rate of {like}"

    def _own(self, cohorts: Cohorts) -> Outcome | None:
        outcomes, name = self.outcomes_[str(cohorts.state.day.date)], cohorts.state.campaign.name
        return next((outcome for outcome in outcomes if outcome.campaign == fold(name)), None)
