"""The roll-up: a campaign's counts by segment, bucket and cut-off, cumulative from midnight."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.retention.state import CampaignDay
from touchline.settings import DEFAULT_RATIOS, Retention
from touchline.tables.schema import column_name

EXPOSED = "exposed_users"
PRIOR_USERS = 30  # a cohort of this size counts as much as what it borrows


class Ratio(NamedTuple):
    above: str
    below: str

    @classmethod
    def declared(cls, rules: Retention) -> dict[str, Self]:
        formulas = (DEFAULT_RATIOS | rules.ratios).items()
        return {name: cls(*map(column_name, text.split("/"))) for name, text in formulas if text}

    @property
    def is_share(self) -> bool:
        return self.above.endswith("_users") and self.below == EXPOSED


def membership(segment: Ints, bucket: Ints, segments: int, buckets: int) -> sparse.csc_array:
    """Sums any column over cohorts: 1 where a row, (segment, bucket), holds a column, a member."""
    cohort = (segment * np.int32(buckets) + bucket[:, None]).ravel()
    firsts = np.arange(len(bucket) + 1, dtype=np.int32) * segment.shape[1]
    ones = np.ones(len(cohort))
    return sparse.csc_array((ones, cohort, firsts), (segments * buckets, len(bucket)))


class Cohorts:
    """Arrays of cohorts are [segment, bucket, slot]. Segment 0 is the whole campaign."""

    def __init__(self, state: CampaignDay, ratios: Mapping[str, Ratio]) -> None:
        self.state, self.ratios = state, ratios
        self.shape = len(state.day.segments), len(state.buckets), len(state.day.cutoffs)
        self._membership = membership(state.segment, state.bucket, *self.shape[:2])

    @cached_property
    def exposed(self) -> Floats:
        return self.count(np.ones(len(self.state.entry), bool))

    def count(self, chosen: NDArray[np.bool_]) -> Floats:
        """How many of the chosen members each cohort has."""
        return self._tally(np.flatnonzero(chosen), self.state.entry[chosen], 1)[0]

    @cached_property
    def counts(self) -> dict[str, Floats]:
        """Every observed metric."""
        state, kinds = self.state, len(self.state.events)
        cell = state.event * np.int32(self.shape[2]) + state.slot
        first = arrays.starts(state.actor, state.event)
        users = self._tally(state.actor[first], cell[first], kinds)
        events = self._tally(state.actor, cell, kinds)
        counts = {EXPOSED: self.exposed}
        for code, name in enumerate(state.events):
            counts |= {f"{name}_users": users[code], f"{name}_events": events[code]}
        return counts

    def parts(self, ratio: Ratio) -> tuple[Floats, Floats]:
        above, below = (self.counts.get(name, np.zeros(self.shape)) for name in ratio)
        return above, below

    def total(self, values: Floats) -> Floats:
        """Sums over [segment, bucket], of a value for each of the first members."""
        padded = np.zeros(len(self.state.entry))
        padded[: len(values)] = values
        return (self._membership @ padded).reshape(self.shape[:2])

    def _tally(self, member: Ints, cell: Ints, kinds: int) -> Floats:
        """[kind, segment, bucket, slot], from a cell (kind, slot) for each sorted member."""
        members, slots = len(self.state.entry), self.shape[2]
        firsts = np.append(0, np.bincount(member, minlength=members).cumsum()).astype(np.int32)
        cells = sparse.csr_array((np.ones(len(cell)), cell, firsts), (members, kinds * slots))
        tally = (self._by_row @ cells).toarray().reshape(*self.shape[:2], kinds, slots)
        return np.moveaxis(tally.cumsum(axis=-1), 2, 0)

    @cached_property
    def _by_row(self) -> sparse.csr_array:
        return self._membership.tocsr()


def steadied(above: Floats, below: Floats, prior: float = PRIOR_USERS) -> Floats:
    """Ratios in which a small cohort borrows from its tag value and its bucket.

    Those borrow in turn from the whole campaign.
    """

    def toward(above: Floats, below: Floats, usual: Any) -> Floats:
        return (above + prior * usual) / (below + prior)

    whole = above[0].sum(axis=0) / np.maximum(below[0].sum(axis=0), 1e-9)
    by_segment = toward(above.sum(axis=1), below.sum(axis=1), whole)[:, None]
    by_bucket = toward(above[0], below[0], whole)[None]
    ratios = toward(above, below, by_segment * by_bucket / np.maximum(whole, 1e-9))
    ratios[0] = by_bucket[0]
    return ratios
