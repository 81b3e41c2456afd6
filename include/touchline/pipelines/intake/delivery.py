"""Reading one inbox file for one feed."""

import hashlib
import itertools
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from touchline import clock, limits, sql, storage
from touchline.errors import InputError
from touchline.ingest import reader
from touchline.ingest.inbox import InboxFile
from touchline.ingest.values import SQL_TYPES
from touchline.pipelines.intake.forgotten import Forgotten
from touchline.pipelines.intake.manifest import FileRecord, Manifest
from touchline.settings import Feed
from touchline.tables import SOURCES
from touchline.tables.source import PARTITION, Source

Keep = Callable[[sql.Connection, Source, str], None]  # takes a query of `delivered_SOURCE` rows
_tries = itertools.count()  # which keeps threads apart where the clock is coarse


@dataclass(frozen=True)
class Known:
    """What the lake knew when the pass began."""

    manifest: Manifest
    gone: Collection[str]  # files that have left the inbox
    forgotten: Forgotten


@dataclass(frozen=True)
class Delivery:
    feed_name: str
    feed: Feed
    file: InboxFile
    zone: str

    @property
    def key(self) -> tuple[str, str]:
        return self.feed_name, self.file.name

    @property
    def layout(self) -> str:
        return f"{self.feed.digest(exclude={'files', 'until'})} {self.zone}"

    def is_known(self, manifest: Manifest) -> bool:
        seen = manifest.latest.get(self.key)
        now = (self.file.size, self.file.modified_at, self.layout)
        return seen is not None and (seen.size, seen.modified_at, seen.layout) == now

    def read(
        self, db: sql.Connection, known: Known, keep: Keep
    ) -> tuple[FileRecord, pa.Table | None]:
        """Hand the usable rows to `keep`, unless the file is stopped.

        Returns its record, and its bad rows; None for those if its bytes were read before.
        """
        try:
            with storage.fetched(self.file.path) as path:
                return self._read(db, path, known, keep)
        except PermissionError as error:
            if error.filename not in (None, str(self.file.path)):
                raise
            raise InputError(f"{self.file.path}: this user may not read it.") from None

    def _read(
        self, db: sql.Connection, path: Path, known: Known, keep: Keep
    ) -> tuple[FileRecord, pa.Table | None]:
        with path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        seen = known.manifest.latest.get(self.key)
        if seen and (seen.sha256, seen.layout) == (sha256, self.layout):
            return replace(seen, modified_at=self.file.modified_at, changes_from=None), None
        # Copying or moving gives an old file a new time, which must not revive old figures.
        same = (
            record.delivered_at
            for record in known.manifest.live.values()
            if record.sha256 == sha256
            and (record.file == self.file.name or record.file in known.gone)
        )
        record = FileRecord(
            feed=self.feed_name,
            file=self.file.name,
            source=self.feed.source,
            size=self.file.size,
            modified_at=self.file.modified_at,
            delivered_at=min(same, default=self.file.modified_at),
            sha256=sha256,
            layout=self.layout,
            # Each try has its own, so that the rows of one that was cut short never count.
            delivery=time.time_ns() + next(_tries),
        )
        source = SOURCES[record.source]
        with sql.scratch(db) as own:
            try:
                reading = reader.read(own, path, source, self.feed)
                reading = replace(reading, bad=known.forgotten.all_redacted(reading.bad))
                record = self._described(own, record, reading)
            except InputError as error:
                return replace(record, message=str(error)), reader.BAD_ROWS.empty_table()
            if record.status == "ingested":
                source = source.widened(reading.fields)
                keep(own, source, _delivered(own, source, reading, record, known.forgotten))
        return record, reading.bad

    def _described(
        self, db: sql.Connection, record: FileRecord, reading: reader.Reading
    ) -> FileRecord:
        source, complaint = SOURCES[record.source], reading.complaint(self.feed.max_bad_share or 0)
        days = self._days(db, source, reading.parsed if complaint else reading.rows)
        today = clock.local_day(clock.now(), self.zone)
        return replace(
            record,
            status="stopped" if complaint else "ingested",
            message=complaint or (reading.losses(" and are left out") if reading.bad else None),
            good_rows=reading.good_rows,
            bad_rows=len(reading.bad),
            days=days,
            # A device with a wrong clock must not make every day look complete.
            last_day=max((day for day in days if day <= today), default=None),
            fields=reading.fields,
            channels=_channels(db, reading.rows) if "channel" in source.names else [],
        )

    def _days(self, db: sql.Connection, source: Source, rows: str) -> list[date]:
        if not source.time:
            return []
        day = "date" if source.time == "date" else sql.local_day("quarter", self.zone)
        if source.time != "date":
            rows = f"(SELECT DISTINCT {sql.quarter_hour('timestamp')} AS quarter FROM {rows})"
        query = f"SELECT DISTINCT {day} AS day FROM {rows} WHERE year(day) BETWEEN 1990 AND 2099"
        return sorted(day for (day,) in db.execute(query).fetchall())


def _delivered(
    db: sql.Connection,
    source: Source,
    reading: reader.Reading,
    record: FileRecord,
    forgotten: Forgotten,
) -> str:
    columns = [
        f"{sql.name(f.name)}::{SQL_TYPES[f.kind]} AS {sql.name(f.name)}" for f in source.fields
    ]
    columns += [f"{record.delivery} AS delivery", "_line AS line"]
    if source.table.partition:
        columns.append(f"{PARTITION} AS utc_date")
    others = forgotten.others(db, source.names)
    return f"SELECT {', '.join(columns)} FROM {reading.rows} WHERE {others}"


def _channels(db: sql.Connection, rows: str) -> list[str]:
    query = f"SELECT channel FROM {rows} GROUP BY 1 ORDER BY count(*) DESC, 1"
    found = db.execute(f"{query} LIMIT {limits.LOGGED_CHANNELS.most + 2}").fetchall()
    limits.LOGGED_CHANNELS.check_names(channels := [channel for (channel,) in found if channel])
    return channels
