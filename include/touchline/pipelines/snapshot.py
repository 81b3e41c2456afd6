"""What a run is pinned to, so that every one of its steps sees the same rows and settings."""

import json
import math
import uuid
from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

from touchline import clock
from touchline.attribution.events import FATIGUE_MICROS
from touchline.errors import InputError
from touchline.lake import Lake, Stored
from touchline.lake.marker import Marker
from touchline.pipelines.intake import Manifest
from touchline.retention.state import HISTORY_DAYS
from touchline.settings import Settings
from touchline.tables.source import Source
from touchline.workspace import Workspace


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


def days_read(settings: Settings) -> int:
    """How many days before its own any job's result rests on."""
    rules, retention = settings.attribution, settings.retention
    margin = math.ceil(rules.reach_days + FATIGUE_MICROS / clock.MICROS_PER_DAY)
    return max(
        max(rules.fit_days, settings.budget.history_days) + margin,
        retention.history_days + max(retention.horizons) + HISTORY_DAYS,
        settings.ctr.window_days,
    )


def first_possible(lake: Lake, settings: Settings) -> date:
    """An earlier day would be made from logs that have partly expired."""
    kept_from = Marker.read(lake.root).kept_from
    return kept_from + (days_read(settings) + 1) * clock.DAY if kept_from else date.min


def check_kept(workspace: Workspace, day: date) -> None:
    if day < (first := first_possible(Lake(workspace), workspace.settings)):
        raise InputError(
            f"{day} rests on logs that have expired under keep_days, so its results stay as they "
            f"are. The first day that can still be made is {first}, unless you shorten fit_days, "
            "lookback_days or history_days."
        )


class Run(BaseModel):
    """What passes from step to step: references, never rows."""

    run_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    settings: Annotated[Settings, AfterValidator(Settings.without_secrets)]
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
