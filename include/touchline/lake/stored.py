"""One version of a table: its Parquet files, and how SQL sees them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Self

import pyarrow as pa

from touchline import clock, sql
from touchline.tables.schema import Table


@dataclass(frozen=True)
class Stored:
    table: Table
    schema: pa.Schema
    files: list[str]

    def on(self, days: Iterable[date] | None) -> Self:
        """Only these partitions, so that reading a day costs the same in a lake of any age."""
        if days is None:
            return self
        folders = {f"{self.table.partition}={day}" for day in days}
        return replace(self, files=[f for f in self.files if f.rsplit("/", 2)[1] in folders])

    def among(self, files: Collection[str] | None) -> Self:
        """Only these files, or with None all."""
        return self if files is None else replace(self, files=sorted({*self.files} & {*files}))

    @property
    def days(self) -> list[date]:
        """The partitions that have rows."""
        return sorted(set(map(self.day_of, self.files)))

    @staticmethod
    def day_of(file: str) -> date:
        return date.fromisoformat(file.rsplit("/", 2)[1].partition("=")[2])

    def around(self, start: datetime, end: datetime) -> Self:
        """Only the partitions of a log that reach into the interval."""
        first, last = (clock.local_day(t, "UTC") for t in (start, end - clock.MICROSECOND))
        return self.on(day for day in self.days if first <= day <= last)

    def between(self, db: sql.Connection, start: datetime, end: datetime) -> str:
        """A relation of a log's rows in the interval."""
        rows = self.around(start, end).view(db)
        return f"(FROM {rows} WHERE {sql.between('timestamp', start, end)})"

    def view(self, db: sql.Connection) -> str:
        table, schema = self.table, self.table.schema_for(self.schema)
        if not self.files:
            return sql.register(db, schema.empty_table())
        hive = "hive_partitioning = false"
        if self.files[0].rsplit("/", 2)[1].startswith(f"{table.partition}="):
            hive = f"hive_types = {{{table.partition}: DATE}}"
        uneven = bool(table.further)
        rows = f"FROM read_parquet({sql.paths(self.files)}, {hive}, union_by_name = {uneven})"
        if uneven:  # a column may be in none of these files
            rows += f" UNION ALL BY NAME FROM {sql.register(db, schema.empty_table())}"
        counts = {f.name for f in schema if f.type == pa.int64()} - {*table.names}
        columns = (
            f"coalesce({sql.name(name)}, 0) AS {sql.name(name)}"
            if name in counts
            else sql.name(name)
            for name in schema.names
        )
        return sql.view(db, f"SELECT {', '.join(columns)} FROM ({rows})")
