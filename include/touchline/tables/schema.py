"""How a table is declared. Its Arrow schema, its checks and its docs all follow from this."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Self

import pyarrow as pa


class Kind(Enum):
    ID = "id"
    TEXT = "text"
    INSTANT = "instant"
    DATE = "date"
    DATES = "list of dates"
    TEXTS = "list of text"
    NUMBER = "number"
    INTEGER = "integer"
    INTEGERS = "list of integers"
    FLAG = "flag"


ARROW_TYPES = {
    Kind.ID: pa.string(),
    Kind.TEXT: pa.string(),
    Kind.INSTANT: pa.timestamp("us", "UTC"),
    Kind.DATE: pa.date32(),
    Kind.DATES: pa.list_(pa.date32()),
    Kind.TEXTS: pa.list_(pa.string()),
    Kind.NUMBER: pa.float64(),
    Kind.INTEGER: pa.int64(),
    Kind.INTEGERS: pa.list_(pa.int64()),
    Kind.FLAG: pa.bool_(),
}

# Far beyond any real amount, and finite, so that a range check refuses infinity.
LARGEST_NUMBER = 1e15
# Names that ingest has its own use for.
RESERVED = {
    "feed",
    "file",
    "line",
    "delivery",
    "recency",
    "fault",
    "faulty",
    "person",
    "time",
    "timestamp",
    "utc_date",
}


def column_name(text: str) -> str:
    """A user's name for something, in a form that SQL and every Delta reader take as it is."""
    words = re.findall(r"(?:[0-9a-z]|[^\x00-\x7f\s])+", text.lower())
    return "_".join(words) or "unnamed"


def further_name(title: str) -> str:
    """Of a column that a source keeps beside its declared ones."""
    name = column_name(title)
    return f"own_{name}" if name in RESERVED else name


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    about: str
    required: bool = True
    low: float = -LARGEST_NUMBER
    high: float = LARGEST_NUMBER

    def optional(self) -> Self:
        return replace(self, required=False)


@dataclass(frozen=True)
class Table:
    name: str
    about: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    partition: str | None = None
    # Kinds of further columns, which the data names. In any that counts, a null means 0.
    further: tuple[Column, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def conform(self, rows: pa.Table) -> pa.Table:
        """The rows with just this table's columns and types; null in any that they lack."""
        schema = self.schema_for(rows.schema)
        columns = [
            rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows)) for f in schema
        ]
        return pa.table(columns, schema.names).cast(schema)

    def schema_for(self, given: pa.Schema) -> pa.Schema:
        """The declared schema, and any further columns of `given` that the table takes."""
        further = [f for f in given if self.further and f.name not in self.names]
        return pa.schema([*self.schema, *further])

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, ARROW_TYPES[column.kind]) for column in self.columns])
