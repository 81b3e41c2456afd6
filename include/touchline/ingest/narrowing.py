"""A shortcut for text columns that a machine wrote: Arrow types them many times faster than SQL.

Arrow's parsers are strict, so a column with anything unusual in it stays text, for `values`.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from touchline import sql
from touchline.tables.schema import Kind

PIECE_SHARE = 1 / 8  # of the connection's memory
TYPES = {
    Kind.ID: [pa.int64()],
    Kind.INSTANT: [pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64()],
    Kind.NUMBER: [pa.float64()],
    Kind.FLAG: [pa.bool_()],
}


class Pieces:
    """A file's rows of text. One piece stays as it is; more go to a table that can spill."""

    def __init__(self, db: sql.Connection, kinds: dict[str, Kind]) -> None:
        self._db, self._kinds, self._table = db, kinds, ""
        self._held: pa.Table | None = None
        self.types: dict[str, pa.DataType] = {}  # of the columns that every piece has narrowed
        [limit] = sql.row(db, "SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        self.piece_bytes = int(limit * PIECE_SHARE)

    def add(self, rows: pa.Table) -> None:
        first = self._held is None
        self._spill()
        names = list(self._kinds if first else self.types)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = pool.map(_narrowed, rows.select(names).columns, map(self._kinds.get, names))
        for name, column in zip(names, columns, strict=True):
            if column.type != pa.string() and (first or column.type == self.types[name]):
                rows, self.types[name] = rows.append_column(f"typed_{name}", column), column.type
            else:
                self.types.pop(name, None)
        self._held = rows

    def relations(self) -> tuple[str, str]:
        """With the narrowed columns, and as written."""
        if self._table:
            self._spill()
        both = self._table or sql.register(self._db, self._held)
        names = [name for name in sql.columns(self._db, both) if not name.startswith("typed_")]
        best = ", ".join(f"{'typed_' * (name in self.types)}{name} AS {name}" for name in names)
        return sql.view(self._db, f"SELECT {best} FROM {both}"), both

    def _spill(self) -> None:
        if self._held is not None:
            rows = sql.register(self._db, self._held)
            self._table = self._table or sql.table(self._db, f"FROM {rows} LIMIT 0")
            self._db.execute(f"INSERT INTO {self._table} BY NAME FROM {rows}").unregister(rows)
            self._held = None


def _narrowed(text: pa.ChunkedArray, kind: Kind | None) -> pa.ChunkedArray:
    if kind not in TYPES:
        return text
    blank = pc.equal(text, "")
    given = pc.if_else(blank, None, text) if pc.any(blank).as_py() else text
    for type_ in TYPES[kind]:
        with suppress(pa.ArrowInvalid):
            given[:100].cast(type_)  # failing on a whole column is slow
            typed = given.cast(type_)
            # 007 is not the id 7.
            if kind != Kind.ID or typed.cast(pa.string()).equals(given):
                return typed
    return text
