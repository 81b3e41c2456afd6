"""What a run is pinned to, so that every one of its steps sees the same rows and settings."""

import json
import uuid
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

from touchline.lake import Lake, Stored
from touchline.pipelines.intake import Manifest
from touchline.settings import Notify, Settings
from touchline.tables.source import Source


class Snapshot(BaseModel):
    sequence: int
    versions: dict[str, int]

    @classmethod
    def take(cls, lake: Lake, manifest: Manifest, sources: Iterable[Source]) -> Self:
        """Read `manifest` first: the rows may be newer than it says, but never older."""
        versions = {source.name: lake.version(source.table) for source in sources}
        written = {name: version for name, version in versions.items() if version is not None}
        return cls(sequence=manifest.sequence, versions=written)

    def manifest(self, lake: Lake) -> Manifest:
        return Manifest.read(lake, self.sequence)

    def open(self, lake: Lake, source: Source) -> Stored:
        if source.name not in self.versions:
            return Stored(source.table, source.table.schema, [])
        return lake.open(source.table, self.versions[source.name])


def _without_secrets(settings: Settings) -> Settings:
    return settings.model_copy(update={"notify": Notify()})


class Run(BaseModel):
    """What passes from step to step: references, never rows."""

    run_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    settings: Annotated[Settings, AfterValidator(_without_secrets)]
    snapshot: Snapshot
    unfinished: list[tuple[str, str]]  # the feed and name of each file still being written

    def provenance(self) -> dict[str, object]:
        """What a run's record says of how its results were made."""
        return {
            "run_id": self.run_id,
            "settings": self.settings.model_dump_json(),
            "input_versions": json.dumps(self.snapshot.versions),
            "input_sequence": self.snapshot.sequence,
            "release": version("touchline"),
        }
