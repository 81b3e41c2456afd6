"""The six models that follow a rule and learn nothing."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from touchline import arrays
from touchline.arrays import Floats
from touchline.attribution.journeys import Journeys
from touchline.attribution.models.base import Model
from touchline.labels import fold
from touchline.settings import Custom


class Rule(Model):
    def credit(self, journeys: Journeys) -> Floats:
        return arrays.shares(self.weights(journeys), journeys.owner, len(journeys))

    @abstractmethod
    def weights(self, journeys: Journeys) -> Floats:
        """Each step's weight, against the others of its journey."""


class LastTouch(Rule):
    def weights(self, journeys: Journeys) -> Floats:
        return journeys.last.astype(float)


class FirstTouch(Rule):
    def weights(self, journeys: Journeys) -> Floats:
        return journeys.first.astype(float)


class Linear(Rule):
    def weights(self, journeys: Journeys) -> Floats:
        return np.ones(len(journeys.touch))


class Position(Rule):
    """40% to each end, and 20% between the rest."""

    def weights(self, journeys: Journeys) -> Floats:
        between = np.maximum(journeys.total() - 2, 1)[journeys.owner]
        return np.where(journeys.first | journeys.last, 0.4, 0.2 / between)


@dataclass
class TimeDecay(Rule):
    half_life_days: float = 7

    @property
    def needs_times(self) -> bool:
        return True

    def weights(self, journeys: Journeys) -> Floats:
        return _decayed(np.ones(len(journeys.touch)), journeys, self.half_life_days)


@dataclass
class CustomWeights(Rule):
    """The product of the advertiser's weights for channel, touch type, position and age."""

    rules: Custom

    @property
    def needs_times(self) -> bool:
        return self.rules.half_life_days is not None

    def weights(self, journeys: Journeys) -> Floats:
        touches, position = journeys.touches, self.rules.positions
        ends = [journeys.first, journeys.last]
        weights = (
            np.select(
                ends, [position.get("first", 1), position.get("last", 1)], position.get("middle", 1)
            )
            * _by_name(self.rules.channels, touches.channels)[journeys.channel]
            * _by_name(self.rules.touch_types, touches.kinds)[touches.kind[journeys.touch]]
        )
        half_life = self.rules.half_life_days
        return _decayed(weights, journeys, half_life) if half_life else weights


def _by_name(weights: dict[str, float], names: list[str]) -> Floats:
    folded = {fold(name): weight for name, weight in weights.items()}
    return np.array([folded.get(fold(name), 1) for name in names], float)


def _decayed(weights: Floats, journeys: Journeys, half_life_days: float) -> Floats:
    # Ages count from the newest touch that weighs anything, so that not all can round to zero.
    age = journeys.age_days
    newest = np.full(len(journeys), age.max(initial=0))
    np.minimum.at(newest, journeys.owner[weights > 0], age[weights > 0])
    return weights * np.exp2(np.minimum(newest[journeys.owner] - age, 0) / half_life_days)
