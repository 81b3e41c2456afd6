"""CSV and its kin, read as text, with each row's true line number."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from touchline import limits, sql
from touchline.ingest.decoding import TextFile
from touchline.ingest.narrowing import Pieces
from touchline.ingest.raw import Broken, Raw, Wanted, by_position, excerpt, find_header, plain
from touchline.settings import Layout
from touchline.tables.schema import Kind

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
CUT_NUMBER = r"(^|,)[^\d,]{0,4}\d{1,3},\d{2,3}(\.\d+)?[^\d,]{0,4}(,|$)"
BLOCK_BYTES = 1 << 24


def read_delimited(
    db: sql.Connection, file: TextFile, wanted: Wanted, layout: Layout
) -> Raw | None:
    head = file.head(HEADER_WITHIN_LINES)
    if not any(map(str.strip, head)):
        return None
    above = find_header([re.split(f"[{DELIMITERS}]", line) for line in head], wanted)
    # Of the delimiters, the one that brings out most of our titles: a title may hold another.
    splits = {mark: _cells(head[above], mark) for mark in DELIMITERS}
    delimiter = max(
        splits, key=lambda mark: (len(wanted.keys() & map(plain, splits[mark])), len(splits[mark]))
    )
    header = by_position(_cells(head[above], delimiter))
    doubtful = {
        Kind.NUMBER: delimiter == ";" or layout.decimal == ",",
        Kind.INSTANT: layout.date_format,
    }
    kinds = {c: kind for c, title in header.items() if (kind := wanted.get(plain(title)))}
    kept = Pieces(db, {c: kind for c, kind in kinds.items() if not doubtful.get(kind)})
    first_line, broken = above + 1, list[Broken]()
    for rows, misfits in _pieces(file, above, list(header), delimiter, kept.piece_bytes):
        lines = _Lines.of(rows, misfits, first_line)
        rows = _sound_rows(rows, misfits, lines, header, delimiter, broken)
        kept.add(rows if first_line > above + 1 else rows.slice(1))
        first_line = lines.following
    typed = all(kind in (Kind.ID, Kind.TEXT) or c in kept.types for c, kind in kinds.items())
    rows, written = kept.relations()
    return Raw(rows, header, broken, delimiter, typed and not layout.select, written)


class _Lines(NamedTuple):
    """Where each row and each misfit of a piece starts, given that a field may span lines."""

    rows: NDArray[np.int64]
    misfits: NDArray[np.int64]
    following: int
    multiline: list[pa.ChunkedArray]

    @classmethod
    def of(cls, rows: pa.Table, misfits: list[arrow_csv.InvalidRow], first: int) -> Self:
        multiline = [
            column
            for column in rows.columns
            if any(b"\n" in chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
        ]
        if not misfits and not multiline:
            return cls(np.arange(first, first + len(rows)), np.arange(0), first + len(rows), [])
        fits = np.ones(len(rows) + len(misfits), bool)
        fits[[misfit.number for misfit in misfits]] = False
        spans = np.ones(len(fits), np.int64)
        spans[~fits] = [1 + misfit.text.count("\n") for misfit in misfits]
        for column in multiline:
            spans[fits] += pc.count_substring(column, "\n").to_numpy()
        lines = first + np.cumsum(spans) - spans
        return cls(lines[fits], lines[~fits], first + int(spans.sum()), multiline)


def _sound_rows(
    rows: pa.Table,
    misfits: list[arrow_csv.InvalidRow],
    lines: _Lines,
    header: dict[str, str],
    delimiter: str,
    broken: list[Broken],
) -> pa.Table:
    """With `_line`. What cannot be a row is added to `broken`."""
    rows = rows.append_column("_line", pa.array(lines.rows))
    if lines.multiline:
        holding = (_holds_rows(column, delimiter, len(header)) for column in lines.multiline)
        swallowing = reduce(pc.or_, holding)
        for *cells, line in (row.values() for row in rows.filter(swallowing).to_pylist()):
            broken += _open_quote(line, delimiter.join(cells))
        rows = rows.filter(pc.invert(swallowing))

    titled = max((n + 1 for n, title in enumerate(header.values()) if title), default=0)
    if delimiter == "," and titled < len(header):
        rows = _without_cut_numbers(rows, titled, broken)
    mended = []
    for line, misfit in zip(lines.misfits.tolist(), misfits, strict=True):
        cells = _cells(misfit.text, delimiter)
        if len(cells) >= titled and not "".join(cells[titled:]).strip():
            # Only empty trailing cells differ from the header.
            mended.append(dict(zip(header, cells, strict=False), _line=line))
        elif "\n" in misfit.text:
            broken += _open_quote(line, misfit.text)
        else:
            reason = f"has {misfit.actual_columns} fields where the header has {len(header)}"
            broken.append(Broken(line, reason, misfit.text))
    return pa.concat_tables([rows, pa.Table.from_pylist(mended, rows.schema)])


def _without_cut_numbers(rows: pa.Table, titled: int, broken: list[Broken]) -> pa.Table:
    """An unquoted 1,200 pushes a cell under a trailing column that has no title."""
    text = pc.binary_join_element_wise(*rows.columns[: titled + 1], ",")
    cut = pc.and_(pc.not_equal(rows[titled], ""), pc.match_substring_regex(text, CUT_NUMBER))
    reason = "has a cell under no title, and a comma that may be within a number"
    for line, content in zip(rows["_line"].filter(cut), text.filter(cut), strict=True):
        broken.append(Broken(line.as_py(), reason, content.as_py()))
    return rows.filter(pc.invert(cut))


def _cells(record: str, delimiter: str) -> list[str]:
    if "\n" in record or len(record) > csv.field_size_limit():
        return []
    return next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])


def _pieces(
    file: TextFile, above: int, names: list[str], delimiter: str, size: int
) -> Iterator[tuple[pa.Table, list[arrow_csv.InvalidRow]]]:
    """From the header on: the records that have as many fields as it, and those that do not."""
    misfits: deque[arrow_csv.InvalidRow] = deque()
    batches, held, done = list[pa.RecordBatch](), 0, above + 1

    def set_aside(record: arrow_csv.InvalidRow) -> str:
        misfits.append(record)
        return "skip"

    def piece() -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        rows, own = pa.Table.from_batches(batches, reader.schema), list[arrow_csv.InvalidRow]()
        while misfits and misfits[0].number - done <= len(rows) + len(own):  # it reads ahead
            own.append(misfits[0]._replace(number=misfits.popleft().number - done))
        return rows, own

    with file.utf8() as stream:
        # Only a single thread knows a misfit's position.
        reader = arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=above, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        for batch in reader:
            if misfits:
                limits.BAD_ROWS.check(len(misfits), excerpt(misfits[-1].text))
            if held > size:
                yield (made := piece())
                batches, held, done = [], 0, done + sum(map(len, made))
                del made
            batches.append(batch)
            held += batch.nbytes
        yield piece()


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
