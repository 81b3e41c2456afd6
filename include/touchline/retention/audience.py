"""Everyone's day, from which each campaign's is cut."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from touchline import arrays
from touchline.arrays import Flags, Ints
from touchline.errors import InputError
from touchline.labels import fold
from touchline.retention.campaigns import Campaign
from touchline.retention.state import EXPOSURE, CampaignDay, Day
from touchline.tables.campaigns import NO_BUCKET

MOST_BUCKETS, MOST_EVENTS = 50, 100
BYSTANDERS = "(active users)"


@dataclass(frozen=True)
class Happenings:
    """A day's campaign events, coded."""

    user: Ints
    slot: Ints
    campaign: Ints
    campaigns: list[str]
    bucket: Ints
    buckets: list[str]
    event: Ints
    events: list[str]

    @cached_property
    def exposes(self) -> Flags:
        return self.event == (self.events.index(EXPOSURE) if EXPOSURE in self.events else -1)

    @cached_property
    def rows(self) -> dict[str, Ints]:
        """The rows of each campaign that exposed somebody."""
        order = self.campaign.argsort(kind="stable").astype(np.int32)
        bounds = self.campaign[order].searchsorted(np.arange(1, len(self.campaigns)))
        parts, exposing = np.split(order, bounds), np.bincount(self.campaign[self.exposes])
        return {self.campaigns[code]: parts[code] for code in np.flatnonzero(exposing)}


@dataclass(frozen=True)
class Audience:
    day: Day
    key: Ints  # this and the next four have a row for each user
    segment: Ints
    history: Ints
    uses: Ints
    returned: dict[int, Flags]
    happenings: Happenings
    declared: Mapping[str, list[dict[str, Any]]]

    @property
    def campaigns(self) -> list[str]:
        return list(self.happenings.rows)

    def campaign(self, name: str) -> CampaignDay:
        """Raises InputError if the campaign's own data makes no sense."""
        log, campaign = self.happenings, Campaign.declared(name, self.declared.get(fold(name), []))
        rows = log.rows.get(name, np.arange(0))
        exposures = rows[log.exposes[rows]]
        bucket, logged = _renumbered(log.bucket[exposures], log.buckets, MOST_BUCKETS, "buckets")
        shown: dict[str, str] = {}
        spelled = [shown.setdefault(fold(text), campaign.spelled(text)) for text in logged]
        buckets, merged = np.unique(np.array(spelled, object), return_inverse=True)
        event, events = _renumbered(log.event[rows], log.events, MOST_EVENTS, "kinds of event")
        if "exposed" in events:
            raise InputError("it has an event called 'exposed', which would hide exposed_users.")

        user, bucket, entry = _sorted(log.user[exposures], merged[bucket], log.slot[exposures])
        first = np.flatnonzero(arrays.starts(user, bucket))
        user, bucket, entry = user[first], bucket[first], entry[first]
        doer, event, slot = _sorted(log.user[rows], event, log.slot[rows])
        low, high = doer.searchsorted(user), doer.searchsorted(user, "right")

        by_entry = entry.argsort(kind="stable")
        user, bucket, entry = user[by_entry], bucket[by_entry], entry[by_entry]
        own, actor = arrays.spread(low[by_entry], high[by_entry])
        return self._members(campaign, list(buckets), user, bucket, entry).model_copy(
            update={
                "events": events,
                "actor": actor.astype(np.int32),
                "event": event[own],
                "slot": np.maximum(slot[own], entry[actor]),
            }
        )

    def sound_campaigns(self) -> Iterator[CampaignDay]:
        """A bad campaign fails in its own runs, and teaches nothing."""
        for name in self.campaigns:
            with suppress(InputError):
                yield self.campaign(name)

    def bystanders(self, users: Ints) -> CampaignDay:
        """Those who were active, as if a campaign had met each at their first use."""
        users = users[self.uses[users].any(axis=1)]
        entry = (self.uses[users] > 0).argmax(axis=1).astype(np.uint8)
        order, bucket = entry.argsort(kind="stable"), np.zeros(len(users), np.uint8)
        campaign = Campaign(name=BYSTANDERS, kind=BYSTANDERS)
        return self._members(campaign, [NO_BUCKET], users[order], bucket, entry[order])

    def _members(
        self, campaign: Campaign, buckets: list[str], user: Ints, bucket: Ints, entry: Ints
    ) -> CampaignDay:
        nothing = np.arange(0)
        return CampaignDay(
            campaign=campaign,
            day=self.day,
            buckets=buckets,
            user=self.key[user],
            bucket=bucket,
            entry=entry,
            segment=self.segment.take(user, axis=0),
            history=self.history.take(user, axis=0),
            uses=self.uses.take(user, axis=0),
            returned={horizon: flags[user] for horizon, flags in self.returned.items()},
            events=[],
            actor=nothing,
            event=nothing,
            slot=nothing,
        )


def _renumbered(codes: Ints, names: list[str], most: int, what: str) -> tuple[Ints, list[str]]:
    """Codes into just the names that are used."""
    used = np.bincount(codes, minlength=len(names)) > 0
    kept = [names[code] for code in np.flatnonzero(used)]
    if len(kept) > most:
        raise InputError(
            f"it has {len(kept):,} {what}, over the limit of {most}, such as "
            f"{', '.join(map(repr, kept[:3]))}. Is an id in that column?"
        )
    return (used.cumsum() - 1)[codes], kept


def _sorted(user: Ints, code: Ints, slot: Ints) -> tuple[Ints, Ints, Ints]:
    """By all three, of which the last two fit a byte each."""
    packed = user.astype(np.int64) << 16 | code << 8 | slot
    packed.sort()
    return packed >> 16, (packed >> 8).astype(np.uint8), packed.astype(np.uint8)
