"""The sources at one moment, so that every step of a run sees the same rows."""

from typing import Self

from pydantic import BaseModel

from touchline import sql
from touchline.attribution.log import Log, conversions_among
from touchline.lake import Lake
from touchline.pipelines.intake import Manifest
from touchline.settings import Settings
from touchline.tables import SOURCES
from touchline.tables.sources import CONVERTS


class Snapshot(BaseModel):
    sequence: int
    versions: dict[str, int]

    @classmethod
    def take(cls, lake: Lake, manifest: Manifest) -> Self:
        """Read `manifest` first: the rows may be newer than it says, but never older."""
        versions = {name: lake.version(source.table) for name, source in SOURCES.items()}
        written = {name: version for name, version in versions.items() if version is not None}
        return cls(sequence=manifest.sequence, versions=written)

    def manifest(self, lake: Lake) -> Manifest:
        return Manifest.read(lake, self.sequence)

    def view(self, db: sql.Connection, lake: Lake, source: str) -> str:
        table = SOURCES[source].table
        if source not in self.versions:
            return sql.register(db, table.schema.empty_table())
        return lake.view(db, table, self.versions[source])

    def log(self, db: sql.Connection, lake: Lake, settings: Settings) -> Log:
        manifest = self.manifest(lake)
        used = [name for name in SOURCES if name == "touchpoints" or manifest.uses(name)]
        rows = {name: self.view(db, lake, name) for name in used}
        if "conversions" not in rows:
            converting = sql.table(db, f"FROM {rows['touchpoints']} WHERE {CONVERTS}")
            rows["conversions"] = conversions_among(db, converting, rows["touchpoints"])
        fields = {field for record in manifest.of("touchpoints") for field in record.fields}
        return Log(db, settings, touch_fields=fields, spellings=manifest.spellings(), **rows)
