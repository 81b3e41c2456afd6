"""How a source is declared: what its files hold, and the two tables that keep it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from touchline.tables.schema import Column, Kind, Table

FEED = Column("feed", Kind.TEXT, "The feed that read the file.")
FILE = Column("file", Kind.TEXT, "The file's path under `inbox/`.")
LINE = Column("line", Kind.INTEGER, "The line in the file; in Parquet, the row's number.")
DELIVERY = Column("delivery", Kind.INTEGER, "Names one reading of one version of a file.")
UTC_DATE = Column("utc_date", Kind.DATE, "The date of `timestamp` in UTC.")
PARTITION = "make_timestamp(coalesce(epoch_us(timestamp), 0))::DATE"  # SQL for that


@dataclass(frozen=True)
class Source:
    name: str
    about: str
    fields: tuple[Column, ...]
    time: str | None = None  # the field that puts a row on a day; None if it bears on every day
    id: str | None = None  # of rows that share this field, the newest stands
    may_be_blank: tuple[str, ...] = ()  # optional in a row, yet every file must have the column
    never_blank: tuple[str, ...] = ()  # optional in a file, yet then every row must fill it
    newest_by: tuple[str, ...] = ()  # it lists things by these fields, and the newest row stands
    further: Column | None = None  # what a file's other columns are, if they are kept

    @cached_property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @cached_property
    def identity(self) -> str:
        """SQL for what makes two rows with one id the same event.

        Refunds often repeat their order's id, and each type of conversion may number its own.
        """
        if not self.id or "value" not in self.names:
            return self.id or "NULL"
        refund_time = "CASE WHEN value < 0 THEN epoch_us(timestamp) END"
        return f"{self.id} || concat('|' || lower(conversion_type), '|' || {refund_time})"

    @cached_property
    def needed(self) -> list[str]:
        return [f.name for f in self.fields if f.required or f.name in self.may_be_blank]

    @cached_property
    def table(self) -> Table:
        """The rows that stand once repeats are settled."""
        return self._table(self.name, self.about, FEED, FILE, LINE)

    @cached_property
    def delivered(self) -> Table:
        """Every usable row of every file, from which `table` can always be made again."""
        about = f"The rows of `{self.name}` as delivered, repeats included."
        return self._table(f"delivered_{self.name}", about, DELIVERY, LINE)

    def widened(self, names: Iterable[str]) -> Self:
        """The source with these further columns among its fields."""
        kind = self.further
        added = [replace(kind, name=name) for name in names if kind and name not in self.names]
        return replace(self, fields=(*self.fields, *added)) if added else self

    def _table(self, name: str, about: str, *origin: Column) -> Table:
        columns, further = (*self.fields, *origin), (self.further,) if self.further else ()
        if self.time == "timestamp":
            return Table(name, about, (*columns, UTC_DATE), (), UTC_DATE.name, further)
        return Table(name, about, columns, further=further)
