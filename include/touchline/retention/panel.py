"""The one scan of the logs: from rows with text ids to each campaign's day in arrays."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import numpy as np

from touchline import clock, sql
from touchline.arrays import Ints
from touchline.labels import Labels, fold
from touchline.retention.audience import Audience, Happenings
from touchline.retention.state import EXPOSURE, HISTORY_DAYS, Day
from touchline.retention.tags import Tags, activity_level
from touchline.settings import Settings
from touchline.tables.campaigns import NO_BUCKET, WHOLE
from touchline.tables.schema import column_name

BATCH_ROWS = 1 << 19
MOST_USES = 255  # in an hour or a day; more count as this many


class Logs(Protocol):
    """The sources as relations, with `person` after identities and `time` in microseconds."""

    db: sql.Connection
    settings: Settings
    tracks_use: bool

    def declared(self) -> list[dict[str, Any]]:
        """The rows of `campaigns`."""

    def tags(self) -> str:
        """person, user_id, date and the tags."""

    def events(self, start: datetime, end: datetime, names: Collection[str] = ()) -> str:
        """person, time, campaign, bucket and event: every event, or those of some names."""

    def uses(self, start: datetime, end: datetime) -> str:
        """person and time."""

    def active_users(self, days: Sequence[date]) -> dict[date, int]:
        """For each of the days whose use of the product is all in."""

    def active(self, days: Sequence[date]) -> str:
        """person, date and uses."""


@dataclass(frozen=True)
class Span:
    first: date
    last: date
    until: datetime  # no later campaign event is read
    labelled_to: date  # no later day gives a label


class Panel:
    """The people exposed in a span, with their tags and their use of the product day by day."""

    def __init__(self, logs: Logs, span: Span, bystanders: int = 0) -> None:
        """About `bystanders` of each day's active users are taken in too, exposed or not."""
        self._logs, self._span, db = logs, span, logs.db
        self._zone, self._origin = logs.settings.timezone, span.first - HISTORY_DAYS * clock.DAY
        days = clock.days_from(self._origin, max(span.last, span.labelled_to))
        self.active_users = logs.active_users(days)
        self._one_in = max(self.active_users.values(), default=0) // max(bystanders, 1) + 1

        exposures = logs.events(clock.day_start(span.first, self._zone), span.until, [EXPOSURE])
        persons = f"SELECT person FROM {exposures}"
        if bystanders:
            active = logs.active([day for day in self.active_users if day >= span.first])
            persons += f" UNION ALL SELECT person FROM {active} WHERE {self._is_bystander}"
        # Ordered by hash, so that two users' order never depends on who else is there.
        self._people = sql.table(
            db,
            f"""SELECT person, hash(person) AS key,
                (row_number() OVER (ORDER BY key) - 1)::INTEGER AS user
            FROM (SELECT DISTINCT person FROM ({persons}))""",
        )
        self._keys = np.sort(sql.arrow(db, f"SELECT key FROM {self._people}")["key"].to_numpy())
        self._tags = self._read_tags()
        self._presence = np.zeros((len(days), len(self._keys)), np.uint8)
        for user, day, uses in self._batches(
            f"""SELECT user, (date - DATE '{self._origin}')::SMALLINT,
                least(uses, {MOST_USES})::UTINYINT
            FROM {logs.active(list(self.active_users))} JOIN {self._people} USING (person)"""
        ):
            self._presence[day.to_numpy(), user.to_numpy()] = uses.to_numpy()
        self._declared = defaultdict(list)
        for row in logs.declared():
            self._declared[fold(row["campaign"])].append(row)

    @property
    def _is_bystander(self) -> str:
        return f"hash(person) % {self._one_in} = 0"

    def bystanders(self) -> Ints:
        return np.flatnonzero(self._keys % np.uint64(self._one_in) == 0)

    def uses_on(self, day: date) -> Ints:
        return self._presence[(day - self._origin).days]

    def audience(self, day: date) -> Audience:
        start, ends = clock.day_start(day, self._zone), clock.cutoffs(day, self._zone)
        end = min(ends[-1], self._span.until)
        quarters = [(cutoff - start) // clock.QUARTER_HOUR for cutoff in ends]
        slot_of = np.searchsorted(quarters, np.arange(quarters[-1]), "right").astype(np.uint8)
        quarter = f"((time - {clock.micros(start)}) // {clock.MICROS_PER_HOUR // 4})::UTINYINT"
        uses = self._read_uses(self._logs.uses(start, end), quarter, slot_of)

        now = (day - self._origin).days
        history = self._presence[now - HISTORY_DAYS : now][::-1]
        earlier = (day - n * clock.DAY for n in range(1, HISTORY_DAYS + 1))
        active_before = np.array([self.active_users.get(d, np.nan) for d in earlier], float)
        tags = {WHOLE: (np.zeros(len(self._keys), np.int16), [WHOLE]), **dict(self._tags.on(day))}
        if self._logs.tracks_use:
            tags.setdefault("activity_level", activity_level(history, active_before))
        firsts = np.cumsum([0, *(len(values) for _, values in tags.values())], dtype=np.int32)
        return Audience(
            day=Day(
                date=day,
                cutoffs=np.array(list(map(clock.micros, ends))),
                hours=np.array([*(t.astimezone(ZoneInfo(self._zone)).hour for t in ends[:-1]), 24]),
                segments=[(tag, value) for tag, (_, values) in tags.items() for value in values],
                active_before=active_before,
            ),
            key=self._keys,
            segment=np.column_stack([c + firsts[n] for n, (c, _) in enumerate(tags.values())]),
            history=np.ascontiguousarray(history.T),
            uses=uses,
            returned={
                horizon: self.uses_on(later) > 0
                for horizon in self._logs.settings.retention.horizons
                if (later := day + horizon * clock.DAY) in self.active_users
                and later <= self._span.labelled_to
            },
            happenings=self._read_events(self._logs.events(start, end), quarter, slot_of),
            declared=self._declared,
        )

    def _batches(self, query: str) -> Iterator[list[Any]]:
        for batch in self._logs.db.sql(query).to_arrow_reader(BATCH_ROWS):
            yield batch.columns

    def _read_tags(self) -> Tags:
        # Of one person's rows for a day, the logged-in id's stands.
        query = f"""
            SELECT t.* EXCLUDE (person, user_id, date), coalesce(p.user, -1) AS _user,
                coalesce(t.date - DATE '{clock.EPOCH.date()}', 0) AS _since,
                (_since << 40) + ((t.person = t.user_id)::BIGINT << 39)
                    + (hash(t.user_id) >> 25)::BIGINT AS _rank
            FROM {self._logs.tags()} t LEFT JOIN {self._people} p ON p.person = t.person
            WHERE t.date IS NULL OR t.date <= '{self._span.last}'"""
        return Tags(sql.arrow(self._logs.db, query), len(self._keys), self._logs.settings.retention)

    def _read_uses(self, rows: str, quarter: str, slot_of: Ints) -> Ints:
        """[user, slot]"""
        slots = int(slot_of[-1]) + 1
        uses = np.zeros(len(self._keys) * slots, np.uint32)
        for user, quarters in self._batches(
            f"SELECT user::BIGINT, {quarter} FROM {rows} JOIN {self._people} USING (person)"
        ):
            np.add.at(uses, user.to_numpy() * slots + slot_of[quarters.to_numpy()], np.uint32(1))
        return np.minimum(uses, MOST_USES, out=uses).astype(np.uint8).reshape(-1, slots)

    def _read_events(self, rows: str, quarter: str, slot_of: Ints) -> Happenings:
        users, slots = [np.empty(0, np.int32)], [slot_of[:0]]
        campaigns, buckets, events = names = Labels(), Labels(), Labels()
        for user, quarters, *texts in self._batches(
            f"""SELECT user, {quarter}, campaign, bucket, event
            FROM {rows} JOIN {self._people} USING (person)"""
        ):
            users.append(user.to_numpy())
            slots.append(slot_of[quarters.to_numpy()])
            for labels, text in zip(names, texts, strict=True):
                labels.add(text)
        shown = {folded: rows[0]["campaign"] for folded, rows in self._declared.items()}
        return Happenings(
            np.concatenate(users),
            np.concatenate(slots),
            *campaigns.coded(lambda name: shown.setdefault(fold(name), name)),
            *buckets.coded(blank=NO_BUCKET),
            *events.coded(column_name),
        )
