"""CSV and its kin, read as text, with each row's true line number."""

import csv
import re
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from touchline import sql
from touchline.ingest.decoding import TextFile
from touchline.ingest.narrowing import narrowed
from touchline.ingest.raw import Broken, Raw, Wanted, by_position, find_header, plain
from touchline.settings import Layout
from touchline.tables.schema import Kind

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
BLOCK_BYTES = 1 << 24


def read_delimited(
    db: sql.Connection, file: TextFile, wanted: Wanted, layout: Layout
) -> Raw | None:
    with file.text() as text:
        head = [line.strip("\ufeff\n") for line in islice(text, HEADER_WITHIN_LINES)]
    if not any(map(str.strip, head)):
        return None
    above = find_header([re.split(f"[{DELIMITERS}]", line) for line in head], wanted)
    # Of the delimiters, the one that brings out most of our titles: a title may hold another.
    splits = {mark: _cells(head[above], mark) for mark in DELIMITERS}
    delimiter = max(
        splits, key=lambda mark: (len(wanted.keys() & map(plain, splits[mark])), len(splits[mark]))
    )
    header = by_position(_cells(head[above], delimiter))
    rows, misfits = _parse(file, above, list(header), delimiter)
    multiline = [
        column
        for column in rows.columns
        if any(b"\n" in chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
    ]
    row_lines, misfit_lines = _line_numbers(len(rows), multiline, misfits, above + 1)
    rows, broken = rows.append_column("_line", pa.array(row_lines)), []
    if multiline:
        swallowing = reduce(pc.or_, (_holds_rows(c, delimiter, len(header)) for c in multiline))
        for *cells, line in (row.values() for row in rows.filter(swallowing).to_pylist()):
            broken += _open_quote(line, delimiter.join(cells))
        rows = rows.filter(pc.invert(swallowing))
    rows = rows.slice(1)

    titled = max((n + 1 for n, title in enumerate(header.values()) if title), default=0)
    mended = []
    for line, misfit in zip(misfit_lines.tolist(), misfits, strict=True):
        cells = _cells(misfit.text, delimiter)
        if len(cells) >= titled and not "".join(cells[titled:]).strip():
            # Only empty trailing cells differ from the header.
            mended.append(dict(zip(header, cells, strict=False), _line=line))
        elif "\n" in misfit.text:
            broken += _open_quote(line, misfit.text)
        else:
            reason = f"has {misfit.actual_columns} fields where the header has {len(header)}"
            broken.append(Broken(line, reason, misfit.text))
    rows = pa.concat_tables([rows, pa.Table.from_pylist(mended, rows.schema)])

    doubtful = {
        Kind.NUMBER: delimiter == ";" or layout.decimal == ",",
        Kind.INSTANT: layout.date_format,
    }
    kinds = {c: kind for c, title in header.items() if (kind := wanted.get(plain(title)))}
    written = sql.register(db, rows)
    rows = narrowed(rows, {c: kind for c, kind in kinds.items() if not doubtful.get(kind)})
    typed = not any(
        kind not in (Kind.ID, Kind.TEXT) and rows[c].type == pa.string()
        for c, kind in kinds.items()
    )
    return Raw(
        sql.register(db, rows), header, broken, delimiter, typed and not layout.select, written
    )


def _cells(record: str, delimiter: str) -> list[str]:
    if "\n" in record or len(record) > csv.field_size_limit():
        return []
    return next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])


def _parse(
    file: TextFile, above: int, names: list[str], delimiter: str, threads: bool = True
) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """The records from the header on that have as many fields as it, and those that do not."""
    misfits: list[arrow_csv.InvalidRow] = []

    def set_aside(record: arrow_csv.InvalidRow) -> str:
        misfits.append(record._replace(number=record.number - above - 1))
        return "skip"

    try:
        with file.utf8() as stream:
            rows = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=threads, block_size=BLOCK_BYTES, skip_rows=above, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=None if threads else set_aside,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid:
        if not threads:
            raise
        # Only a single thread knows a misfit's position.
        return _parse(file, above, names, delimiter, threads=False)
    return rows, misfits


def _line_numbers(
    rows: int,
    multiline: list[pa.ChunkedArray],
    misfits: list[arrow_csv.InvalidRow],
    first_line: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each row and each misfit starts, given that a quoted field may span lines."""
    if not misfits and not multiline:
        return np.arange(first_line, first_line + rows), np.arange(0)
    fits = np.ones(rows + len(misfits), bool)
    fits[[misfit.number for misfit in misfits]] = False
    spans = np.ones(len(fits), np.int64)
    spans[~fits] = [1 + misfit.text.count("\n") for misfit in misfits]
    for column in multiline:
        spans[fits] += pc.count_substring(column, "\n").to_numpy()
    lines = first_line + np.cumsum(spans) - spans
    return lines[fits], lines[~fits]


def _holds_rows(column: pa.ChunkedArray, delimiter: str, fields: int) -> pa.ChunkedArray:
    """Whether a cell's lines are really rows of the file, which a stray quote took in."""
    breaks = pc.count_substring_regex(column, r"\n[^\n]")
    filled = pc.greater_equal(
        pc.count_substring(column, delimiter), pc.multiply(breaks, fields - 1)
    )
    return pc.and_(pc.and_(pc.greater(breaks, 0), filled), pc.match_substring_regex(column, r"\d"))


def _open_quote(line: int, record: str) -> list[Broken]:
    """One entry a line, so that half a file cannot hide in one bad row."""
    reason = f"is part of a record that a quote on line {line} leaves open"
    return [Broken(line + n, reason, content) for n, content in enumerate(record.split("\n"))]
