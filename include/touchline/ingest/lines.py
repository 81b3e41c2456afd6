"""A text file's lines as a table, which spills to disk if it must."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from touchline import limits, sql
from touchline.ingest.decoding import TextFile
from touchline.ingest.delimited import BLOCK_BYTES
from touchline.ingest.raw import Broken


def numbered_lines(db: sql.Connection, file: TextFile) -> str:
    """A table of `text` and `_line`."""
    table = sql.table(db, "SELECT '' AS text, 0::BIGINT AS _line LIMIT 0")
    for batch in _batches(file):
        db.from_arrow(batch).insert_into(table)
    return table


def broken_lines(db: sql.Connection, query: str, reason: str) -> list[Broken]:
    """From a query of `_line` and `text`."""
    found = db.execute(f"{query} LIMIT {limits.BAD_ROWS.most + 1}").fetchall()
    limits.BAD_ROWS.check(len(found), f"line {found[0][0]}, which {reason}" if found else "")
    return [Broken(line, reason, text) for line, text in found]


def _batches(file: TextFile) -> Iterator[pa.Table]:
    with file.utf8() as stream:
        first = 1
        for batch in arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=["text"]),
            arrow_csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types={"text": pa.string()}),
        ):
            yield pa.table({"text": batch["text"], "_line": first + np.arange(len(batch))})
            first += len(batch)
