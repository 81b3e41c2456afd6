"""Reading and writing Delta tables. Writers take turns; readers never wait."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from filelock import FileLock

from touchline import clock, sql
from touchline.errors import InputError
from touchline.lake.stored import Stored
from touchline.tables.schema import Table

Rows: TypeAlias = pa.Table | pa.RecordBatchReader


class Lake:
    def __init__(self, root: Path) -> None:
        # deltalake panics on these rather than raising.
        if unusable := sorted(set(str(root)) & set("[]|^\\")):
            raise InputError(
                f"Delta Lake cannot use {root}, because the path holds {' '.join(unusable)}. "
                "Rename the folder, or set `lake` in touchline.toml to another one."
            )
        self.root = root
        # Racing to create a table loses a writer, so every write holds this. It is re-entrant:
        # hold it around several writes that belong together.
        self.writing = FileLock(root / "_write.lock", is_singleton=True)

    def version(self, table: Table) -> int | None:
        """None until the table is first written."""
        delta = self._open(table)
        return delta.version() if delta else None

    def open(self, table: Table, version: int | None = None) -> Stored:
        """The table as it is now, or as it was at `version`."""
        if not (delta := self._open(table, version)):
            return Stored(table, table.schema, [])
        return Stored(table, pa.schema(delta.schema().to_arrow()), delta.file_uris())

    def view(self, db: sql.Connection, table: Table, days: Iterable[date] | None = None) -> str:
        """Name the table's rows in `db`: all, or those of some partitions."""
        return self.open(table).on(days).view(db)

    def read(self, table: Table) -> list[dict[str, Any]]:
        """A small table, whole."""
        with sql.connect() as db:
            return sql.records(db, f"FROM {self.view(db, table)}")

    def record(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Append rows to one of the record tables."""
        with self.writing:
            stamp = {"recorded_at": clock.now()}
            if stamped := [{**row, **stamp} for row in rows]:
                self.append(table, pa.Table.from_pylist(stamped, table.schema))

    def append(self, table: Table, rows: Rows) -> None:
        self._write(table, rows, mode="append")

    def replace(self, table: Table, rows: Rows, where: str | None) -> None:
        """In one commit, put `rows` in place of those that match `where`; None matches all."""
        self._write(table, rows, mode="overwrite", predicate=where)

    def replace_days(self, table: Table, rows: Rows, days: Iterable[date]) -> None:
        self.replace(table, rows, f"{table.partition} IN ({', '.join(map(sql.text, days))})")

    def delete(self, table: Table, where: str) -> None:
        with self.writing:
            if delta := self._open(table):
                delta.delete(where)

    def _write(self, table: Table, rows: Rows, **how: Any) -> None:
        batches = rows.to_batches() if isinstance(rows, pa.Table) else rows
        schema = table.schema_for(rows.schema)
        conformed = (batch.select(schema.names).cast(schema) for batch in batches)
        with self.writing:
            write_deltalake(
                self.root / table.name,
                pa.RecordBatchReader.from_batches(schema, conformed),
                partition_by=table.partition,
                schema_mode="merge" if table.further else None,
                **how,
            )

    def _open(self, table: Table, version: int | None = None) -> DeltaTable | None:
        path = self.root / table.name
        if not any(path.glob("_delta_log/*.json")):
            return None
        return DeltaTable(path, version=version)
