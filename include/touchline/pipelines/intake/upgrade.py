"""Bringing a lake of an earlier format up to date. If that is cut short, it is simply redone."""

import logging
from dataclasses import asdict

from touchline import clock, sql
from touchline.engine import Engine
from touchline.ingest import keys
from touchline.lake import Lake
from touchline.lake.marker import FORMAT, Marker
from touchline.pipelines.intake.manifest import Manifest
from touchline.pipelines.intake.settle import settle
from touchline.tables import SOURCES
from touchline.tables.records import FILES
from touchline.tables.source import Source

log = logging.getLogger(__name__)


def upgrade(db: sql.Connection, lake: Lake, engine: Engine, zone: str) -> None:
    if (marker := Marker.read(lake.root)).format == FORMAT:
        return
    for source in SOURCES.values():
        _respell_keys(db, lake, engine, source, zone)
    marker.format = FORMAT
    marker.save(lake.root)


def _respell_keys(
    db: sql.Connection, lake: Lake, engine: Engine, source: Source, zone: str
) -> None:
    """Format 1 kept 11.0 as it was written, which would not meet the 11 of files read now."""
    names = [field.name for field in source.fields if keys.is_key(field)]
    floats = " OR ".join(["false", *map(keys.is_float, names)])
    stored = lake.open(source.delivered)
    both = (own.view(db) for own in (stored, lake.open(source.table)) if own.files)
    if not any(sql.count(db, f"(FROM {rows} WHERE {floats})") for rows in both):
        return
    log.warning("Rewriting ids such as 11.0 as 11 in %s. Its days become stale.", source.name)
    manifest = Manifest.read(lake)
    # Recorded first, since a second try may find nothing left to tell it of the change.
    change = {"sequence": manifest.sequence + 1, "changes_from": clock.EPOCH.date()}
    lake.record(FILES, [asdict(record) | change for record in manifest.of(source.name)[-1:]])

    respelled = ", ".join(f"{keys.whole(name)} AS {name}" for name in names)
    lake.rewrite(db, stored, floats, lambda rows: f"SELECT * REPLACE ({respelled}) FROM {rows}")
    settle(db, lake, engine, source, manifest, [], zone)
