"""The checks that every job runs on what came in."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, datetime

import pandas as pd

from touchline import clock, sql
from touchline.lake import Stored
from touchline.pipelines.arrival import Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.intake import Manifest
from touchline.quality.checks import Check, empty, within
from touchline.tables.source import Source
from touchline.tables.sources import SPEND

REBUILD = "Ingest never writes such rows: see what else writes to the lake."


def check_arrival(audit: Audit, awaited: Mapping[date, Missing]) -> None:
    feeds = [
        {"date": day, "feed": feed, "missing": why}
        for day, missing in awaited.items()
        for feed, why in missing.items()
    ]
    advice = "Deliver the data and run again, or give a feed that has ended an `until` date."
    audit.judge(
        pd.DataFrame(feeds), Check("arrival", *empty("missing"), "data has not arrived", advice)
    )


def check_files(
    audit: Audit,
    manifest: Manifest,
    sources: Iterable[Source],
    days_used: Callable[[str, date], Collection[date]],
) -> None:
    """`days_used` gives the days of a source that one day's result rests on."""
    names = {source.name for source in sources}
    stopped = [
        {
            "date": day,
            "data_date": at_fault,
            "file": record.file,
            "stopped": record.message,
            "written_at": record.modified_at,
        }
        for record in manifest.stopped
        if record.source in names
        for day in audit.days
        for at_fault in {*(record.days or [day])} & {*days_used(record.source, day)}
    ]
    advice = "Mend the file or take it out of the inbox."
    why = "a file that it needs was stopped"
    audit.judge(pd.DataFrame(stopped), Check("stopped_files", *empty("stopped"), why, advice))

    lossy = [
        {"date": day, "file": record.file, "bad_rows": record.bad_rows}
        for record in manifest.live.values()
        if record.source in names
        for day in {*record.days} & {*audit.days}
    ]
    why = "rows are in quarantine"
    audit.judge(
        pd.DataFrame(lossy), Check("quarantine", *within("bad_rows", 0, 0), why, blocks=False)
    )


def check_source(
    audit: Audit, db: sql.Connection, source: Source, stored: Stored, start: datetime, end: datetime
) -> bool:
    """Judge the rows from `start` to `end`. False if the table cannot even be read as declared."""
    if not _check_schema(audit, stored):
        return False
    zone, days = audit.run.settings.timezone, f"{sql.texts(audit.days)}::DATE[]"
    if source.time == "timestamp":
        key = ["date", "identity"] if source.id else []
        first, *later = clock.days_from(clock.local_day(start, zone), clock.cutoff_day(end, zone))
        day = sql.local_day("timestamp", zone) if later else f"DATE '{first}'"
        batch = f"""SELECT *, {day} AS date, {source.identity} AS identity
            FROM {stored.between(db, start, end)}"""
    elif source.time:
        key, batch = ["feed", "file", "line"] if source is SPEND else [], f"FROM {stored.view(db)}"
    else:  # it bears on every day, and is judged with the last
        key, batch = [], f"SELECT *, DATE '{audit.days[-1]}' AS date FROM {stored.view(db)}"
    batch = sql.view(db, f"FROM ({batch}) WHERE date IN {days}")
    audit.judge_table(db, source.table, batch, key, REBUILD)
    return True


def _check_schema(audit: Audit, stored: Stored) -> bool:
    found = {field.name: str(field.type) for field in stored.schema}
    columns = [
        {"date": day, "column": f.name, "declared": str(f.type), "found": found.get(f.name, "none")}
        for day in audit.days
        for f in stored.table.schema
    ]
    equal = "expect_column_pair_values_to_be_equal", {"column_A": "declared", "column_B": "found"}
    name, why = f"{stored.table.name}.schema", "the table's columns are not as declared"
    return audit.judge(pd.DataFrame(columns), Check(name, *equal, why, REBUILD))
