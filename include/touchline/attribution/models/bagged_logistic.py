"""Shao and Li's bagged logistic regression on 0/1 exposure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from touchline.arrays import Floats, Ints
from touchline.attribution.history import History
from touchline.attribution.models import newton
from touchline.attribution.models.base import Details, Weighted, metrics
from touchline.attribution.resampling import Draw
from touchline.tables.results import MODEL_METRICS


@dataclass
class BaggedLogistic(Weighted):
    seed: int = 0
    splits: int = 5
    bags: int = 30  # in each split
    test_share: float = 0.2
    row_share: float = 0.5
    channel_share: float = 0.5

    def details(self) -> Details:
        return {MODEL_METRICS: metrics(a_metric=self.a_metric_, v_metric=self.v_metric_)}

    def _prepare(self, history: History) -> None:
        sets, random = self.paths_.sets, np.random.default_rng(self.seed)
        converted, journeys = sets.counts(None)
        self._plain = _regress(sets.with_intercept, converted, journeys, None)
        # Rows are drawn from the counts of each set, which is the same as drawing journeys.
        counts = np.ceil([converted, journeys - converted]).astype(np.int64)
        fits, errors = [], []
        for _ in range(self.splits):
            test = random.binomial(counts, self.test_share)
            coefficients, log_odds = self._bag(counts - test, random)
            fits.append(coefficients)
            errors.append(np.where(log_odds > 0, test[1], test[0]).sum() / max(test.sum(), 1))
        self.coefficients_ = np.mean(fits, axis=0)
        self.a_metric_ = float(np.mean(errors))
        self.v_metric_ = float(np.std(fits, axis=0, ddof=1).mean())

    def _weigh(self, draw: Draw | None) -> Floats:
        if draw is None:
            return self.coefficients_
        # A draw moves the bagged coefficients about as far as it moves those of one plain fit.
        sets = self.paths_.sets
        moved = _regress(sets.with_intercept, *sets.counts(draw), self._plain) - self._plain
        return self.coefficients_ + moved[1:]

    def _bag(self, counts: Ints, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Each channel's mean coefficient, and each set's mean log odds."""
        channels = len(self.channels_)
        taken = int(np.ceil(self.channel_share * channels))
        sums, times, log_odds = np.zeros(channels), np.zeros(channels), np.zeros(counts.shape[1])
        queue: list[int] = []
        for _ in range(self.bags):
            # Channels take turns, so that none is missed by every bag.
            if len(queue) < taken:
                queue += [c for c in random.permutation(channels).tolist() if c not in queue]
            chosen, queue = np.array(queue[:taken]), queue[taken:]
            columns = np.append(0, 1 + chosen)
            features = self._by_column[:, columns].tocsr()
            hits, misses = random.binomial(counts, self.row_share)
            rows = np.flatnonzero(hits + misses)
            fit = _regress(features[rows], hits[rows], (hits + misses)[rows], self._plain[columns])
            sums[chosen] += fit[1:]
            times[chosen] += 1
            log_odds += features @ fit
        return sums / times, log_odds / self.bags

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.paths_.sets.with_intercept.tocsc()


def _regress(
    features: sparse.csr_array, converted: Floats, journeys: Floats, start: Floats | None
) -> Floats:
    """With a unit ridge, so that a channel that always converts has a finite coefficient."""
    ridge = np.append(1e-6, np.ones(features.shape[1] - 1))

    def value(fit: Floats) -> float:
        odds = features @ fit
        return float(converted @ odds - journeys @ np.logaddexp(0, odds) - ridge @ fit**2 / 2)

    def slopes(fit: Floats) -> newton.Slopes:
        chance = special.expit(features @ fit)
        information = newton.gram(features, journeys * chance * (1 - chance)) + np.diag(ridge)
        return (converted - journeys * chance) @ features - ridge * fit, information

    start = np.zeros(len(ridge)) if start is None else start
    return newton.maximise(value, slopes, start, non_negative=False, tolerance=1e-3)
