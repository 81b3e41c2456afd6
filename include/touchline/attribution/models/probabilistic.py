"""Shao and Li's probabilistic model."""

import numpy as np

from touchline.arrays import Floats
from touchline.attribution.models import newton
from touchline.attribution.models.base import Weighted
from touchline.attribution.resampling import Draw


class Probabilistic(Weighted):
    """V_i = P(y|i) + sum over j of (P(y|i,j) - P(y|i) - P(y|j)) / 2(n - 1)"""

    def _weigh(self, draw: Draw | None) -> Floats:
        sets = self.paths_.sets
        converted, journeys = (newton.gram(sets.holds, count) for count in sets.counts(draw))
        together = converted / np.where(journeys > 0, journeys, 1)
        alone = np.diag(together)
        interplay = np.where(journeys > 0, together - alone[:, None] - alone, 0)
        np.fill_diagonal(interplay, 0)
        return alone + interplay.sum(axis=1) / (2 * max(len(alone) - 1, 1))
