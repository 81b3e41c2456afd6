"""Reading and writing Delta tables. Writers take turns; readers never wait."""

import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from touchline import clock, sql, storage
from touchline.errors import InputError, RunError
from touchline.lake.marker import Marker
from touchline.lake.stored import Stored
from touchline.storage import s3
from touchline.tables.schema import Table
from touchline.workspace import Workspace

type Rows = pa.Table | pa.RecordBatchReader
SQL_SHARE = 0.4  # of the memory; the rest is for arrays, and for Delta's writer


class Lake:
    def __init__(self, workspace: Workspace) -> None:
        self.root, self._memory_gb, self._locks = workspace.lake, workspace.settings.memory_gb, True
        # deltalake panics on these rather than raising.
        if unusable := sorted(set(str(self.root)) & set("[]|^\\")):
            raise InputError(
                f"Delta Lake cannot use {self.root}, because the path holds {' '.join(unusable)}. "
                "Rename the folder, or set `lake` in touchline.toml to another one."
            )
        Marker.read(self.root)

    @property
    def writing(self) -> storage.Lock:
        """Every write holds this, since racing to create a table loses a writer.

        It is re-entrant: hold it around several writes that belong together.
        """
        return storage.lock(self.root / "_write.lock") if self._locks else nullcontext()

    @contextmanager
    def changing(self, table: Table) -> Iterator[None]:
        """Holds `writing`. Delta reports a full disk or a lost connection as its own error."""
        with self.writing:
            try:
                yield
            except DeltaError as error:
                raise OSError(f"Cannot write {self.root / table.name}: {error}") from error

    def for_workers(self) -> Self:
        """For an engine's workers, who write while their caller holds `writing`."""
        lent = copy.copy(self)
        lent._locks = False
        return lent

    @contextmanager
    def connect(self) -> Iterator[sql.Connection]:
        """A connection that can read the lake's files, within the workspace's memory."""
        with sql.connect(f"{SQL_SHARE * self._memory_gb}GiB") as db:
            if not isinstance(self.root, Path):
                from touchline.storage.parquet_on_s3 import ParquetOnS3

                db.register_filesystem(ParquetOnS3(self.root))
            yield db

    def connection_for[Owner](self, make: Callable[[sql.Connection], Owner]) -> Owner:
        """What `make` makes of a connection, which stays open for as long as that lives."""
        closing = ExitStack()
        owner = make(closing.enter_context(self.connect()))
        weakref.finalize(owner, closing.close)
        return owner

    def version(self, table: Table) -> int | None:
        """None until the table is first written."""
        delta = self.delta(table)
        return delta.version() if delta else None

    def open(self, table: Table, version: int | None = None) -> Stored:
        """The table as it is now, or as it was at `version`."""
        try:
            delta = self.delta(table, version)
        except OSError:
            if version is None or self.version(table) == version:
                raise
            delta = None
        if delta:
            return Stored(table, pa.schema(delta.schema().to_arrow()), self._files(delta))
        if version is not None:
            raise RunError(
                f"The run was planned on a version of {table.name} that {self.root} does not have. "
                "After `forget` or a long pause, start the run afresh. Else see that every worker "
                "has the same lake, on S3 or on a shared volume."
            )
        return Stored(table, table.schema, [])

    def view(self, db: sql.Connection, table: Table, days: Iterable[date] | None = None) -> str:
        """Name the table's rows in `db`: all, or those of some partitions."""
        return self.open(table).on(days).view(db)

    def read(self, table: Table) -> list[dict[str, Any]]:
        """A small table, whole."""
        with self.connect() as db:
            return sql.records(db, f"FROM {self.view(db, table)}")

    def facts(self, table: Table, *names: str) -> dict[str, tuple[Any, ...]]:
        """What Delta's log says of each file, such as `num_records` or `min.COLUMN`."""
        if not (delta := self.delta(table)):
            return {}
        known = pa.table(delta.get_add_actions(flatten=True)).to_pydict()
        unknown = [None] * len(known["path"])
        files = {file.rpartition("/")[2]: file for file in self._files(delta)}
        return {
            files[path.rpartition("/")[2]]: tuple(own)
            for path, *own in zip(
                known["path"], *(known.get(n, unknown) for n in names), strict=True
            )
        }

    def sizes(self, stored: Stored, unknown: int) -> dict[str, int]:
        """Each file's rows. The log may no longer tell of an older version's files."""
        rows = self.facts(stored.table, "num_records")
        return {file: rows.get(file, (unknown,))[0] for file in stored.files}

    def record(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Append rows to one of the record tables."""
        with self.writing:
            stamp = {"recorded_at": clock.now()}
            if stamped := [{**row, **stamp} for row in rows]:
                self.append(table, pa.Table.from_pylist(stamped, table.schema))

    def append(self, table: Table, rows: Rows) -> None:
        self._write(table, rows, mode="append")

    def append_in_parts(self, table: Table, rows: pa.RecordBatchReader, most: int) -> None:
        """A commit for about every `most` rows: Delta's writer holds each partition in memory."""

        def part(first: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
            count = 0
            for batch in chain([first], rows):
                yield batch
                if (count := count + len(batch)) >= most:
                    return

        for first in rows:
            self.append(table, pa.RecordBatchReader.from_batches(rows.schema, part(first)))

    def replace(self, table: Table, rows: Rows, where: str | None) -> None:
        """In one commit, put `rows` in place of those that match `where`; None matches all."""
        self._write(table, rows, mode="overwrite", predicate=where)

    def replace_days(self, table: Table, rows: Rows, days: Iterable[date]) -> None:
        self.replace(table, rows, f"{table.partition} IN ({', '.join(map(sql.text, days))})")

    def rewrite(
        self, db: sql.Connection, stored: Stored, where: str, remade: Callable[[str], str]
    ) -> int:
        """Remake each partition in which rows match, by a query of it. Returns how many match."""
        table = stored.table
        query = f"""SELECT {table.partition or "NULL"}, count(*) FROM {stored.view(db)}
            WHERE {where} GROUP BY 1"""
        for day in (counts := dict(db.execute(query).fetchall())):
            rows = db.sql(remade(stored.on(day and [day]).view(db))).to_arrow_reader()
            self.replace(table, rows, day and f"{table.partition} = '{day}'")
        return sum(counts.values())

    def delete(self, table: Table, where: str) -> None:
        with self.changing(table):
            if delta := self.delta(table):
                delta.delete(where)

    def delta(self, table: Table, version: int | None = None) -> DeltaTable | None:
        path = self.root / table.name
        if isinstance(path, Path) and not any(path.glob("_delta_log/*.json")):
            return None
        try:
            return DeltaTable(str(path), version, self._options())
        except TableNotFoundError:
            return None
        except DeltaError as error:
            raise OSError(f"Cannot read {path}: {error}") from error

    def _write(self, table: Table, rows: Rows, **how: Any) -> None:
        batches = rows.to_batches() if isinstance(rows, pa.Table) else rows
        schema = table.schema_for(rows.schema)
        conformed = (batch.select(schema.names).cast(schema) for batch in batches)
        with self.changing(table):
            write_deltalake(
                str(self.root / table.name),
                pa.RecordBatchReader.from_batches(schema, conformed),
                partition_by=table.partition,
                schema_mode="merge" if table.further else None,
                storage_options=self._options(),
                **how,
            )

    def _files(self, delta: DeltaTable) -> list[str]:
        return sorted(map(str if isinstance(self.root, Path) else unquote, delta.file_uris()))

    def _options(self) -> dict[str, str] | None:
        return None if isinstance(self.root, Path) else s3.delta_options(self.root)
