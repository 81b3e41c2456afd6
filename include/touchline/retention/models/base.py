"""What a model of retention is."""

from abc import abstractmethod
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np

from touchline.arrays import Floats, Ints
from touchline.calendar import Calendar
from touchline.retention.cohorts import Cohorts
from touchline.retention.spread import Forecast
from touchline.retention.state import HISTORY_DAYS
from touchline.saved import Saved

# The variance in log odds that is assumed of a model with no view of its own on it.
USUAL_DOUBT = 0.25**2


class Habitat(Saved):
    """What is usual in the product, against which one day and one user are measured."""

    calendar: Calendar
    log_began: date
    first_day: date  # that is learned from
    return_rate: float  # of active users, on the next day
    active_users: float  # on a day
    swing: float  # the deviation of their log from day to day, beyond days off and chance
    uses: float  # of an active user, on a day
    most_uses: int  # that count, so that a robot is just a keen user

    def recall(self, day: date) -> int:
        """How many days of history a day has."""
        return min(max((day - self.log_began).days, 0), HISTORY_DAYS)


@dataclass(frozen=True)
class Example:
    """A past campaign's day, with its labels."""

    cohorts: Cohorts
    horizon: int
    habitat: Habitat
    campaigns: int  # that day, among which a lesson's rows are shared out
    random: np.random.Generator

    @property
    def retained(self) -> Floats:
        return self.cohorts.retained[self.horizon]


class Forecaster(Saved):
    @staticmethod
    @abstractmethod
    def study(example: Example) -> Any:
        """The little that `fit` needs of an example, so that past days need not stay in memory."""

    @abstractmethod
    def fit(self, lessons: list[Any], days: list[date]) -> Self:
        """Learn from lessons in order of date, to forecast `days`."""

    @abstractmethod
    def predict(self, cohorts: Cohorts, slots: Ints) -> Forecast:
        """[segment, bucket, each of `slots`], from nothing later than each slot."""

    @abstractmethod
    def note(self, cohorts: Cohorts) -> str | None:
        """What it falls back on for this campaign, if anything."""
