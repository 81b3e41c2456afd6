"""Reading one inbox file for one feed."""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa

from touchline import clock, sql
from touchline.errors import InputError
from touchline.ingest import reader
from touchline.ingest.inbox import InboxFile
from touchline.pipelines.intake.manifest import FileRecord, Manifest
from touchline.settings import Feed
from touchline.tables import SOURCES
from touchline.tables.source import PARTITION, Source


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
        self, db: sql.Connection, manifest: Manifest, gone: Collection[str]
    ) -> tuple[FileRecord, pa.Table | None]:
        """Add the usable rows to the `incoming_SOURCE` table, unless the file is stopped.

        Returns its record, and its bad rows; None for those if its bytes were read before.
        """
        with self.file.path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        seen = manifest.latest.get(self.key)
        if seen and (seen.sha256, seen.layout) == (sha256, self.layout):
            return replace(seen, modified_at=self.file.modified_at, changes_from=None), None
        # Copying or moving gives an old file a new time, which must not revive old figures.
        same = (
            record.delivered_at
            for record in manifest.live.values()
            if record.sha256 == sha256 and (record.file == self.file.name or record.file in gone)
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
            delivery=time.time_ns(),
        )
        with sql.scratch(db) as own:
            try:
                return self._load(own, record)
            except InputError as error:
                return replace(record, message=str(error)), reader.BAD_ROWS.empty_table()

    def _load(self, db: sql.Connection, record: FileRecord) -> tuple[FileRecord, pa.Table]:
        source = SOURCES[record.source]
        reading = reader.read(db, self.file.path, source, self.feed)
        complaint = reading.complaint(self.feed.max_bad_share or 0)
        days = self._days(db, source, reading.parsed if complaint else reading.rows)
        today = clock.local_day(clock.now(), self.zone)
        record = replace(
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
        if not complaint:
            self._keep(db, source.widened(reading.fields), reading.rows, record.delivery)
        return record, reading.bad

    def _keep(self, db: sql.Connection, source: Source, rows: str, delivery: int) -> None:
        incoming = f"incoming_{source.name}"
        for further in sorted({*source.names} - {*sql.columns(db, incoming)}):
            db.execute(f"ALTER TABLE {incoming} ADD COLUMN {sql.name(further)} VARCHAR")
        columns = [*map(sql.name, source.names), f"{delivery} AS delivery", "_line AS line"]
        if source.table.partition:
            columns.append(f"{PARTITION} AS utc_date")
        db.execute(f"INSERT INTO {incoming} BY NAME SELECT {', '.join(columns)} FROM {rows}")

    def _days(self, db: sql.Connection, source: Source, rows: str) -> list[date]:
        if not source.time:
            return []
        day = "date" if source.time == "date" else sql.local_day("quarter", self.zone)
        if source.time != "date":
            rows = f"(SELECT DISTINCT {sql.quarter_hour('timestamp')} AS quarter FROM {rows})"
        query = f"SELECT DISTINCT {day} AS day FROM {rows} WHERE year(day) BETWEEN 1990 AND 2099"
        return sorted(day for (day,) in db.execute(query).fetchall())


def _channels(db: sql.Connection, rows: str) -> list[str]:
    query = f"SELECT channel FROM {rows} GROUP BY 1 ORDER BY count(*) DESC, 1"
    return [channel for (channel,) in db.execute(query).fetchall() if channel]
