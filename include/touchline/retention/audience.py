"""Some users' day, from which each campaign's members are cut."""

import uuid
from dataclasses import dataclass

import numpy as np

from touchline.arrays import Flags, Ints
from touchline.retention.campaigns import Campaign
from touchline.retention.roster import Roster
from touchline.retention.state import Day, Members
from touchline.storage import Place
from touchline.tables.campaigns import NO_BUCKET

BYSTANDERS = "(active users)"


@dataclass(frozen=True)
class Audience:
    day: Day
    key: Ints  # sorted; this and the rest have a row for each user
    segment: Ints
    history: Ints
    uses: Ints
    returned: dict[int, Flags]

    def bystanders(self, keys: Ints) -> Roster:
        """Active users, as if a campaign had met each at their first use."""
        entry = (self.uses[self.key.searchsorted(keys)] > 0).argmax(axis=1).astype(np.uint8)
        order, campaign = entry.argsort(kind="stable"), Campaign(name=BYSTANDERS, kind=BYSTANDERS)
        return Roster.without_events(campaign, [NO_BUCKET], keys[order], entry[order])

    def set_aside(self, roster: Roster, folder: Place, most: int) -> list[Place]:
        """The files of its members, with up to `most` in each."""
        files = []
        for part in roster.cut(most):
            files.append(folder / f"{uuid.uuid4().hex}.npz")
            self._members(part).save(files[-1])
        return files

    def _members(self, roster: Roster) -> Members:
        keys = roster.user
        order, user = keys.argsort(), np.empty(len(keys), int)
        user[order] = self.key.searchsorted(keys[order])  # far quicker in order
        return Members(
            **vars(roster),
            day=self.day,
            segment=self.segment.take(user, axis=0),
            history=self.history.take(user, axis=0),
            uses=self.uses.take(user, axis=0),
            returned={horizon: flags[user] for horizon, flags in self.returned.items()},
        )
