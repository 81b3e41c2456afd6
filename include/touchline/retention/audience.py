"""Everyone's day, from which each campaign's is cut."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from touchline.arrays import Flags, Ints
from touchline.errors import InputError
from touchline.labels import fold
from touchline.retention.campaigns import Campaign
from touchline.retention.roster import Roster
from touchline.retention.state import CampaignDay, Day
from touchline.tables.campaigns import NO_BUCKET

BYSTANDERS = "(active users)"


@dataclass(frozen=True)
class Audience:
    day: Day
    rosters: dict[str, Roster | InputError]  # of each campaign that exposed somebody
    declared: Mapping[str, list[dict[str, Any]]]  # the rows of `campaigns`, by folded name
    key: Ints  # sorted; this and the rest have a row for each user
    segment: Ints
    history: Ints
    uses: Ints
    returned: dict[int, Flags]

    @classmethod
    def joined(cls, shards: list[Self]) -> Self:
        """Of shards in the order of their keys: just what one scan of everyone gives."""
        if len(shards) == 1:
            return shards[0]
        by_user: dict[str, Any] = {
            name: np.concatenate([getattr(shard, name) for shard in shards])
            for name in ("key", "segment", "history", "uses")
        }
        returned = {h: np.concatenate([s.returned[h] for s in shards]) for h in shards[0].returned}
        rosters = dict(shards[0].rosters)
        for name in rosters:  # a fault is of the campaign, and so of every shard
            if parts := [own for s in shards if isinstance(own := s.rosters.pop(name), Roster)]:
                rosters[name] = Roster.joined(parts)
        return replace(shards[0], rosters=rosters, returned=returned, **by_user)

    def campaign(self, name: str) -> CampaignDay:
        """Raises InputError if the campaign's own data makes no sense."""
        roster = self.rosters.get(name) or Roster.without_events(
            Campaign.declared(name, self.declared.get(fold(name), [])), []
        )
        if isinstance(roster, InputError):
            raise roster
        return self._with_users(roster)

    @property
    def events(self) -> set[str]:
        return {event for r in self.rosters.values() if isinstance(r, Roster) for event in r.events}

    def sound_campaigns(self) -> Iterator[CampaignDay]:
        """A bad campaign fails in its own runs, and teaches nothing."""
        return (self._with_users(r) for r in self.rosters.values() if isinstance(r, Roster))

    def bystanders(self, keys: Ints) -> CampaignDay:
        """Active users, as if a campaign had met each at their first use."""
        entry = (self.uses[self.key.searchsorted(keys)] > 0).argmax(axis=1).astype(np.uint8)
        order, campaign = entry.argsort(kind="stable"), Campaign(name=BYSTANDERS, kind=BYSTANDERS)
        return self._with_users(
            Roster.without_events(campaign, [NO_BUCKET], keys[order], entry[order])
        )

    def _with_users(self, roster: Roster) -> CampaignDay:
        keys = roster.user
        order, user = keys.argsort(), np.empty(len(keys), int)
        user[order] = self.key.searchsorted(keys[order])  # far quicker in order
        return CampaignDay(
            **vars(roster),
            day=self.day,
            segment=self.segment.take(user, axis=0),
            history=self.history.take(user, axis=0),
            uses=self.uses.take(user, axis=0),
            returned={horizon: flags[user] for horizon, flags in self.returned.items()},
        )
