"""The roll-up: a campaign's counts by segment, bucket and cut-off, cumulative from midnight."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints
from touchline.retention.fingerprints import find
from touchline.retention.state import EXPOSURE, CampaignDay, Members
from touchline.settings import DEFAULT_RATIOS, Retention
from touchline.storage import Place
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
    """Arrays of cohorts are [segment, bucket, slot]. Segment 0 is the whole campaign.

    Each is a sum over the campaign's shards, which are read one at a time.
    """

    def __init__(self, files: Sequence[Place], ratios: Mapping[str, Ratio]) -> None:
        """`files` hold `Members`, in the order of their keys."""
        self._first, self._others, self.ratios = Members.load(files[0]), files[1:], ratios
        self.state: CampaignDay = self._first
        day = self.state.day
        self.shape = len(day.segments), len(self.state.buckets), len(day.cutoffs)

    def shards(self) -> Iterator[Members]:
        return chain([self._first], map(Members.load, self._others))

    @cached_property
    def exposed(self) -> Floats:
        return self.counts[EXPOSED]

    @cached_property
    def entered(self) -> Ints:
        """How many members the campaign has by each slot."""
        return self.exposed[0].sum(axis=0).astype(int)

    @cached_property
    def retained(self) -> dict[int, Floats]:
        """By horizon, where the label is known."""
        return {horizon: self._count(horizon) for horizon in self._first.returned}

    @cached_property
    def counts(self) -> dict[str, Floats]:
        """Every observed metric."""
        if not (kinds := len(self.state.events)):
            return {EXPOSED: self._count()}

        def tallied(members: Members) -> Floats:
            kind = members.event + kinds * arrays.starts(members.actor, members.event)
            cell = kind * self.shape[2] + members.slot
            return self._tally(members, members.actor, cell, 2 * kinds)

        tally, counts = self._sum(tallied), dict[str, Floats]()
        for name, more, firsts in zip(self.state.events, tally[:kinds], tally[kinds:], strict=True):
            counts |= {f"{name}_users": firsts, f"{name}_events": firsts + more}
        return {EXPOSED: counts.pop(f"{EXPOSURE}_users"), **counts}

    @cached_property
    def gains(self) -> Floats:
        """[event, bucket, slot]: the sum of log(1 + a member's count so far)."""
        shape = len(self.state.events), *self.shape[1:]

        def gained(members: Members) -> Floats:
            place = members.event, members.bucket[members.actor], members.slot
            return arrays.totals(np.ravel_multi_index(place, shape), members.gain, prod(shape))

        return self._sum(gained).reshape(shape).cumsum(axis=2)

    def parts(self, ratio: Ratio) -> tuple[Floats, Floats]:
        above, below = (self.counts.get(name, np.zeros(self.shape)) for name in ratio)
        return above, below

    def located(self, places: Ints) -> Iterator[tuple[Members, Flags, Ints]]:
        """Each shard, which of the sorted `places` in the order of entry it holds, and where."""
        passed = np.append(0, self.entered[:-1])
        for members in self.shards():
            own = passed[members.entry] + arrays.place_in_run(arrays.starts(members.entry))
            passed += np.bincount(members.entry, minlength=len(passed))
            yield members, *find(places, own)

    def _sum(self, of: Callable[[Members], Floats]) -> Floats:
        return reduce(np.add, map(of, self.shards()))

    def _count(self, horizon: int | None = None) -> Floats:
        """Of all members, or of those who returned at a horizon."""

        def counted(members: Members) -> Floats:
            member = np.flatnonzero(members.returned[horizon] if horizon else members.entry >= 0)
            return self._tally(members, member, members.entry[member], 1)[0]

        return self._sum(counted)

    def _tally(self, members: Members, member: Ints, cell: Ints, kinds: int) -> Floats:
        """[kind, segment, bucket, slot], from rows that each have a member and a (kind, slot)."""
        segments, buckets, slots = self.shape
        cells, member = kinds * slots, member.astype(np.intp, copy=False)
        cell = (members.bucket * np.intp(cells))[member] + cell
        tally = np.zeros(segments * buckets * cells)
        for segment in members.segment.T:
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
