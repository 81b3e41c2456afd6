"""One campaign's day, reduced to what every cohort, forecast and verdict follows from.

A slot is an hour of the day: slot 0 ends at the first cut-off. A member is a user in a bucket.
"""

from datetime import date
from functools import cached_property

import numpy as np

from touchline import arrays
from touchline.arrays import Floats
from touchline.retention.campaigns import Campaign
from touchline.saved import Array, Saved

HISTORY_DAYS = 28
EXPOSURE = "exposure"

Segment = tuple[str, str]  # a tag and one of its values


class Day(Saved):
    """What a day's campaigns share."""

    date: date
    cutoffs: Array  # each slot's end, in microseconds
    hours: Array  # and on the local clock, from 1 to 24
    segments: list[Segment]  # the first is everyone
    active_before: Array  # active users 1, 2... days earlier; NaN where the day is not known

    def slots_at(self, hours: Array) -> Array:
        """The last slot that ends by each hour of the local clock."""
        return (self.hours.searchsorted(hours, "right") - 1).clip(0)


class CampaignDay(Saved):
    campaign: Campaign
    day: Day
    buckets: list[str]
    events: list[str]


class Members(CampaignDay):
    """One shard of a campaign's day: the users whose keys lie in some range."""

    # For each member, in order of entry: so those at any cut-off come first.
    user: Array  # the key of their fingerprint
    bucket: Array
    entry: Array  # the slot of the first exposure
    segment: Array  # [member, tag], as they stood that day
    history: Array  # [member, days earlier - 1]: uses of the product
    uses: Array  # [member, slot]
    returned: dict[int, Array]  # by horizon, where the label is known

    # For each of the members' events, ordered by all three.
    actor: Array
    event: Array
    slot: Array  # from which it counts: its own, or the member's entry

    def members_by(self, slot: int) -> int:
        return int(self.entry.searchsorted(slot, "right"))

    @cached_property
    def gain(self) -> Floats:
        """What each event adds to log(1 + the member's count of its kind)."""
        return np.log1p(1 / (1.0 + arrays.place_in_run(arrays.starts(self.actor, self.event))))
