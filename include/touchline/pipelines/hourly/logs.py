"""The hourly job's view of its sources: what has arrived, and the rows as relations."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, datetime
from functools import cache, cached_property, partial
from statistics import median
from typing import Any

from touchline import clock, identity, sql, storage
from touchline.engine import Engine
from touchline.ingest.inbox import Feeds
from touchline.lake import Cache, Lake
from touchline.pipelines.arrival import Arrivals, Missing
from touchline.pipelines.snapshot import Run
from touchline.retention.fingerprints import KEY
from touchline.retention.logs import Files, Volume
from touchline.storage import Place
from touchline.tables.records import ACCEPTANCES
from touchline.tables.schema import column_name
from touchline.tables.source import Source
from touchline.tables.sources import (
    ACTIVITY,
    CAMPAIGN_EVENTS,
    CAMPAIGNS,
    HOURLY_SOURCES,
    IDENTITIES,
    USER_TAGS,
)

LATER_ROWS, GRACE_MICROS = 20, 60_000_000  # a whole day seldom lacks this many at its end


class LakeLogs:
    def __init__(
        self, db: sql.Connection, lake: Lake, run: Run, engine: Engine | None = None
    ) -> None:
        self.engine, self._run = engine or Engine(run.settings.rows_at_once), run
        self.db, self.lake, self.settings, self._cache = db, lake, run.settings, Cache(lake)
        self.manifest = run.snapshot.manifest(lake)
        self.arrivals = Arrivals(self.manifest, run.settings, run.unfinished)
        self.stored = {source: run.snapshot.open(lake, source) for source in HOURLY_SOURCES}
        self._active_events = sorted(map(column_name, run.settings.retention.active_events))
        self._use = [ACTIVITY] if ACTIVITY.name in self.arrivals.used else []
        self._use += [CAMPAIGN_EVENTS] if self._active_events else []
        self.tracks_use, self.has_arrived = bool(self._use), cache(self._has_arrived)
        # Days found to have almost no use, and the feed that is at fault, if any one is.
        self.gaps: dict[date, str | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.lake.connection_for, (partial(LakeLogs, lake=self.lake, run=self._run),)

    def missing(self, day: date, end: datetime) -> Missing:
        """What a cut-off still waits for."""
        needed = self._awaited([CAMPAIGN_EVENTS, *self._use], day)
        return self.arrivals.missing(needed, day, end) | self.arrivals.being_written(HOURLY_SOURCES)

    def _has_arrived(self, day: date) -> bool:
        """Whether the whole day's use of the product is in."""
        if not self._use or not self.first_day(self._use) <= day < self._today:
            return False
        sources = self._awaited(self._use, day)
        if any(self.arrivals.missing(sources, day).values()):
            return False
        return self._is_accepted(day) or not any(self._ends_early(s, day) for s in sources)

    def first_day(self, sources: Collection[Source] = (CAMPAIGN_EVENTS, ACTIVITY)) -> date:
        return min((day for s in sources for day in self.days[s]), default=date.max)

    def declared(self) -> list[dict[str, Any]]:
        return self._declared

    def tags(self, files: Files = None) -> str:
        return self._all_tags if files is None else self._tags(files)

    def events(
        self, start: datetime, end: datetime, files: Files = None, names: Collection[str] = ()
    ) -> str:
        rows = self.stored[CAMPAIGN_EVENTS].among(files).between(self.db, start, end)
        if names:
            logged = self.db.execute(f"SELECT DISTINCT event FROM {rows}").fetchall()
            wanted = [sql.text(text) for (text,) in logged if column_name(text) in names]
            rows = f"(FROM {rows} WHERE event IN ({', '.join(wanted) or 'NULL'}))"
        return self._persons(rows)

    def uses(self, start: datetime, end: datetime, files: Files = None) -> str:
        activity = self._persons(self.stored[ACTIVITY].among(files).between(self.db, start, end))
        parts = [f"SELECT person, time, feed FROM {activity}"]
        if self._active_events:  # no feed: campaigns come and go, so a quiet day is no gap
            events = self.events(start, end, files, self._active_events)
            parts.append(f"SELECT person, time, NULL FROM {events}")
        return f"({' UNION ALL '.join(parts)})"

    def volume(self, start: datetime, end: datetime) -> Volume:
        logs = (self.stored[s].between(self.db, start, end) for s in (CAMPAIGN_EVENTS, ACTIVITY))
        events, uses = (sql.count(self.db, rows) for rows in logs)
        return Volume(events, uses, self._tag_rows)

    def file_groups(self, start: datetime, end: datetime) -> list[list[str]]:
        logs = (self.stored[source].around(start, end) for source in (CAMPAIGN_EVENTS, ACTIVITY))
        sizes = (
            self.lake.sizes(s, self.engine.shard_rows) for s in (*logs, self.stored[USER_TAGS])
        )
        return self.engine.groups({file: rows for own in sizes for file, rows in own.items()})

    def active_users(self, days: Sequence[date]) -> dict[date, int]:
        arrived = [day for day in days if self.has_arrived(day) and not self._is_stopped(day)]
        if not arrived:
            return {}
        volumes: dict[str | None, dict[date, int]] = defaultdict(dict)
        files = {day: self._cached(day) for day in arrived}
        lacking = [day for day, own in files.items() if not all(map(storage.touch, own))]
        list(self.engine.each(self._count_active, lacking))
        counted = sql.parquet(feeds for _, feeds in files.values())
        for day, feed, count in self.db.execute(f"FROM {counted}").fetchall():
            volumes[feed][day] = count
        self._find_gaps(arrived, volumes)
        return {day: volumes[None][day] for day in arrived if day not in self.gaps}

    def active(self, day: date) -> str:
        return sql.parquet(self._cached(day)[:1])

    def _cached(self, day: date) -> tuple[Place, Place]:
        """The day's uses by user; and its rows by feed, with its active users under no feed."""
        zone = self.settings.timezone
        start, end = clock.day_start(day, zone), clock.day_end(day, zone)
        files = [sorted(self.stored[source].around(start, end).files) for source in self._use]
        key = (
            day,
            zone,
            self.hashing,
            self._active_events,
            files,
            sorted(self.stored[IDENTITIES].files),
        )
        return self._cache.path("uses", key), self._cache.path("volumes", key)

    def _count_active(self, day: date) -> None:
        zone, (people, feeds) = self.settings.timezone, self._cached(day)
        rows = self.uses(clock.day_start(day, zone), clock.day_end(day, zone))
        by_user = f"SELECT {KEY} AS _key, count(*) AS uses FROM {rows} GROUP BY 1 ORDER BY 1"
        sql.save(self.db, by_user, people)
        by_feed = f"""
            SELECT DATE '{day}' AS date, feed, count(*) FROM {rows}
            WHERE feed IS NOT NULL GROUP BY feed
            UNION ALL SELECT DATE '{day}', NULL, count(*) FROM {sql.parquet([people])}"""
        sql.save(self.db, by_feed, feeds)

    def _find_gaps(self, days: list[date], volumes: dict[str | None, dict[date, int]]) -> None:
        """A day whose file never came would otherwise read as a day on which nobody returned."""
        limits, feeds = self.settings.checks, Feeds(self.settings)
        for feed, counts in volumes.items():
            usual, records = median(counts.values()), self.manifest.of(ACTIVITY.name)
            began = min((d for r in records if r.feed == feed for d in r.days), default=date.min)
            for day in days:
                due = began < day <= ((feed and feed in feeds and feeds[feed].until) or day)
                lately = [n for d, n in counts.items() if 0 < (day - d).days <= 7]
                least = limits.missing_below * min(usual, median(lately or [usual]))
                least = max(least * (usual >= limits.usual_rows), feed is None)
                if due and counts.get(day, 0) < least and not self._is_accepted(day):
                    self.gaps[day] = feed or self.gaps.get(day)
        for day in {*days} - self.days[CAMPAIGN_EVENTS] if self._active_events else ():
            running = any(
                (c["start"] or date.max) <= day <= (c["end"] or day) for c in self._declared
            )
            if running and not self._is_accepted(day):
                self.gaps.setdefault(day, None)

    def _ends_early(self, source: Source, day: date) -> bool:
        """Whether a feed stops at an hour after which the day before had many rows.

        An export that was made at noon and copied the next day would pass for a whole day.
        """
        records, zone = self.manifest.of(source.name), self.settings.timezone
        open_ended = {r.feed for r in records if r.last_day == day}
        open_ended -= {r.feed for r in records if (r.last_day or day) > day}
        if not open_ended:
            return False
        start, end = clock.day_start(day, zone), clock.day_end(day, zone)
        rows, before = (
            self.stored[source].between(self.db, *span)
            for span in ((start, end), (start - clock.DAY, start))
        )
        query = f"SELECT feed, epoch_us(max(timestamp)) FROM {rows} GROUP BY 1"
        return any(
            sql.row(
                self.db,
                f"""SELECT count(*) >= {LATER_ROWS} FROM {before} WHERE feed = {sql.text(feed)}
                AND timestamp > {sql.instant(last - clock.MICROS_PER_DAY + GRACE_MICROS)}""",
            )[0]
            for feed, last in self.db.execute(query).fetchall()
            if feed in open_ended
        )

    def _is_accepted(self, day: date) -> bool:
        return any(row["date"] == day for row in self._accepted["missing_data"])

    def _is_stopped(self, day: date) -> bool:
        return any(
            record.source in {source.name for source in self._use}
            and day in record.days
            and not any(
                row["date"] >= day and row["recorded_at"] >= record.modified_at
                for row in self._accepted["stopped_files"]
            )
            for record in self.manifest.stopped
        )

    def _awaited(self, sources: list[Source], day: date) -> list[Source]:
        """No campaign event is due on a day that has none and that no campaign declares."""
        running = any((c["start"] or day) <= day <= (c["end"] or day) for c in self._declared)
        quiet = self._declared and not running and day not in self.days[CAMPAIGN_EVENTS]
        return [source for source in sources if not (quiet and source is CAMPAIGN_EVENTS)]

    def _tags(self, files: Files) -> str:
        """A tag row has no time of day, so it is taken for the first login that follows it."""
        rows = self.stored[USER_TAGS].among(files).view(self.db)
        since = "coalesce(date, DATE '1971-01-01')::TIMESTAMPTZ"
        timed = f"(SELECT * EXCLUDE (feed, file, line), {since} AS timestamp FROM {rows})"
        return f"(SELECT * EXCLUDE (timestamp, time) FROM {self._persons(timed)})"

    @cached_property
    def _all_tags(self) -> str:
        return self._tags(None)

    @cached_property
    def _tag_rows(self) -> int:
        return sql.count(self.db, self.stored[USER_TAGS].view(self.db))

    def _persons(self, rows: str) -> str:
        return f"({identity.with_person(rows, self._owners, 'VARCHAR')})"

    @cached_property
    def hashing(self) -> int:
        """Changes if a release of DuckDB changes users' keys."""
        return int(sql.row(self.db, f"SELECT {KEY} FROM (SELECT 'any id at all' AS person)")[0])

    @cached_property
    def _owners(self) -> str | None:
        links = self.stored[IDENTITIES]
        return identity.owners(self.db, links.view(self.db)) if links.files else None

    @cached_property
    def _declared(self) -> list[dict[str, Any]]:
        return sql.records(self.db, f"FROM {self.stored[CAMPAIGNS].view(self.db)} ORDER BY ALL")

    @cached_property
    def days(self) -> dict[Source, set[date]]:
        of = self.manifest.of
        return {s: {day for record in of(s.name) for day in record.days} for s in HOURLY_SOURCES}

    @cached_property
    def _today(self) -> date:
        return clock.local_day(clock.now(), self.settings.timezone)

    @cached_property
    def _accepted(self) -> dict[str, list[dict[str, Any]]]:
        by_check = defaultdict(list)
        for row in self.lake.read(ACCEPTANCES):
            by_check[row["check_name"]].append(row)
        return by_check
