"""Reading the files and frames that a caller names, with no workspace."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from touchline import sql
from touchline.errors import InputError
from touchline.ingest import inbox, reader, repeats
from touchline.settings import Layout
from touchline.tables.sources import CONVERTS, SPEND, Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    rows: str
    converting: str
    fields: set[str]


def read_given(
    db: sql.Connection, given: Any, source: Source, layout: Layout, excused: Collection[str]
) -> Given:
    """A frame, a file, a folder or a list of them, oldest first, with repeats settled."""
    readings = [_read(db, part, source, layout, excused) for part in _parts(given, source)]
    fields = {field for reading in readings for field in reading.fields}
    if len(readings) == 1 and source.id not in fields and source is not SPEND:
        return Given(readings[0].rows, readings[0].converting, fields)
    every = " UNION ALL ".join(
        f"SELECT *, _line AS line, '' AS feed, '' AS file, {n} AS recency FROM {reading.rows}"
        for n, reading in enumerate(readings)
    )
    rows = sql.table(db, repeats.standing(source, sql.view(db, every)))
    return Given(rows, f"(FROM {rows} WHERE {CONVERTS})", fields)


def _parts(given: Any, source: Source) -> list[Any]:
    if isinstance(given, list | tuple) and given:
        return [part for each in given for part in _parts(each, source)]
    if not isinstance(given, str | os.PathLike):
        if not hasattr(given, "__arrow_c_stream__") or getattr(given, "ndim", 2) != 2:
            raise InputError(
                f"Give the {source.name} as a path, a pandas frame or an Arrow table, "
                f"not {type(given).__name__}."
            )
        return [given]
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not path.is_dir():
        return [path]
    files = sorted(inbox.list_files(path), key=lambda file: file.modified_at)
    if not (paths := [file.path for file in files if file.readable]):
        raise InputError(f"{path}: no CSV, JSON Lines, Parquet or Excel file in it.")
    return paths


def _read(
    db: sql.Connection, part: Any, source: Source, layout: Layout, excused: Collection[str]
) -> reader.Reading:
    name = part if isinstance(part, Path) else f"The {source.name}"
    try:
        reading = reader.read(db, part, source, layout, excused)
    except (InputError, OSError) as error:
        raise InputError(f"{name}: {error}") from None
    if complaint := reading.complaint(layout.max_bad_share or 0):
        raise InputError(f"{name}: {complaint}")
    if not reading.good_rows and not reading.bad:
        log.warning("%s: no rows.", name)
    if reading.bad:
        log.warning("%s: %s", name, reading.losses(" and are left out"))
    return reading
