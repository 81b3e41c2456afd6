"""What every attribution model offers."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import pandas as pd

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.attribution.history import History
from touchline.attribution.journeys import Journeys
from touchline.attribution.resampling import Draw
from touchline.tables.schema import Table

Details = dict[Table, pd.DataFrame]


class Model(ABC):
    @property
    def needs_times(self) -> bool:
        return False

    @abstractmethod
    def credit(self, journeys: Journeys) -> Floats:
        """Each step's share of its journey's conversion. What is left goes to the baseline."""

    def resampled(self, draw: Draw) -> Self:
        """The model as it would be, had its users come with the draw's weights."""
        return self

    def lean(self) -> Self:
        """Only what `credit` needs, and none of the history: small enough to send to a shard."""
        return self


class Fitted(Model):
    """A model that learns from data, as in scikit-learn: learned attributes end in `_`."""

    channels_: list[str]
    weights_: Floats  # the model's own figure for each channel

    @abstractmethod
    def fit(self, history: History) -> Self: ...

    def details(self) -> Details:
        """Tables of what was learned."""
        return {}

    def evidence(self) -> list[str]:
        """What each channel's figure rests on."""
        return ["observation"] * len(self.channels_)

    def remarks(self) -> list[str]:
        """What the user must know to read the result."""
        return []

    def codes(self, journeys: Journeys) -> Ints:
        """Each step's place in `channels_`; -1 for a channel that the fit never saw."""
        known = {name: code for code, name in enumerate(self.channels_)}
        codes = [known.get(name, -1) for name in journeys.touches.channels]
        return np.array(codes, np.int64)[journeys.channel]


class Weighted(Fitted):
    """Learns one weight a channel from paths, and shares each conversion in proportion."""

    def fit(self, history: History) -> Self:
        self.paths_ = history.paths
        self.channels_ = self.paths_.channels
        self._prepare(history)
        self.weights_ = self._weigh(None)
        return self

    def resampled(self, draw: Draw) -> Self:
        twin = copy.copy(self)
        twin.weights_ = twin._weigh(draw)
        return twin

    def lean(self) -> Self:
        return trimmed(self, "channels_", "weights_")

    def credit(self, journeys: Journeys) -> Floats:
        # A channel counts once in a journey, and its touches there share alike.
        weights = np.append(np.maximum(self.weights_, 0), 0)[self.codes(journeys)]
        weights += (journeys.total(weights) == 0)[journeys.owner]
        return arrays.shares(weights / journeys.namesakes, journeys.owner, len(journeys))

    def remarks(self) -> list[str]:
        if self.paths_.unconverted.total.any():
            return []
        return ["Every journey converts, so the weights cannot show what makes one convert."]

    def _prepare(self, history: History) -> None:
        """Work that every draw shares."""

    @abstractmethod
    def _weigh(self, draw: Draw | None) -> Floats: ...


def trimmed[Whole](whole: Whole, *names: str, **replaced: object) -> Whole:
    """A copy that has just these attributes."""
    part = object.__new__(type(whole))
    vars(part).update({name: getattr(whole, name) for name in names}, **replaced)
    return part


def metrics(**figures: float) -> pd.DataFrame:
    return pd.DataFrame({"metric": list(figures), "figure": np.array([*figures.values()], float)})
