"""What every attribution model offers."""

from abc import ABC, abstractmethod

from touchline.attribution.arrays import Floats
from touchline.attribution.journeys import Journeys


class Model(ABC):
    @abstractmethod
    def credit(self, journeys: Journeys) -> Floats:
        """Each step's share of its journey's conversion."""
