"""DuckDB connections, and the quoting that keeps users' text out of SQL."""

import glob
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from touchline import clock
from touchline.errors import RunError
from touchline.storage import Place, passing_folder, replacing

if TYPE_CHECKING:
    import pandas as pd

Connection = duckdb.DuckDBPyConnection

_SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"
_serial = itertools.count()


@contextmanager
def connect(memory: str | None = None) -> Iterator[Connection]:
    """A quiet connection that works in UTC, downloads nothing and spills to a private folder."""
    with passing_folder() as spill:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(spill),
            "allocator_background_threads": True,  # else an idle connection keeps what it freed
            "async_threads": 0,  # reading ahead costs memory and gains nothing on a local disk
        }
        config |= {"memory_limit": memory} if memory else {}
        with duckdb.connect(config=config) as db:
            try:
                yield db.execute(_SESSION)
            except duckdb.IOException as error:
                raise OSError(str(error).splitlines()[0]) from error
            except duckdb.OutOfMemoryException as error:
                advice = "In a workspace, raise memory_gb; or see that TMPDIR has room."
                raise RunError(f"{str(error).splitlines()[0]}\n{advice}") from error


@contextmanager
def scratch(db: Connection) -> Iterator[Connection]:
    """A connection to the same database, whose own views and tables go when it closes."""
    with db.cursor() as cursor:
        yield cursor.execute(_SESSION)


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def texts(values: Iterable[object]) -> str:
    return "[" + ", ".join(map(text, values)) + "]"


def paths(files: Iterable[object]) -> str:
    """A list of exactly these files: DuckDB would read `[1]` in a name as a pattern."""
    return texts(glob.escape(str(file)) for file in files)


def parquet(files: Iterable[object]) -> str:
    """A relation of these files, whatever their folders are called."""
    return f"read_parquet({paths(files)}, hive_partitioning = false)"


def matches(cell: str, pattern: str, only_if: str) -> str:
    """Whether the whole cell has this pattern. A quick test first spares most cells the regex."""
    return f"if({only_if}, regexp_full_match({cell}, {text(pattern)}), false)"


def instant(micros: object) -> str:
    return f"make_timestamptz({micros}::BIGINT)"


def local_day(timestamp: str, zone: str) -> str:
    local = f"make_timestamp(epoch_us({timestamp}))"
    return f"({local if zone == 'UTC' else f'timezone({text(zone)}, {timestamp})'})::DATE"


def quarter_hour(timestamp: str) -> str:
    """Every zone's days begin on one, so grouping by it first saves most of `local_day`'s cost."""
    return instant(f"(epoch_us({timestamp}) // 900000000 * 900000000)")


def during(timestamp: str, first: date, last: date, zone: str) -> str:
    """A condition on whole local days that Parquet statistics can answer."""
    return between(timestamp, clock.day_start(first, zone), clock.day_end(last, zone))


def between(timestamp: str, start: datetime, end: datetime) -> str:
    low, high = instant(clock.micros(start)), instant(clock.micros(end))
    return f"{timestamp} >= {low} AND {timestamp} < {high}"


def view(db: Connection, query: str) -> str:
    """Give a query a fresh name."""
    return _create(db, "VIEW", query)


def table(db: Connection, query: str) -> str:
    """Run a query now, and keep its rows under a fresh name."""
    return _create(db, "TABLE", query)


def register(db: Connection, rows: Any) -> str:
    """Give an Arrow table a fresh name."""
    fresh = f"_rows{next(_serial)}"
    db.register(fresh, rows)
    return fresh


def columns(db: Connection, relation: str) -> dict[str, str]:
    """Each column's type, by name."""
    described = db.sql(f"FROM {relation}")
    return dict(zip(described.columns, map(str, described.types), strict=True))


def arrow(db: Connection, query: str) -> pa.Table:
    return db.sql(query).to_arrow_table()


def frame(db: Connection, query: str) -> pd.DataFrame:
    return arrow(db, query).to_pandas()


def records(db: Connection, query: str) -> list[dict[str, Any]]:
    return list(arrow(db, query).to_pylist())


def count(db: Connection, relation: str) -> int:
    return int(row(db, f"SELECT count(*) FROM {relation}")[0])


def save(db: Connection, query: str, path: Place) -> None:
    """As a Parquet file."""
    with replacing(path) as unfinished:
        db.execute(f"COPY ({query}) TO {text(unfinished)} (FORMAT parquet)")


def row(db: Connection, query: str) -> tuple[Any, ...]:
    return db.execute(query).fetchall()[0]


def _create(db: Connection, kind: str, query: str) -> str:
    fresh = f"_rows{next(_serial)}"
    db.execute(f"CREATE TEMP {kind} {fresh} AS {query}")
    return fresh
