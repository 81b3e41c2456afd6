"""Opening a file, a frame or an Arrow table as raw rows."""

import json
import lzma
import zipfile
import zlib
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from touchline import sql
from touchline.errors import InputError, unknown
from touchline.ingest import click_logs
from touchline.ingest.decoding import DECOMPRESSORS, TextFile
from touchline.ingest.delimited import HEADER_WITHIN_LINES, read_delimited
from touchline.ingest.lines import broken_lines, numbered_lines
from touchline.ingest.raw import Raw, Wanted, by_position, find_header, plain
from touchline.settings import Layout
from touchline.tables.source import Source

DELIMITED = {".csv", ".tsv", ".tab", ".txt"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
PARQUET = {".parquet", ".pq"}
EXCEL = {".xlsx", ".xlsm", ".xls"}
SUFFIXES = DELIMITED | JSON_LINES | PARQUET | EXCEL | set(DECOMPRESSORS)

DAMAGE = (
    CalamineError,
    EOFError,
    duckdb.InvalidInputException,
    lzma.LZMAError,
    pa.ArrowInvalid,
    UnicodeError,
    zipfile.BadZipFile,
    zlib.error,
)


def open_file(
    db: sql.Connection, path: Path, source: Source, layout: Layout, wanted: Wanted
) -> Raw | None:
    """None for an empty file."""
    suffix = (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()
    if suffix in PARQUET:
        return _parquet(db, path)
    if suffix in EXCEL:
        return _excel(db, path, layout.sheet, wanted)
    file = TextFile(path, layout.encoding)
    if file.empty:
        return None
    if suffix in JSON_LINES:
        return _json_lines(db, file)
    headless = click_logs.open_headless(db, file, click_logs.stem(path), source)
    return headless or read_delimited(db, file, wanted, layout)


def open_frame(db: sql.Connection, frame: Any) -> Raw:
    """A pandas frame, or anything that Arrow can take as a table."""
    if hasattr(frame, "iloc"):
        if levels := [name for name in frame.index.names if name and name not in frame]:
            frame = frame.reset_index(levels)
        titles, columns = list(map(str, frame)), [_array(series) for _, series in frame.items()]
    else:
        table = pa.table(frame)
        titles, columns = table.column_names, table.columns
    return _from_columns(db, titles, columns, first_line=1, typed=True)


def _array(series: Any) -> pa.Array:
    try:
        return pa.array(series)
    except pa.ArrowException, OverflowError:  # mixed types, which text can hold
        return pa.array(series.astype("string"))


def _from_columns(
    db: sql.Connection, titles: list[str], columns: list[pa.Array], first_line: int, typed: bool
) -> Raw:
    header = by_position(titles)
    lines = first_line + np.arange(len(columns[0]) if columns else 0)
    rows = pa.table([*columns, lines], [*header, "_line"])
    return Raw(sql.register(db, rows), header, typed=typed)


def _parquet(db: sql.Connection, path: Path) -> Raw:
    scan = f"read_parquet({sql.paths([path])}, hive_types_autocast = false)"
    titles = list(sql.columns(db, scan))
    header = by_position(titles)
    renamed = ", ".join(f"{sql.name(t)} AS {c}" for c, t in zip(header, titles, strict=True))
    rows = sql.view(db, f"SELECT {renamed}, file_row_number + 1 AS _line FROM {scan}")
    return Raw(rows, header, typed=True)


def _excel(db: sql.Connection, path: Path, sheet: str | None, wanted: Wanted) -> Raw | None:
    with CalamineWorkbook.from_path(path) as book:
        if sheet and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        sheets = {
            name: rows
            for name in ([sheet] if sheet else book.sheet_names)
            if (rows := _sheet_text(book, name))
        }
    if not sheets:
        return None
    tops = {name: find_header(rows[:HEADER_WITHIN_LINES], wanted) for name, rows in sheets.items()}
    found = {
        name: len(wanted.keys() & set(map(plain, sheets[name][top]))) for name, top in tops.items()
    }
    best, *tied = [name for name in found if found[name] == max(found.values())]
    if tied and found[best]:
        raise InputError(f"the sheets {[best, *tied]} all have the columns. Name one in `sheet`.")
    titles, *body = sheets[best][tops[best] :]
    columns = [pa.array([cells[n] for cells in body], pa.string()) for n in range(len(titles))]
    return _from_columns(db, titles, columns, first_line=tops[best] + 2, typed=False)


def _sheet_text(book: CalamineWorkbook, name: str) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return [list(map(_cell_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _json_lines(db: sql.Connection, file: TextFile) -> Raw | None:
    numbered = numbered_lines(db, file)
    whole = "(json_valid(text) AND ltrim(text) LIKE '{%')"
    misfits = f"SELECT _line, text FROM {numbered} WHERE NOT {whole}"
    broken = broken_lines(db, misfits, "is not one JSON object on one line")
    [structure] = sql.row(
        db, f"SELECT json_group_structure(text::JSON) FROM {numbered} WHERE {whole}"
    )
    if not structure or not (shapes := json.loads(structure)):
        if any(entry.content.strip() for entry in broken):
            raise InputError("it is not JSON Lines, which has one JSON object on each line.")
        return None
    header = by_position(list(shapes))
    # Plain values stay text, as in CSV: a long id must not become a float.
    fields = [
        f"json_transform(parts[{n}], {sql.text(json.dumps(shape))}) AS {column}"
        if isinstance(shape, dict | list)
        else f"parts[{n}] ->> '$' AS {column}"
        for n, (column, shape) in enumerate(zip(header, shapes.values(), strict=True), 1)
    ]
    pointers = sql.texts("/" + key.replace("~", "~0").replace("/", "~1") for key in shapes)
    rows = sql.table(
        db,
        f"""SELECT {", ".join(fields)}, _line
        FROM (SELECT json_extract(text, {pointers}) AS parts, _line FROM {numbered} WHERE {whole})
        """,
    )
    return Raw(rows, header, broken)
