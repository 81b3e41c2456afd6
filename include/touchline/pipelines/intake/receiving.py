"""Getting files' rows into the `delivered_` tables."""

import threading
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from touchline import sql
from touchline.engine import Engine
from touchline.lake import Lake
from touchline.pipelines.intake.delivery import Delivery, Known
from touchline.pipelines.intake.manifest import FileRecord
from touchline.tables import SOURCES
from touchline.tables.source import Source

# A file of this many bytes for each row of a shard is worth a worker, and commits of its own.
LARGE_BYTES_A_ROW = 4


class Receiver:
    """The engine's workers write large files. Small ones are gathered, and share a commit."""

    def __init__(self, db: sql.Connection, lake: Lake, engine: Engine, known: Known) -> None:
        self._db, self._lake, self._engine, self._known = db, lake, engine, known
        self._gathered, self._gathering = dict[str, str](), threading.Lock()

    def in_order(self, deliveries: list[Delivery]) -> list[Delivery]:
        return sorted(deliveries, key=self._is_large)

    def read(self, deliveries: list[Delivery]) -> Iterator[tuple[FileRecord, pa.Table | None]]:
        """What `Delivery.read` gives, for each of those that are `in_order`."""
        large = list(filter(self._is_large, deliveries))
        small = deliveries[: len(deliveries) - len(large)]
        here = Engine(self._engine.shard_rows)  # since they are gathered in this connection
        yield from here.each_small(lambda own: own.read(self._db, self._known, self._gather), small)
        for table in {SOURCES[delivery.feed.source].delivered for delivery in large}:
            self._lake.append(table, table.schema.empty_table())  # workers must not race to
        work = partial(_read_large, self._lake.for_workers(), self._known, self._engine.shard_rows)
        yield from self._engine.each(work, large)

    def write_gathered(self) -> None:
        for name, rows in self._gathered.items():
            _append(self._lake, self._engine.shard_rows, self._db, SOURCES[name], f"FROM {rows}")
            self._db.execute(f"DROP TABLE {rows}")

    def _is_large(self, delivery: Delivery) -> bool:
        return delivery.file.size > LARGE_BYTES_A_ROW * self._engine.shard_rows

    def _gather(self, db: sql.Connection, source: Source, query: str) -> None:
        with self._gathering:
            rows = self._gathered.setdefault(source.name, f"incoming_{source.name}")
            db.execute(f"CREATE TABLE IF NOT EXISTS {rows} AS FROM ({query}) LIMIT 0")
            for further in sorted({*source.names} - {*sql.columns(db, rows)}):
                db.execute(f"ALTER TABLE {rows} ADD COLUMN {sql.name(further)} VARCHAR")
            db.execute(f"INSERT INTO {rows} BY NAME {query}")


def _read_large(
    lake: Lake, known: Known, most: int, delivery: Delivery
) -> tuple[FileRecord, pa.Table | None]:
    with lake.connect() as db:
        return delivery.read(db, known, partial(_append, lake, most))


def _append(lake: Lake, most: int, db: sql.Connection, source: Source, query: str) -> None:
    lake.append_in_parts(source.delivered, db.sql(query).to_arrow_reader(), most)
