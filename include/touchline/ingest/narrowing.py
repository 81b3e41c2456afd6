"""A shortcut for text columns that a machine wrote: Arrow types them many times faster than SQL.

Arrow's parsers are strict, so a column with anything unusual in it stays text, for `values`.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from touchline.tables.schema import Kind

TYPES = {
    Kind.ID: [pa.int64()],
    Kind.INSTANT: [pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64()],
    Kind.NUMBER: [pa.float64()],
    Kind.FLAG: [pa.bool_()],
}


def narrowed(rows: pa.Table, kinds: dict[str, Kind]) -> pa.Table:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = pool.map(_narrowed, rows.columns, map(kinds.get, rows.column_names))
        return pa.table(list(columns), rows.column_names)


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
