"""Reading one file or frame as one source: its usable rows, and the rest with their reasons."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from touchline import limits, sql
from touchline.errors import InputError
from touchline.ingest import click_logs, formats, mapping
from touchline.ingest.raw import Broken, Raw, excerpt
from touchline.ingest.totals import SKIPPED, TOTALS
from touchline.ingest.values import Parser
from touchline.settings import Layout
from touchline.tables.ads import AD_LOGS
from touchline.tables.source import Source
from touchline.tables.sources import CONVERTS, TOUCHPOINTS

SHOWN_LINES = 5
FEW_ROWS = 20_000  # which are quicker to keep than their parsing is to plan again
BAD_ROWS = pa.schema({"line": pa.int64(), "reason": pa.string(), "content": pa.string()})
# A line with nothing in it, or a spreadsheet's totals.
NOT_DATA = rf"(?i)^[^\pL\pN]*($|{TOTALS} *([,;|\t\"]|$))"


@dataclass(frozen=True)
class Reading:
    parsed: str  # a relation of every row that could be split into fields, with `_fault`
    rows: str  # the usable ones, with `_line`
    converting: str  # of touchpoints, the usable ones that are conversions or refunds
    fields: list[str]  # the source's columns that the file has
    good_rows: int
    bad: pa.Table

    def complaint(self, max_bad_share: float) -> str | None:
        """Why the file must be stopped, if it must."""
        if len(self.bad) <= max_bad_share * (self.good_rows + len(self.bad)):
            return None
        if not max_bad_share:
            return f"{self.losses()}\nMend them."
        return (
            f"{self.losses(f', over the limit of {100 * max_bad_share:g}%')}\n"
            "Mend them, or raise max_bad_share (--max-bad-share) to go on without them."
        )

    def losses(self, remark: str = "") -> str:
        bad, total = len(self.bad), len(self.bad) + self.good_rows
        lines = [
            f"  line {row['line']}: {row['reason']}: {excerpt(row['content'])}"
            for row in self.bad.slice(0, SHOWN_LINES).to_pylist()
        ]
        more = [f"  and {bad - SHOWN_LINES:,} more"] if bad > SHOWN_LINES else []
        summary = f"{bad:,} of {total:,} rows ({bad / total:.1%}) cannot be used{remark}:"
        return "\n".join([summary, *lines, *more])


def read(
    db: sql.Connection, given: Any, source: Source, layout: Layout, excused: Collection[str] = ()
) -> Reading:
    """`given` is a Path or a frame. Raises InputError if no row at all can be trusted."""
    mapping.check_layout(source, layout)
    wanted = mapping.wanted_titles(source, layout)
    try:
        if not isinstance(given, Path):
            raw = formats.open_frame(db, given)
        elif opened := formats.open_file(db, given, source, layout, wanted):
            raw = opened
        else:
            nothing = dict.fromkeys(source.needed, pa.array([], pa.string()))
            raw, layout = formats.open_frame(db, nothing), Layout()
        if source.name == AD_LOGS.name:
            layout = click_logs.with_usual_titles(db, raw, layout)
        source, layout = mapping.with_further_columns(raw, source, layout)
        return _screen(
            db, raw, mapping.map_columns(db, raw, source, layout, excused), source, layout
        )
    except (*formats.DAMAGE, OSError, duckdb.Error) as error:
        if isinstance(error, InputError | duckdb.OutOfMemoryException) or _machine_fault(error):
            raise
        cause = str(error).splitlines()[0]
        raise InputError(f"it cannot be read, and may be damaged or cut short: {cause}") from None


def _machine_fault(error: Exception) -> bool:
    """A full disk is no fault of the file, and must not be held against it."""
    return bool(getattr(error, "errno", None)) or "No space left" in str(error)


def _screen(db: sql.Connection, raw: Raw, mapped: str, source: Source, layout: Layout) -> Reading:
    query = Parser(db, mapped, layout, raw.delimiter).parse(source)
    lazy = raw.typed and sql.count(db, raw.rows) > FEW_ROWS
    parsed = sql.view(db, query) if lazy else sql.table(db, query)
    # One scan of a large log finds both of the rare kinds of row.
    touchpoints = source is TOUCHPOINTS
    converts = CONVERTS if touchpoints else "false"
    kept = "* EXCLUDE (channel, campaign, touch_type, _faulty)" if touchpoints else "_line, _fault"
    rare = sql.table(db, f"SELECT {kept} FROM {parsed} WHERE _faulty OR {converts}")
    total = sql.count(db, parsed)
    faulty, fault = sql.row(db, f"SELECT count(_fault), min(_fault) FROM {rare}")
    limits.BAD_ROWS.check(faulty, f"one where {fault}")
    usable = "WHERE _fault IS NULL" if faulty else ""
    return Reading(
        parsed=parsed,
        rows=sql.view(db, f"SELECT * EXCLUDE (_fault, _faulty) FROM {parsed} {usable}"),
        converting=sql.view(db, f"SELECT * EXCLUDE (_fault) FROM {rare} {usable}"),
        fields=[name for name in sql.columns(db, mapped) if name in source.names],
        good_rows=total - faulty,
        bad=_bad_rows(db, raw, rare) if faulty or raw.broken else BAD_ROWS.empty_table(),
    )


def _bad_rows(db: sql.Connection, raw: Raw, rare: str) -> pa.Table:
    broken = pa.Table.from_pylist(list(map(Broken._asdict, raw.broken)), BAD_ROWS)
    cells = ", ".join(f"coalesce({column}::VARCHAR, '')" for column in raw.header)
    delimiter = raw.delimiter or ","
    titles = delimiter.join(raw.header.values())
    return sql.arrow(
        db,
        f"""FROM (
            FROM {sql.register(db, broken)}
            UNION ALL
            SELECT _line, _fault, concat_ws({sql.text(delimiter)}, {cells})
            FROM {raw.written or raw.rows} JOIN (SELECT _line, _fault FROM {rare}) USING (_line)
            WHERE _fault <> {SKIPPED}
        )
        WHERE NOT regexp_matches(content, {sql.text(NOT_DATA)}) AND content <> {sql.text(titles)}
        ORDER BY line""",
    )
