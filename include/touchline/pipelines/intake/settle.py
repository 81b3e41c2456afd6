"""Bringing a source's table into line with the files delivered to it."""

from bisect import bisect
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import pyarrow as pa

from touchline import clock, sql
from touchline.engine import Engine
from touchline.ingest import repeats
from touchline.lake import Lake, Stored
from touchline.pipelines.intake.manifest import Manifest
from touchline.tables.source import PARTITION, Source

FILES = pa.schema(
    {"delivery": pa.int64(), "feed": pa.string(), "file": pa.string(), "recency": pa.int64()}
)


@dataclass(frozen=True)
class Delivered:
    source: Source
    stored: Stored
    files: pa.Table  # those that count
    has_ids: bool

    def and_namesakes(self, db: sql.Connection, rows: str) -> str:
        """Also any rows with the same id as one of these, for a repeat may lie on another day."""
        if not self.has_ids:
            return rows
        every, id_ = self.stored.view(db), self.source.id
        return f"""(FROM {rows} WHERE {id_} IS NULL
            UNION ALL FROM {every} WHERE {id_} IN (SELECT {id_} FROM {rows}))"""

    def standing(self, db: sql.Connection, rows: str) -> str:
        live = sql.view(db, f"FROM {rows} JOIN {sql.register(db, self.files)} USING (delivery)")
        further = [n for n in self.stored.schema.names if n not in self.source.delivered.names]
        source = self.source.widened(further)
        columns = [*map(sql.name, source.names), "feed", "file", "line"]
        columns += [f"{PARTITION} AS utc_date"] * bool(source.table.partition)
        return f"SELECT {', '.join(columns)} FROM ({repeats.standing(source, live)})"

    def rewrite(self, lake: Lake, days: list[date]) -> None:
        with lake.connect() as db:
            rows = self.standing(db, self.and_namesakes(db, self.stored.on(days).view(db)))
            query = f"FROM ({rows}) WHERE utc_date IN {sql.texts(days)}::DATE[]"
            lake.replace_days(self.source.table, db.sql(query).to_arrow_reader(), days)


def settle(
    db: sql.Connection,
    lake: Lake,
    engine: Engine,
    source: Source,
    manifest: Manifest,
    steady: Collection[int],
    zone: str,
) -> date | None:
    """Rewrite the days that any delivery but the `steady` ones bears on, and return the first.

    That takes in new deliveries, replaced ones, and those that a crash left with no record.
    """
    files = [vars(record) | {"recency": n} for n, record in enumerate(manifest.of(source.name))]
    has_ids = any(source.id in r.fields for r in manifest.records if r.source == source.name)
    stored = lake.open(source.delivered)
    delivered = Delivered(source, stored, pa.Table.from_pylist(files, FILES), has_ids)
    facts = lake.facts(source.delivered, "min.delivery", "max.delivery", "num_records")
    suspects = replace(stored, files=_unsteady(facts, manifest, {*steady}))
    moved = delivered.and_namesakes(db, f"(FROM {suspects.view(db)} WHERE {other_than(steady)})")
    if not source.table.partition:
        first = f"min(coalesce({source.time or 'NULL'}, DATE '{clock.EPOCH.date()}'))"
        changes_from: date | None = sql.row(db, f"SELECT {first} FROM {moved}")[0]
        rows = db.sql(delivered.standing(db, stored.view(db)))
        lake.replace(source.table, rows.to_arrow_reader(), where=None)
        return changes_from

    query = f"SELECT utc_date, min(timestamp) FROM {moved} GROUP BY 1 ORDER BY 1"
    if not (earliest := dict(db.execute(query).fetchall())):
        return None
    sizes = Counter[date]()
    for file, (*_, count) in facts.items():
        sizes[Stored.day_of(file)] += count
    if len(groups := engine.groups({day: sizes[day] for day in earliest})) == 1:
        delivered.rewrite(lake, groups[0])
    else:
        nothing = delivered.standing(db, stored.on([]).view(db))
        lake.append(source.table, sql.arrow(db, nothing))  # so that no worker changes its columns
        list(engine.each(partial(delivered.rewrite, lake.for_workers()), groups))
    return clock.local_day(min(time or clock.EPOCH for time in earliest.values()), zone)


def drop_strays(lake: Lake, source: Source, zone: str) -> None:
    """Undo what a pass that was cut short has left. Compaction would hide it among other rows."""
    manifest = Manifest.read(lake)
    live = {record.delivery for record in manifest.of(source.name)}
    facts = lake.facts(source.delivered, "min.delivery", "max.delivery", "num_records")
    suspects = replace(lake.open(source.delivered), files=_unsteady(facts, manifest, live))
    with lake.connect() as db:
        if sql.count(db, f"(FROM {suspects.view(db)} WHERE {other_than(live)})"):
            settle(db, lake, Engine(), source, manifest, live, zone)
            lake.delete(source.delivered, other_than(live))


def other_than(deliveries: Collection[int]) -> str:
    return f"delivery NOT IN ({', '.join(map(str, [0, *deliveries]))})"


def _unsteady(facts: dict[str, tuple[int, ...]], manifest: Manifest, steady: set[int]) -> list[str]:
    """The files that may hold other deliveries. Opening the rest would cost more as a lake ages."""
    others = sorted({record.delivery for record in manifest.records} - steady)
    return [
        file
        for file, (low, high, _) in facts.items()
        if not {low, high} <= steady or bisect(others, low) != bisect(others, high)
    ]
