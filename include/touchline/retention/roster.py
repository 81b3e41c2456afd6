"""Who was in each campaign on a day, and what they did there."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from touchline import arrays, limits
from touchline.arrays import Ints
from touchline.errors import InputError
from touchline.labels import fold
from touchline.retention.campaigns import Campaign
from touchline.retention.fingerprints import NOBODY, key_order
from touchline.retention.state import EXPOSURE

NOTHING = np.arange(0)


class Kind(NamedTuple):
    """What an event is, apart from who had it and when."""

    number: int
    bucket: str
    event: str


@dataclass(frozen=True)
class Roster:
    """The fields of `Members` that its events give."""

    campaign: Campaign
    buckets: list[str]
    events: list[str]
    user: Ints
    bucket: Ints
    entry: Ints
    actor: Ints
    event: Ints
    slot: Ints

    @classmethod
    def without_events(
        cls, campaign: Campaign, buckets: list[str], user: Ints = NOBODY, entry: Ints = NOTHING
    ) -> Roster:
        bucket = np.zeros(len(user), np.uint8)
        return cls(campaign, buckets, [], user, bucket, entry, NOTHING, NOTHING, NOTHING)

    def cut(self, most: int) -> Iterator[Roster]:
        """In the order of their keys, parts of about `most` members or fewer."""
        if len(self.user) <= most:
            yield self
            return
        part = np.unique(np.sort(self.user)[most::most]).searchsorted(self.user, "right")
        of_event = part[self.actor]
        for n in range(part.max() + 1):
            member, own = np.flatnonzero(part == n), np.flatnonzero(of_event == n)
            actor = member.searchsorted(self.actor[own]).astype(np.int32)
            of_members = {name: getattr(self, name)[member] for name in ("user", "bucket", "entry")}
            yield replace(
                self, **of_members, actor=actor, event=self.event[own], slot=self.slot[own]
            )


class Happenings:
    """A day's events, by campaign."""

    def __init__(self, rows: pa.Table, campaign_of: Ints, slot_of: Ints) -> None:
        """`rows` has key, proof, kind and quarter. The others are by kind, and by quarter hour."""
        nothing = [np.empty(0, column.type.to_pandas_dtype()) for column in rows.columns]
        self._slot_of, self._parts = slot_of, defaultdict[int, list[list[Ints]]](lambda: [nothing])

        def grouped(batch: pa.RecordBatch) -> tuple[Ints, list[Ints]]:
            campaign = campaign_of[batch["kind"].to_numpy()]
            order = campaign.argsort(kind="stable")
            return np.bincount(campaign), [column.to_numpy()[order] for column in batch.columns]

        for sizes, columns in arrays.at_once(*(partial(grouped, b) for b in rows.to_batches())):
            ends = sizes.cumsum()
            for code in np.flatnonzero(sizes).tolist():
                self._parts[code].append(
                    [c[ends[code] - sizes[code] : ends[code]] for c in columns]
                )

    def roster(self, code: int, campaign: Campaign, kinds: list[Kind]) -> Roster:
        """`kinds` are the campaign's own, with consecutive numbers."""
        limits.EVENTS.check_names(events := sorted({kind.event for kind in kinds}))
        if "exposed" in events:
            raise InputError("it has an event called 'exposed', which would hide exposed_users.")
        shown: dict[str, str] = {}
        for text in sorted(kind.bucket for kind in kinds if kind.event == EXPOSURE):
            shown.setdefault(fold(text), campaign.spelled(text))
        limits.BUCKETS.check_names(buckets := sorted(shown.values()))
        event_of = np.array([events.index(kind.event) for kind in kinds], np.int16)
        bucket_of = np.array(
            [buckets.index(shown[fold(k.bucket)]) if k.event == EXPOSURE else -1 for k in kinds],
            np.int16,
        )

        key, proof, kind, quarter = map(np.concatenate, zip(*self._parts[code], strict=True))
        order = key_order(key, proof)
        key, kind, slot = key[order], kind[order] - kinds[0].number, self._slot_of[quarter[order]]
        new = arrays.starts(key, proof[order])
        doer, firsts = new.cumsum() - 1, np.append(np.flatnonzero(new), len(new))

        exposures = np.flatnonzero(bucket_of[kind] >= 0)
        user, bucket, entry = _sorted(doer[exposures], bucket_of[kind[exposures]], slot[exposures])
        member = np.flatnonzero(arrays.starts(user, bucket))
        member = member[entry[member].argsort(kind="stable")]
        user, bucket, entry = user[member], bucket[member], entry[member]

        _, event, slot = _sorted(doer, event_of[kind], slot)
        own, actor = arrays.spread(firsts[user], firsts[user + 1])
        counted_from = np.maximum(slot[own], entry[actor])
        user, actor = key[firsts[user]], actor.astype(np.int32)
        return Roster(
            campaign, buckets, events, user, bucket, entry, actor, event[own], counted_from
        )


def _sorted(user: Ints, code: Ints, slot: Ints) -> tuple[Ints, Ints, Ints]:
    """By all three, of which the last two fit a byte each."""
    packed = user << 16 | (code << 8 | slot)
    packed.sort()
    return packed >> 16, (packed >> 8).astype(np.uint8), packed.astype(np.uint8)
