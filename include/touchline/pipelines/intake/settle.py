"""Bringing a source's table into line with the files delivered to it."""

from collections.abc import Collection
from datetime import date

import pyarrow as pa

from touchline import clock, sql
from touchline.ingest import repeats
from touchline.lake import Lake
from touchline.pipelines.intake.manifest import Manifest
from touchline.tables.source import PARTITION, Source


def settle(
    db: sql.Connection,
    lake: Lake,
    source: Source,
    manifest: Manifest,
    steady: Collection[int],
    zone: str,
) -> date | None:
    """Rewrite the days that any delivery but the `steady` ones bears on, and return the first.

    That takes in new deliveries, replaced ones, and those that a crash left with no record.
    """
    files = pa.Table.from_pylist(
        [
            {"delivery": record.delivery, "feed": record.feed, "file": record.file, "recency": n}
            for n, record in enumerate(manifest.of(source.name))
        ],
        pa.schema(
            {
                "delivery": pa.int64(),
                "feed": pa.string(),
                "file": pa.string(),
                "recency": pa.int64(),
            }
        ),
    )
    delivered = lake.view(db, source.delivered)
    further = [name for name in sql.columns(db, delivered) if name not in source.delivered.names]

    def and_namesakes(where: str) -> str:
        """The rows that match, and any with the same id: a repeat may lie on another day."""
        if source.id and any(source.id in r.fields for r in manifest.records):
            where += f" OR {source.id} IN (SELECT {source.id} FROM {delivered} WHERE {where})"
        return f"(FROM {delivered} WHERE {where})"

    def standing(rows: str) -> str:
        live = sql.view(db, f"FROM {rows} JOIN {sql.register(db, files)} USING (delivery)")
        return repeats.standing(source.widened(further), live)

    moved = and_namesakes(other_than(steady))
    if not source.table.partition:
        first = f"min(coalesce({source.time or 'NULL'}, DATE '{clock.EPOCH.date()}'))"
        changes_from: date | None = sql.row(db, f"SELECT {first} FROM {moved}")[0]
        columns = ", ".join(map(sql.name, [*source.table.names, *further]))
        rows = f"SELECT {columns} FROM ({standing(delivered)})"
        lake.replace(source.table, sql.arrow(db, rows), where=None)
        return changes_from
    earliest = dict(
        db.execute(f"SELECT utc_date, min(timestamp) FROM {moved} GROUP BY 1").fetchall()
    )
    if not earliest:
        return None
    on_days = f"utc_date IN {sql.texts(earliest)}::DATE[]"
    rows = f"""SELECT *, {PARTITION} AS utc_date
        FROM ({standing(and_namesakes(on_days))}) WHERE {on_days}"""
    lake.replace_days(source.table, db.sql(rows).to_arrow_reader(), earliest)
    return clock.local_day(min(time or clock.EPOCH for time in earliest.values()), zone)


def other_than(deliveries: Collection[int]) -> str:
    return f"delivery NOT IN ({', '.join(map(str, [0, *deliveries]))})"
