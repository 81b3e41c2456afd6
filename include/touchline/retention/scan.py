"""One day's scan: from rows with text ids to each campaign's members, a shard at a time."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from touchline import arrays, clock, sql
from touchline.arrays import Ints
from touchline.errors import InputError
from touchline.retention.audience import Audience
from touchline.retention.fingerprints import KEY, KEYS, PROOF, find, within
from touchline.retention.kinds import Kinds
from touchline.retention.logs import Files
from touchline.retention.roster import Roster
from touchline.retention.state import HISTORY_DAYS, Day
from touchline.retention.tags import ACTIVITY_LEVEL, Naming, activity_level
from touchline.retention.users import MOST_USES, Users
from touchline.storage import Place

SLOT_BITS = 5
# How many rows of each kind take the memory of one event.
USES_AN_EVENT, HISTORY_AN_EVENT, EVENTS_A_MEMBER = 4, 8, 5


@dataclass
class Census:
    """Where a day's members lie, in the order of their keys."""

    events: set[str]
    files: dict[str, list[Place]] = field(default_factory=dict)  # by campaign
    faults: dict[str, str] = field(default_factory=dict)  # of those that have no files
    bystanders: list[Place] = field(default_factory=list)


class Queries(NamedTuple):
    """Each begins with `_key`, and has no id."""

    events: str
    uses: str
    tags: str


@dataclass(frozen=True)
class Scan:
    """What every shard of the day shares."""

    users: Users
    day: Day
    span: tuple[datetime, datetime]
    kinds: Kinds
    namings: dict[str, Naming]
    bystanders: Ints  # keys, of users to take whether exposed or not
    folder: Place

    def census(self) -> Census:
        logs, census = self.users.logs, Census(self.kinds.events)
        events, uses, tags = logs.volume(*self.span)
        history = int(np.nansum(self.day.active_before))
        rows = max(events, uses // USES_AN_EVENT, tags, history // HISTORY_AN_EVENT)
        shards = logs.engine.ranges(rows, KEYS)
        with logs.engine.scratch() as scratch:
            groups = enumerate(logs.file_groups(*self.span)) if len(shards) > 1 else ()
            sorted_out = list(logs.engine.each(partial(self._sort_out, scratch), groups))
            for own in logs.engine.each(partial(self._shard, sorted_out), shards):
                census.faults |= own.faults
                census.bystanders += own.bystanders
                for name, files in own.files.items():
                    census.files.setdefault(name, []).extend(files)
        return census

    def _queries(self, files: Files = None) -> Queries:
        logs, start = self.users.logs, clock.micros(self.span[0])
        quarter = f"((time - {start}) // {clock.MICROS_PER_HOUR // 4})::UTINYINT AS quarter"
        return Queries(
            f"""SELECT {KEY} AS _key, {PROOF} AS proof, kind, {quarter}
            FROM {logs.events(*self.span, files)} e JOIN {sql.register(logs.db, self.kinds.table)} k
                ON e.campaign = k.campaign AND e.event = k.event
                AND e.bucket IS NOT DISTINCT FROM k.bucket""",
            f"SELECT {KEY} AS _key, {quarter} FROM {logs.uses(*self.span, files)}",
            self.users.tag_rows(files),
        )

    def _sort_out(self, scratch: Place, group: tuple[int, Files]) -> list[Place]:
        """Some files' rows in order of key, so that a shard reads only its own."""
        number, files = group
        paths = [scratch / f"{name}-{number}.parquet" for name in Queries._fields]
        for query, path in zip(self._queries(files), paths, strict=True):
            sql.save(self.users.logs.db, f"FROM ({query}) ORDER BY _key", path)
        return paths

    def _shard(self, sorted_out: list[list[Place]], keys: range) -> Census:
        logs, census = self.users.logs, Census(self.kinds.events)
        own = [f"FROM {sql.parquet(f)} WHERE {within(keys)}" for f in zip(*sorted_out, strict=True)]
        queries = Queries(*own) if own else self._queries()
        rosters = self.kinds.rosters(sql.arrow(logs.db, queries.events), self._slot_of)
        census.faults = {n: str(own) for n, own in rosters.items() if isinstance(own, InputError)}
        sound = {name: own for name, own in rosters.items() if isinstance(own, Roster)}
        others = self.bystanders[(self.bystanders >= keys.start) & (self.bystanders < keys.stop)]
        everyone = np.concatenate([others, *(roster.user for roster in sound.values())])
        everyone.sort()
        audience = self._audience(everyone[arrays.starts(everyone)], keys, queries)

        most = max(logs.engine.small_rows // EVENTS_A_MEMBER, 1)
        set_aside = partial(audience.set_aside, folder=self.folder, most=most)
        files = arrays.at_once(*(partial(set_aside, roster) for roster in sound.values()))
        census.files = dict(zip(sound, files, strict=True))
        census.bystanders = set_aside(audience.bystanders(others)) if len(others) else []
        return census

    def _audience(self, key: Ints, shard: range, queries: Queries) -> Audience:
        day, users = self.day, self.users
        earlier = [day.date - n * clock.DAY for n in range(1, HISTORY_DAYS + 1)]
        history = np.zeros((len(key), HISTORY_DAYS), np.uint8)
        for age, uses in enumerate(users.uses_on(earlier, key, shard)):
            if uses is not None:
                history[:, age] = uses
        horizons = users.logs.settings.retention.horizons
        later = users.uses_on([day.date + h * clock.DAY for h in horizons], key, shard)

        tags = users.tags(queries.tags).on(day.date, key, self.namings)
        codes = [np.zeros(len(key), np.int16), *tags.values()]
        if users.logs.tracks_use and ACTIVITY_LEVEL not in tags:
            codes.append(activity_level(history, day.active_before))
        firsts = np.flatnonzero(arrays.starts(np.array([tag for tag, _ in day.segments])))
        firsts = firsts.astype(np.promote_types(np.min_scalar_type(-len(day.segments)), np.int16))
        return Audience(
            day=day,
            key=key,
            segment=np.stack(codes, axis=1) + firsts,
            history=history,
            uses=self._uses(queries.uses, key),
            returned={h: u > 0 for h, u in zip(horizons, later, strict=True) if u is not None},
        )

    def _uses(self, query: str, keys: Ints) -> Ints:
        """[user, slot]"""
        slots, heads = len(self.day.cutoffs), keys >> SLOT_BITS << SLOT_BITS

        def counted(batch: pa.RecordBatch) -> tuple[Ints, Ints]:
            # With the slot in a key's last bits, one sort groups the rows by both.
            marks = batch["_key"].to_numpy() >> SLOT_BITS << SLOT_BITS
            marks |= self._slot_of[batch["quarter"].to_numpy()]
            marks, counts = np.unique(marks, return_counts=True)
            found, user = find(marks >> SLOT_BITS << SLOT_BITS, heads)
            return user * slots + marks[found].astype(np.uint8) % 2**SLOT_BITS, counts[found]

        uses = np.zeros(len(keys) * slots, np.uint8)
        batches = sql.arrow(self.users.logs.db, query).to_batches()
        for cells, counts in arrays.at_once(*(partial(counted, batch) for batch in batches)):
            uses[cells] = np.minimum(uses[cells] + counts, MOST_USES)
        return uses.reshape(-1, slots)

    @cached_property
    def _slot_of(self) -> Ints:
        """Each quarter hour's."""
        ends = (self.day.cutoffs - clock.micros(self.span[0])) // (clock.MICROS_PER_HOUR // 4)
        return ends.searchsorted(np.arange(ends[-1]), "right").astype(np.uint8)
