"""Reading the files and frames that a caller names, with no workspace."""

import logging
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from touchline import sql
from touchline.attribution.log import Log, as_conversions
from touchline.attribution.refusals import refuse_zeros_for_all
from touchline.errors import InputError, MissingColumnsError
from touchline.ingest import inbox, reader, repeats
from touchline.settings import Layout, Settings
from touchline.tables import SOURCES
from touchline.tables.source import Source
from touchline.tables.sources import CONVERTS, LIFT_TESTS, PATHS, SPEND, TOUCHPOINTS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    rows: str
    converting: str
    fields: set[str]


def open_given(
    db: sql.Connection,
    touches: Any,
    others: dict[str, Any],
    layouts: dict[str, Layout],
    settings: Settings,
) -> Log | str:
    """A log, or the relation of a table of paths."""
    # One mapping serves every input, so a mapped column need only be in one of them.
    names = [TOUCHPOINTS.name, *others]
    mapped = {field: title for name in names for field, title in layouts[name].columns.items()}
    excused = mapped if others else {}
    try:
        touched = read_all(db, touches, TOUCHPOINTS, layouts[TOUCHPOINTS.name], excused)
    except MissingColumnsError as not_a_log:
        try:
            paths = read_all(db, touches, PATHS, layouts[PATHS.name], ())
        except MissingColumnsError as not_paths:
            raise (
                not_paths if re.search(r"(?i)has:.*\bpath\b", str(not_paths)) else not_a_log
            ) from None
        if others:
            raise InputError(f"A table of paths cannot be joined with {min(others)}.") from None
        return paths.rows
    read = {n: read_all(db, given, SOURCES[n], layouts[n], excused) for n, given in others.items()}
    if missing := mapped.keys() - touched.fields.union(*(given.fields for given in read.values())):
        raise InputError(f"No input has a column {mapped[min(missing)]!r} for {min(missing)}.")
    rows: dict[str, Any] = {name: given.rows for name, given in read.items()}
    if "conversions" not in rows:
        if not touched.fields & {"conversion", "value"}:
            raise InputError(
                "The log has no `conversion` or `value` column. Map yours with "
                "--column value=NAME, or give the conversions with --conversions FILE."
            )
        refuse_zeros_for_all(db, touched.converting, touched.rows)
        rows["conversions"] = as_conversions(touched.converting)
    return Log(db, settings, touched.rows, touched.fields, **rows)


def read_all(
    db: sql.Connection,
    given: Any,
    source: Source,
    layout: Layout,
    excused: Collection[str],
    located: bool = False,
) -> Given:
    """A frame, a file, a folder or a list of them, oldest first, with repeats settled.

    If `located`, the rows are sure to have `file` and `line`.
    """
    each = parts(given, source)
    readings = [_read(db, part, source, layout, excused) for part in each]
    fields = dict.fromkeys(field for reading in readings for field in reading.fields)
    names = [part.name if isinstance(part, Path) else "the frame" for part in each]
    names = [name + f" ({n + 1})" * (names.count(name) > 1) for n, name in enumerate(names)]
    every = " UNION ALL BY NAME ".join(
        f"""SELECT * EXCLUDE (_line), _line AS line, '' AS feed, {sql.text(name)} AS file,
            {n} AS recency FROM {reading.rows}"""
        for n, (name, reading) in enumerate(zip(names, readings, strict=True))
    )
    may_repeat = source.id in fields or source.newest_by or source in (SPEND, LIFT_TESTS)
    if len(readings) == 1 and not may_repeat:
        rows = f"(SELECT * EXCLUDE (recency) FROM ({every}))" if located else readings[0].rows
        return Given(rows, readings[0].converting, {*fields})
    rows = sql.table(db, repeats.standing(source.widened(fields), sql.view(db, every)))
    return Given(rows, f"(FROM {rows} WHERE {CONVERTS})", {*fields})


def parts(given: Any, source: Source) -> list[Any]:
    if isinstance(given, list | tuple) and given:
        return [part for each in given for part in parts(each, source)]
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
    if not (paths := [file.path for file in files if inbox.readable(file.path)]):
        raise InputError(f"{path}: no CSV, JSON Lines, Parquet or Excel file in it.")
    return paths


def _read(
    db: sql.Connection, part: Any, source: Source, layout: Layout, excused: Collection[str]
) -> reader.Reading:
    name = part if isinstance(part, Path) else f"The {source.name}"
    try:
        reading = reader.read(db, part, source, layout, excused)
    except (InputError, OSError) as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{name}: {error}") from None
    if complaint := reading.complaint(layout.max_bad_share or 0):
        raise InputError(f"{name}: {complaint}")
    if not reading.good_rows and not reading.bad:
        log.warning("%s: no rows.", name)
    if reading.bad:
        log.warning("%s: %s", name, reading.losses(" and are left out"))
    return reading
