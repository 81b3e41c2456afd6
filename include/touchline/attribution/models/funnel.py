"""A hidden Markov model of the funnel: dormant, aware, considering, converted.

A touch may move a person on by one stage. Between touches people drift up and down by themselves,
and convert at a rate that depends on their stage.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy  # which loads `optimize` only when it is used
from scipy import special

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution.history import History
from touchline.attribution.journeys import Journeys
from touchline.attribution.models import ages
from touchline.attribution.models.base import Details, Fitted, trimmed
from touchline.attribution.models.stages import STAGES, Chain, Sequences
from touchline.attribution.resampling import GROUPS, Draw
from touchline.tables.results import STAGE_EFFECTS

LONGEST_WAIT_MICROS = 10**13  # about four months
PRIOR_SPREAD = 2.0  # of each parameter's log or log odds


@dataclass
class Funnel(Fitted):
    remembered_touches: int = 50  # of a longer sequence, the last so many
    sample_touches: int = 60_000  # of each outcome; more are thinned evenly, and weighted

    @property
    def needs_times(self) -> bool:
        return True

    def fit(self, history: History) -> Self:
        history = history.while_recorded()
        self.channels_ = history.touches.channels
        edges = ages.edges_days(LONGEST_WAIT_MICROS)
        self._days = (edges[:-1] + edges[1:]) / 2
        self._sequences, self._counts, user = self._episodes(history)
        self._groups = history.groups(user)
        self._prior = self._start()
        one = np.zeros(len(user), np.int64)

        def loss(point: Floats) -> tuple[float, Floats]:
            passes = Chain.at(point, self._days).passes(self._sequences)
            strain = (point - self._prior) / PRIOR_SPREAD
            gradient = strain / PRIOR_SPREAD - passes.scores(self._counts, one, 1)[0]
            return float(strain @ strain / 2 - self._counts @ passes.log_chance), gradient

        bounds = scipy.optimize.Bounds(self._prior - 12, self._prior + 8)
        options = {"maxiter": 150, "maxcor": 30, "ftol": 1e-7}
        self.point_ = scipy.optimize.minimize(
            loss, self._prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
        stages = Chain.at(self.point_, self._days).passes(self._sequences).before
        self.weights_ = self.advance_ @ np.average(stages, 0, self._counts[self._sequences.owner])
        return self

    @property
    def advance_(self) -> Floats:
        return Chain.at(self.point_, self._days).advance

    def resampled(self, draw: Draw) -> Self:
        twin = copy.copy(self)
        twin.point_ = self.point_ + (draw.weights - 1) @ self._influence
        return twin

    def lean(self) -> Self:
        return trimmed(self, "channels_", "point_", "_days", "remembered_touches")

    def credit(self, journeys: Journeys) -> Floats:
        channel, shares = self.codes(journeys), np.zeros(len(journeys.touch))
        step = np.flatnonzero(channel >= 0)
        step = step[self._remembered(journeys.owner[step])]
        if not len(step):
            return shares
        time, owner = journeys.touches.time[journeys.touch[step]], journeys.owner[step]
        ends = journeys.end[np.unique(owner)]
        sequences = _sequences(
            channel[step], time, arrays.starts(owner), ends, np.ones(len(ends), bool)
        )
        chain = Chain.at(self.point_, self._days)
        passes = chain.passes(sequences)
        caused = -np.expm1(np.minimum(chain.untouched(sequences) - passes.log_chance, 0))
        earned = arrays.shares(np.maximum(passes.made_difference(), 0), sequences.owner, len(ends))
        shares[step] = earned * caused[sequences.owner]
        return shares

    def details(self) -> Details:
        effects = pd.DataFrame(self.advance_, columns=STAGES).assign(channel=self.channels_)
        return {STAGE_EFFECTS: effects.melt("channel", var_name="stage", value_name="effect")}

    def _remembered(self, owner: Ints) -> Flags:
        from_end = arrays.place_in_run(arrays.starts(owner[::-1]))[::-1]
        return from_end < self.remembered_touches

    def _episodes(self, history: History) -> tuple[Sequences, Floats, Ints]:
        """Each person's touches from one conversion to the next, with a count and the person."""
        touches, ends = history.touches, history.next_conversion
        touch = np.flatnonzero(touches.time >= history.start)
        head = np.flatnonzero(arrays.starts(touches.user[touch], ends[touch]))
        tail = np.append(head[1:], len(touch))[: len(head)]
        head = np.maximum(head, tail - self.remembered_touches)
        converted, counts = ends[touch[head]] < history.end, np.zeros(len(head))
        for outcome in (converted, ~converted):
            episodes = np.flatnonzero(outcome)
            stride = max(-(-(tail - head)[episodes].sum() // self.sample_touches), 1)
            counts[episodes[::stride]] = stride
        chosen = np.flatnonzero(counts)
        step, owner = arrays.spread(head[chosen], tail[chosen])
        first, touch = touch[head[chosen]], touch[step]
        sequences = _sequences(
            touches.channel[touch],
            touches.time[touch],
            arrays.starts(owner),
            ends[first],
            converted[chosen],
        )
        user, weight = touches.user[first], history.source.events.weight
        return sequences, counts[chosen] * (1 if weight is None else weight[user]), user

    def _start(self) -> Floats:
        """A funnel in which later stages are rarer, briefer and likelier to convert."""
        sequences, counts = self._sequences, self._counts
        bought = float(counts @ (sequences.closed | sequences.drifted)) + 1
        daily = bought / float(counts[sequences.owner] @ self._days[sequences.gap] + 1)
        each = min(bought / float(counts[sequences.owner].sum() + 1), 0.3)
        rates = [daily, 10 * daily, 0.15, 0.5, daily / 4, min(4 * daily, 0.2), 0.5]
        advance = special.logit([each, min(4 * each, 0.5), 0.05])
        first = np.log([0.9, 0.1, min(each, 0.1)])
        return np.concatenate(
            [first, np.log(np.minimum(rates, 5)), np.tile(advance, len(self.channels_))]
        )

    @cached_property
    def _influence(self) -> Floats:
        """How far each group of users moves the fit, to first order."""
        assert self._groups is not None
        passes = Chain.at(self.point_, self._days).passes(self._sequences)
        scores = passes.scores(self._counts, self._groups, GROUPS)
        # Thinning adds to the scores' spread, but not to the information.
        unweighted = passes.scores(np.sqrt(self._counts), self._groups, GROUPS)
        unweighted -= unweighted.mean(axis=0)
        information = unweighted.T @ unweighted + np.eye(len(self.point_)) / PRIOR_SPREAD**2
        return np.linalg.solve(information, (scores - scores.mean(axis=0)).T).T


def _sequences(channel: Ints, time: Ints, first: Flags, ends: Ints, converted: Flags) -> Sequences:
    last, following = np.roll(first, -1), np.roll(time, -1)
    following[last] = ends
    wait = np.minimum(following - time, LONGEST_WAIT_MICROS)
    closed = converted & (wait[last] <= ages.SESSION_MICROS)
    owner = np.cumsum(first) - 1
    return Sequences(
        channel.astype(np.int64), ages.age_bin(wait), owner, closed, converted & ~closed
    )
