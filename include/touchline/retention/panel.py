"""The one scan of the logs: from rows with text ids to each campaign's day in arrays."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from functools import cache, cached_property, partial
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from touchline import arrays, clock, limits, sql
from touchline.arrays import Ints
from touchline.engine import Engine
from touchline.errors import InputError
from touchline.labels import encode, fold
from touchline.retention.audience import Audience
from touchline.retention.campaigns import Campaign
from touchline.retention.fingerprints import KEY, NOBODY, PROOF, find
from touchline.retention.roster import Happenings, Kind, Roster
from touchline.retention.state import EXPOSURE, HISTORY_DAYS, Day
from touchline.retention.tags import Tags, activity_level
from touchline.settings import Settings
from touchline.tables.campaigns import NO_BUCKET, WHOLE
from touchline.tables.schema import column_name

MOST_USES = 255  # in an hour or a day; more count as this many
SLOT_BITS = 5
LOTS, LOT_SHIFT = 2**16, 48


class Logs(Protocol):
    """The sources as relations, with `person` after identities and `time` in microseconds."""

    db: sql.Connection
    settings: Settings
    engine: Engine
    tracks_use: bool

    def declared(self) -> list[dict[str, Any]]:
        """The rows of `campaigns`."""

    def tags(self) -> str:
        """person, user_id, date and the tags."""

    def events(self, start: datetime, end: datetime) -> str:
        """person, time, campaign, bucket and event."""

    def uses(self, start: datetime, end: datetime) -> str:
        """person and time."""

    def volume(self, start: datetime, end: datetime) -> int:
        """How many events and uses there are."""

    def active_users(self, days: Sequence[date]) -> dict[date, int]:
        """For each of the days whose use of the product is all in."""

    def active(self, day: date) -> str:
        """key and uses, in order of key."""


class Panel:
    def __init__(self, logs: Logs, first: date, last: date) -> None:
        """For the days from `first`. Nothing after `last` is read, not even as a label."""
        self._logs, self._zone, self._span = logs, logs.settings.timezone, (first, last)
        self.active_users = logs.active_users(
            clock.days_from(first - HISTORY_DAYS * clock.DAY, last)
        )
        self.active = cache(self._read_active)
        self._declared = defaultdict(list)
        for row in logs.declared():
            self._declared[fold(row["campaign"])].append(row)

    def __reduce__(self) -> tuple[Any, ...]:
        return Panel, (self._logs, *self._span)

    def audience(self, day: date, until: datetime | None = None, also: Ints = NOBODY) -> Audience:
        """Those exposed on the day before `until`, and the users with the keys in `also`."""
        logs, until = self._logs, until or clock.day_end(day, self._zone)
        span = clock.day_start(day, self._zone), until
        # Every shard must know them all, to give a bucket or an event the same number.
        kinds = f"SELECT DISTINCT campaign, bucket, event FROM {logs.events(*span)}"
        work = partial(self._shard, day, until, also, sql.arrow(logs.db, kinds))
        shards = logs.engine.ranges(logs.volume(*span), LOTS)
        return Audience.joined(list(logs.engine.each(work, shards)))

    def _shard(
        self, day: date, until: datetime, also: Ints, kinds: pa.Table, lots: range
    ) -> Audience:
        """Of the users whose keys begin with these numbers."""

        def own(rows: str) -> str:
            within = f"{KEY} >> {LOT_SHIFT} BETWEEN {lots.start} AND {lots.stop - 1}"
            return rows if len(lots) == LOTS else f"(FROM {rows} WHERE {within})"

        also = also[(also >> LOT_SHIFT >= lots.start) & (also >> LOT_SHIFT < lots.stop)]
        start, ends = clock.day_start(day, self._zone), clock.cutoffs(day, self._zone)
        quarters = [(cutoff - start) // clock.QUARTER_HOUR for cutoff in ends]
        slot_of = np.searchsorted(quarters, np.arange(quarters[-1]), "right").astype(np.uint8)
        quarter = f"((time - {clock.micros(start)}) // {clock.MICROS_PER_HOUR // 4})::UTINYINT"
        rosters = self._read_events(own(self._logs.events(start, until)), kinds, quarter, slot_of)
        keys = np.concatenate([also, *(r.user for r in rosters.values() if isinstance(r, Roster))])
        keys.sort()
        keys = keys[arrays.starts(keys)]

        earlier = [day - n * clock.DAY for n in range(1, HISTORY_DAYS + 1)]
        active_before = np.array([self.active_users.get(d, np.nan) for d in earlier], float)
        history = np.zeros((len(keys), HISTORY_DAYS), np.uint8)
        for age, uses in enumerate(self._uses_on(earlier, keys)):
            if uses is not None:
                history[:, age] = uses
        horizons = self._logs.settings.retention.horizons
        later = self._uses_on([day + horizon * clock.DAY for horizon in horizons], keys)

        tags = {WHOLE: (np.zeros(len(keys), np.int16), [WHOLE]), **self._tags.on(day, keys)}
        if self._logs.tracks_use:
            tags.setdefault("activity_level", activity_level(history, active_before))
        firsts = np.cumsum([0, *(len(values) for _, values in tags.values())])
        firsts = firsts.astype(np.promote_types(np.min_scalar_type(-firsts[-1]), np.int16))
        return Audience(
            day=Day(
                date=day,
                cutoffs=np.array(list(map(clock.micros, ends))),
                hours=np.array([*(t.astimezone(ZoneInfo(self._zone)).hour for t in ends[:-1]), 24]),
                segments=[(tag, value) for tag, (_, values) in tags.items() for value in values],
                active_before=active_before,
            ),
            rosters=rosters,
            declared=self._declared,
            key=keys,
            segment=np.stack([codes for codes, _ in tags.values()], axis=1) + firsts[:-1],
            history=history,
            uses=self._read_uses(own(self._logs.uses(start, until)), quarter, slot_of, keys),
            returned={h: u > 0 for h, u in zip(horizons, later, strict=True) if u is not None},
        )

    def _read_active(self, day: date) -> tuple[Ints, Ints]:
        query = f"SELECT key, least(uses, {MOST_USES})::UTINYINT FROM {self._logs.active(day)}"
        key, uses = sql.arrow(self._logs.db, query).columns
        return key.to_numpy(), uses.to_numpy()

    def _uses_on(self, days: list[date], keys: Ints) -> list[Ints | None]:
        """None for a day that is not known."""

        def looked_up(active: tuple[Ints, Ints] | None) -> Ints | None:
            if not active:
                return None
            uses, (found, user) = np.zeros(len(keys), np.uint8), find(active[0], keys)
            uses[user] = active[1][found]
            return uses

        known = [self.active(day) if day in self.active_users else None for day in days]
        return arrays.at_once(*(partial(looked_up, active) for active in known))

    @cached_property
    def _tags(self) -> Tags:
        names = sql.columns(self._logs.db, self._logs.tags()).keys() - {"person", "user_id", "date"}
        limits.TAGS.check_names(sorted(names))
        # Of one person's rows for a day, the logged-in id's stands.
        query = f"""
            SELECT * EXCLUDE (person, user_id, date), {KEY} AS _key,
                coalesce(date - DATE '{clock.EPOCH.date()}', 0) AS _since,
                (_since << 40)
                    + if(person = user_id, 1::BIGINT << 39, (hash(user_id) >> 25)::BIGINT) AS _rank
            FROM {self._logs.tags()} WHERE date IS NULL OR date <= '{self._span[1]}'"""
        return Tags(sql.arrow(self._logs.db, query), self._logs.settings.retention)

    def _read_uses(self, rows: str, quarter: str, slot_of: Ints, keys: Ints) -> Ints:
        """[user, slot]"""
        slots = int(slot_of[-1]) + 1
        query = f"SELECT {KEY} AS key, {quarter} AS quarter FROM {rows}"
        heads = keys >> SLOT_BITS << SLOT_BITS

        def counted(batch: pa.RecordBatch) -> tuple[Ints, Ints]:
            # With the slot in a key's last bits, one sort groups the rows by both.
            marks = batch["key"].to_numpy() >> SLOT_BITS << SLOT_BITS
            marks |= slot_of[batch["quarter"].to_numpy()]
            marks, counts = np.unique(marks, return_counts=True)
            found, user = find(marks >> SLOT_BITS << SLOT_BITS, heads)
            return user * slots + marks[found].astype(np.uint8) % 2**SLOT_BITS, counts[found]

        uses, batches = (
            np.zeros(len(keys) * slots, np.uint8),
            sql.arrow(self._logs.db, query).to_batches(),
        )
        for cells, counts in arrays.at_once(*(partial(counted, batch) for batch in batches)):
            uses[cells] = np.minimum(uses[cells] + counts, MOST_USES)
        return uses.reshape(-1, slots)

    def _read_events(
        self, rows: str, kinds: pa.Table, quarter: str, slot_of: Ints
    ) -> dict[str, Roster | InputError]:
        db, shown = self._logs.db, {f: own[0]["campaign"] for f, own in self._declared.items()}
        campaign_of, names = encode(
            kinds["campaign"],
            lambda name: shown.setdefault(fold(name), name),
            limits.RUNNING_CAMPAIGNS,
        )
        order = campaign_of.argsort(kind="stable")
        kinds = kinds.take(order).append_column("kind", [np.arange(len(order), dtype=np.int32)])
        own_kinds, named = defaultdict(list), cache(column_name)
        for code, row in zip(campaign_of[order].tolist(), kinds.to_pylist(), strict=True):
            own_kinds[code].append(
                Kind(row["kind"], row["bucket"] or NO_BUCKET, named(row["event"]))
            )

        query = f"""SELECT {KEY} AS key, {PROOF} AS proof, kind, {quarter} AS quarter
            FROM {rows} e JOIN {sql.register(db, kinds)} k ON e.campaign = k.campaign
                AND e.event = k.event AND e.bucket IS NOT DISTINCT FROM k.bucket"""
        happenings = Happenings(sql.arrow(db, query), campaign_of[order], slot_of)

        def roster(code: int) -> Roster | InputError:
            try:
                campaign = Campaign.declared(names[code], self._declared.get(fold(names[code]), []))
                return happenings.roster(code, campaign, own_kinds[code])
            except InputError as error:
                return error

        codes = [c for c, own in own_kinds.items() if any(kind.event == EXPOSURE for kind in own)]
        rosters = arrays.at_once(*(partial(roster, code) for code in codes))
        return {names[code]: roster for code, roster in zip(codes, rosters, strict=True)}
