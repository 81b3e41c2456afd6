"""Markov chains of any order over channels, and their removal effects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd
from scipy import sparse

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.attribution.history import History
from touchline.attribution.models.absorption import removal_effects
from touchline.attribution.models.base import Details, Weighted, metrics
from touchline.attribution.paths import Paths
from touchline.attribution.resampling import Draw
from touchline.tables.results import MODEL_METRICS, TRANSITIONS

HIGHEST_CHOSEN_ORDER = 4
START, CONVERSION, NULL = "(start)", "(conversion)", "(null)"


@dataclass(frozen=True)
class Chain:
    """The paths' steps as states: each a run of up to `order` channels, and 0 the start."""

    paths: Paths
    order: int
    state: Ints

    @classmethod
    def of_each_order(cls, paths: Paths) -> Iterator[Chain]:
        """Until a higher order would change nothing."""
        chain = cls(paths, 1, paths.channel + 1)
        for order in range(2, np.bincount(paths.owner).max() + 2):
            yield chain
            codes, _ = pd.factorize(chain.previous * len(paths.channels) + paths.channel)
            chain = cls(paths, order, codes + 1)

    @cached_property
    def previous(self) -> Ints:
        return np.where(arrays.starts(self.paths.owner), 0, np.roll(self.state, 1))

    @cached_property
    def size(self) -> int:
        return int(self.state.max()) + 1

    @cached_property
    def final(self) -> Ints:
        """Each path's last state."""
        return self.state[np.roll(arrays.starts(self.paths.owner), -1)]

    @cached_property
    def example(self) -> Ints:
        """One step in each state but the start."""
        example = np.zeros(self.size, np.int64)
        example[self.state] = np.arange(len(self.state))
        return example[1:]

    @cached_property
    def _moves(self) -> tuple[Ints, Ints, Ints]:
        move, distinct = pd.factorize(self.previous * self.size + self.state)
        return move, *np.divmod(distinct, self.size)

    def counts(self, draw: Draw | None) -> tuple[sparse.csr_array, Floats, Floats]:
        """Journeys from state to state, from each state to conversion, and to null."""
        converted = self.paths.converted.under(draw)
        unconverted = self.paths.unconverted.under(draw)
        move, source, target = self._moves
        moved = arrays.totals(move, (converted + unconverted)[self.paths.owner], len(source))
        return (
            sparse.csr_array((moved, (source, target)), (self.size, self.size)),
            arrays.totals(self.final, converted, self.size),
            arrays.totals(self.final, unconverted, self.size),
        )

    def names(self) -> list[str]:
        owner, channel = self.paths.owner, np.array(self.paths.channels, object)[self.paths.channel]
        names = channel[self.example]
        for back in range(1, self.order):
            earlier = np.maximum(self.example - back, 0)
            inside = (self.example >= back) & (owner[earlier] == owner[self.example])
            names[inside] = channel[earlier[inside]] + " > " + names[inside]
        return [START, *names]


@dataclass
class Markov(Weighted):
    order: int | None = None  # by default, the one that best predicts held-out journeys

    def details(self) -> Details:
        moves, converted, unconverted = self.chain_.counts(None)
        table = sparse.hstack([moves, np.column_stack([converted, unconverted])]).tocoo()
        names = np.array([*self.chain_.names(), CONVERSION, NULL], object)
        transitions = pd.DataFrame(
            {
                "from_state": names[table.row],
                "to_state": names[table.col],
                "journeys": table.data,
                "probability": table.data / table.sum(axis=1)[table.row],
            }
        )
        order = metrics(order=self.order or self.chain_.order)
        return {TRANSITIONS: transitions[table.data > 0], MODEL_METRICS: order}

    def _prepare(self, history: History) -> None:
        chains = islice(Chain.of_each_order(self.paths_), self.order or HIGHEST_CHOSEN_ORDER)
        if not self.order:
            self.chain_ = _best_predictor(chains)
            return
        for chain in chains:
            self.chain_ = chain

    def _weigh(self, draw: Draw | None) -> Floats:
        moves, converted, unconverted = self.chain_.counts(draw)
        leaving = np.maximum(moves.sum(axis=1) + converted + unconverted, 1e-300)
        entered_by = np.append(-1, self.paths_.channel[self.chain_.example])
        chances = (moves / leaving[:, None]).tocsr()
        chances.eliminate_zeros()
        return removal_effects(chances, converted / leaving, entered_by, len(self.channels_))


def _best_predictor(chains: Iterator[Chain]) -> Chain:
    """Hold out each journey in turn, and raise the order while that clearly predicts it better."""
    best = next(chains)
    paths = best.paths
    # A path is two kinds of journey, which end in conversion and in null.
    counts = np.concatenate([paths.converted.total, paths.unconverted.total])
    kinds = np.flatnonzero(counts)
    path, weight = kinds % len(paths), counts[kinds]
    unit = np.minimum(weight, np.where(kinds < len(paths), 1, paths.unit))
    offsets = np.searchsorted(paths.owner, np.arange(len(paths) + 1))
    step, owner = arrays.spread(offsets[path], offsets[path + 1])
    outcomes = len(paths.channels) + 2
    outcome = np.append(paths.channel[step], outcomes - 1 - kinds // len(paths))
    owner = np.append(owner, np.arange(len(kinds)))

    def by_others(key: Ints) -> Floats:
        """How often each key comes up in every journey but this one."""
        code, distinct = pd.factorize(key)
        _, own, times = np.unique(
            owner * len(distinct) + code, return_inverse=True, return_counts=True
        )
        alone = times[own] * unit[owner]
        return np.bincount(code, weight[owner])[code] - alone

    def predicted(chain: Chain, fallback: Floats | float) -> Floats:
        """Each move's chance, drawn towards the next lower order's where its state is rare."""
        state = np.append(chain.previous[step], chain.final[path])
        return (by_others(state * outcomes + outcome) + outcomes * fallback) / (
            by_others(state) + outcomes
        )

    chance = predicted(best, 1 / outcomes)
    for chain in chains:
        sharper = predicted(chain, chance)
        gain = np.bincount(owner, np.log(sharper / chance))
        if weight @ gain <= np.sqrt(
            weight @ (np.maximum(unit, 1) * gain**2)
        ):  # within one standard error
            break
        best, chance = chain, sharper
    return best
