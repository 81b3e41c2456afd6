"""A day's kinds of event, numbered once so that every shard agrees."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from touchline import arrays, limits
from touchline.arrays import Ints
from touchline.errors import InputError
from touchline.labels import encode, fold
from touchline.retention.campaigns import Campaign
from touchline.retention.roster import Happenings, Kind, Roster
from touchline.retention.state import EXPOSURE
from touchline.tables.campaigns import NO_BUCKET
from touchline.tables.schema import column_name

Spellings = Mapping[tuple[str, ...], str]  # by folded campaign, and by that with a folded bucket


class Kinds:
    def __init__(
        self,
        logged: pa.Table,
        declared: list[dict[str, Any]],
        spelled: Spellings,
        idle: Iterable[str],
    ) -> None:
        """`logged` has each distinct campaign, bucket and event.

        A campaign has a roster if it exposed somebody, or is among the `idle`.
        """
        self._declared, self._spelled = defaultdict(list), spelled
        for row in declared:
            self._declared[fold(row["campaign"])].append(row)
        shown = {folded: rows[0]["campaign"] for folded, rows in self._declared.items()}

        def spelling(name: str) -> str:
            return spelled.get((fold(name),)) or shown.setdefault(fold(name), name)

        campaign_of, names = encode(logged["campaign"], spelling, limits.RUNNING_CAMPAIGNS)
        order = campaign_of.argsort(kind="stable")
        numbers, named = np.arange(len(order), dtype=np.int32), cache(column_name)
        self.table = logged.take(order).append_column("kind", [numbers])
        self._campaign_of, self._own = campaign_of[order], defaultdict(list)
        for code, row in zip(self._campaign_of.tolist(), self.table.to_pylist(), strict=True):
            self._own[code].append(
                Kind(row["kind"], row["bucket"] or NO_BUCKET, named(row["event"]))
            )
        exposing = [c for c, own in self._own.items() if any(k.event == EXPOSURE for k in own)]
        self._codes: dict[str, int | None] = dict.fromkeys(map(spelling, idle))
        self._codes |= {names[code]: code for code in exposing}
        self.events = {kind.event for code in exposing for kind in self._own[code]}

    def rosters(self, rows: pa.Table, slot_of: Ints) -> dict[str, Roster | InputError]:
        """From some users' events. A fault is of the campaign, and so of every shard."""
        happenings = Happenings(rows, self._campaign_of, slot_of)

        def roster(name: str, code: int | None) -> Roster | InputError:
            try:
                campaign = Campaign.declared(name, self._declared.get(fold(name), []))
                if code is None:
                    return Roster.without_events(campaign, [])
                found = happenings.roster(code, campaign, self._own[code])
            except InputError as error:
                return error
            buckets = [self._spelled.get((fold(name), fold(own)), own) for own in found.buckets]
            return replace(found, buckets=buckets)

        rosters = arrays.at_once(*(partial(roster, *each) for each in self._codes.items()))
        return dict(zip(self._codes, rosters, strict=True))
