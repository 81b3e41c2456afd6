"""The roll-up: a campaign's counts by segment, bucket and cut-off, cumulative from midnight."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints
from touchline.retention.state import EXPOSURE, CampaignDay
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

    @cached_property
    def exposed(self) -> Floats:
        return self.counts[EXPOSED]

    def count(self, chosen: Flags) -> Floats:
        """How many of the chosen members each cohort has."""
        return self._tally(np.flatnonzero(chosen), self.state.entry[chosen], 1)[0]

    @cached_property
    def counts(self) -> dict[str, Floats]:
        """Every observed metric."""
        state, kinds = self.state, len(self.state.events)
        kind = state.event + kinds * arrays.starts(state.actor, state.event)
        tally = self._tally(state.actor, kind * self.shape[2] + state.slot, 2 * kinds)
        counts: dict[str, Floats] = {}
        for name, repeats, firsts in zip(state.events, tally[:kinds], tally[kinds:], strict=True):
            counts |= {f"{name}_users": firsts, f"{name}_events": firsts + repeats}
        exposed = counts.pop(f"{EXPOSURE}_users") if counts else self.count(state.entry >= 0)
        return {EXPOSED: exposed, **counts}

    def parts(self, ratio: Ratio) -> tuple[Floats, Floats]:
        above, below = (self.counts.get(name, np.zeros(self.shape)) for name in ratio)
        return above, below

    def total(self, values: Floats) -> Floats:
        """Sums over [segment, bucket], of a value for each of the first members."""
        padded = np.zeros(len(self.state.entry))
        padded[: len(values)] = values
        return (self._membership @ padded).reshape(self.shape[:2])

    @cached_property
    def _membership(self) -> sparse.csc_array:
        return membership(self.state.segment, self.state.bucket, *self.shape[:2])

    def _tally(self, member: Ints, cell: Ints, kinds: int) -> Floats:
        """[kind, segment, bucket, slot], from rows that each have a member and a (kind, slot)."""
        (segments, buckets, slots), state = self.shape, self.state
        cells, member = kinds * slots, member.astype(np.intp, copy=False)
        cell = (state.bucket * np.intp(cells))[member] + cell
        tally = np.zeros(segments * buckets * cells)
        for segment in state.segment.T:
            found = np.bincount((segment * np.intp(buckets * cells)).take(member) + cell)
            tally[: len(found)] += found
        return np.moveaxis(tally.reshape(segments, buckets, kinds, slots).cumsum(axis=-1), 2, 0)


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
