"""The hazard's rates, and the smaller set of free parameters that they are made from."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from touchline.arrays import Flags, Floats
from touchline.attribution.models.incremental.exposure import Exposure, Time

# Gamma distributions of the delay: each one's shape, and its mean in days.
DELAYS = [(1, 1 / 24), (1, 1 / 4), (1, 1), (2, 2.5), (3, 6), (4, 12), (4, 24), (4, 48)]
VISIT, FLAT, FADING = 0, 1, np.s_[2:]
# The log likelihood that a weight must earn to stay: Akaike's 1, and more for the many pairs.
CURVE_TOLL, SYNERGY_TOLL = 1.0, 2.0


def curves_over_ages(exposure: Exposure) -> Floats:
    """The visit itself, the flat curve, and each delay's density, over the bins of age."""
    edges, reach = exposure.edges, exposure.history.rule.settings.attribution.reach_days
    shortest = 1 if isinstance(exposure, Time) and exposure.dated else 0
    # A curve that has not faded by the end of the lookback cannot be told from the flat one.
    delays = [(k, mean) for k, mean in DELAYS if shortest <= mean <= reach / 2] or [(1, reach / 3)]
    widths = np.diff(edges)
    densities = [np.diff(special.gammainc(k, edges * k / mean)) / widths for k, mean in delays]
    after_the_visit = np.vstack([np.zeros(len(widths)), np.ones(len(widths)) / reach, *densities])
    after_the_visit[after_the_visit < 1e-6] = 0
    return np.column_stack([np.arange(len(after_the_visit)) == VISIT, after_the_visit])


@dataclass(frozen=True)
class Rates:
    terms: Floats  # the baseline's, then those of synergy
    weights: Floats  # by channel and curve
    fatigue: Floats  # by channel: minus the log of what each repeat leaves


class Parameters:
    def __init__(self, exposure: Exposure, terms: int, own: Flags, common: Floats) -> None:
        """Channels with no `own` curve differ only in strength, and have the `common` mixture."""
        self._terms, self._channels, curves = terms, len(own), FLAT + 1 + len(common)
        # Each rate's place, when they are laid end to end.
        weight = terms + np.arange(len(own) * curves).reshape(-1, curves)
        fatigue = weight.max() + 1 + np.arange(len(own))
        identity = sparse.eye_array(fatigue[-1] + 1, format="csc")

        alone = [np.arange(terms), weight[:, VISIT], weight[own, FLAT:].ravel(), fatigue[own]]
        tied = [(rows, common / common.sum()) for rows in weight[~own, FADING]]
        tied += [(rows, np.ones(len(rows))) for rows in (weight[~own, FLAT], fatigue[~own])]
        columns = [identity[:, rows] @ sparse.csc_array(parts[:, None]) for rows, parts in tied]
        self.expand = sparse.hstack([identity[:, np.concatenate(alone)], *columns], "csr")

        def feeds(rates: object) -> Flags:
            return self.expand[np.ravel(np.asarray(rates))].sum(axis=0) > 0

        self.is_period, self.is_fatigue = feeds(np.arange(exposure.period_count)), feeds(fatigue)
        self.toll: Floats = np.where(feeds(weight[:, FLAT:]), CURVE_TOLL, 0)
        self.toll[exposure.baseline_terms : terms] = SYNERGY_TOLL

    def rates(self, point: Floats) -> Rates:
        terms, weights, fatigue = np.split(self.expand @ point, [self._terms, -self._channels])
        return Rates(terms, weights.reshape(self._channels, -1), fatigue)
