"""Rows go to standard output; progress goes to standard error."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from touchline.cli.options import Format
from touchline.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from touchline.pipelines.progress import Track

TABLE_ROWS = 500
FORMULA = re.compile(r"(?![-+]?[\d.]*$)[-+=@\t\r]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_frame(frame: pd.DataFrame, form: Format, digits: int = 3) -> None:
    import pyarrow as pa

    print_rows(pa.Table.from_pandas(frame, preserve_index=False), form, digits)


def print_rows(rows: pa.Table, form: Format, digits: int = 3) -> None:
    """A table shows so many `digits` of a number under 1."""
    names = rows.column_names
    if form is Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(names)
        writer.writerows(map(_csv_cell, row) for row in _tuples(rows))
    elif form is Format.JSON:
        objects = (dict(zip(names, map(_json_cell, row), strict=True)) for row in _tuples(rows))
        lines = (json.dumps(row, ensure_ascii=False, default=str) for row in objects)
        print("[" + ",\n ".join(lines) + "]")
    else:
        _print_table(rows, digits)


def _tuples(rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in rows.to_batches(10_000):
        try:
            columns = [column.to_pylist() for column in batch.columns]
        except OverflowError:
            raise InputError("A date is not within years 1 to 9999. Cast it to text.") from None
        yield from zip(*columns, strict=True)


def _json_cell(value: Any) -> Any:
    if isinstance(value, list | tuple):  # a map is a list of pairs
        return list(map(_json_cell, value))
    if isinstance(value, dict):
        return {name: _json_cell(item) for name, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(_json_cell(value), ensure_ascii=False, default=str)
    # A spreadsheet would run such a name as a formula.
    if isinstance(value, str) and FORMULA.match(value):
        return "'" + value
    return value.isoformat() if isinstance(value, date) else value


def _shown(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 or value == 0 else f"{value:.{digits}g}"
    if isinstance(value, list):
        return ", ".join(_shown(item, digits) for item in value)
    return "" if value is None else CONTROL.sub("\ufffd", str(value))


def _print_table(rows: pa.Table, digits: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for field in rows.schema:
        is_number = str(field.type).startswith(("double", "float", "int", "decimal"))
        table.add_column(
            Text(field.name), justify="right" if is_number else "left", overflow="fold"
        )
    for row in _tuples(rows.slice(0, TABLE_ROWS)):
        table.add_row(*(Text(_shown(value, digits)) for value in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
    if len(rows) > TABLE_ROWS:
        print(f"{TABLE_ROWS} of {len(rows):,} rows; --format csv prints all.", file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Track]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def track[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
            task = progress.add_task(description, total=len(items))
            yield from progress.track(items, task_id=task)
            progress.remove_task(task)

        yield track
