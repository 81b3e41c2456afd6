"""What the parts of the weekly job share: a plan, the checks' verdict, and the run's record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any

from touchline.errors import BlockedError, TouchlineError
from touchline.lake import Lake
from touchline.pipelines.arrival import Arrivals, Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.failures import on_failure
from touchline.pipelines.intake import Manifest
from touchline.pipelines.progress import Track
from touchline.pipelines.snapshot import Run, Snapshot, check_kept
from touchline.tables.records import WEEKLY_RUNS
from touchline.tables.source import Source
from touchline.workspace import Workspace


class TooEarlyError(TouchlineError):
    """The logs are too young for a part. That is no failure: a later week will have enough."""


class Plan(Run):
    part: str
    day: date
    faults: dict[str, str] = {}  # what failed, and why, without stopping the rest

    def arrivals(self, lake: Lake) -> Arrivals:
        return Arrivals(self.snapshot.manifest(lake), self.settings, self.unfinished)

    def record(self, lake: Lake, status: str, message: str | None = None) -> None:
        row = {"date": self.day, "part": self.part, "status": status, "message": message}
        lake.record(WEEKLY_RUNS, [self.provenance() | row])

    def was_published(self, lake: Lake) -> bool:
        runs = ((row["date"], row["part"], row["status"]) for row in lake.read(WEEKLY_RUNS))
        return (self.day, self.part, "published") in runs

    @property
    def complaint(self) -> str:
        return "\n".join(f"{what} failed: {why}" for what, why in self.faults.items())


Step = Callable[[Workspace, Plan, Track], Plan]


@dataclass(frozen=True)
class Part:
    """One of the things that the weekly job makes. Each runs where the others have no data."""

    name: str
    needs: Sequence[Source]  # it is skipped unless the workspace uses them all
    reads: Sequence[Source]
    steps: Mapping[str, Step]
    awaited: Callable[[Workspace, Plan], Missing]

    @property
    def why_skipped(self) -> str:
        return f"Skipped {self.name}, which needs {' and '.join(s.name for s in self.needs)}."

    def plan(
        self, workspace: Workspace, day: date, unfinished: Iterable[tuple[str, str]] = ()
    ) -> Plan | None:
        lake, settings = Lake(workspace), workspace.settings
        check_kept(workspace, day)
        with lake.writing:
            manifest = Manifest.read(lake)
            snapshot = Snapshot.take(lake, manifest, self.reads)
        if not {source.name for source in self.needs} <= Arrivals(manifest, settings).used:
            return None
        given: dict[str, Any] = {"part": self.name, "day": day, "unfinished": list(unfinished)}
        return Plan(settings=settings, snapshot=snapshot, **given)


def conclude(audit: Audit) -> None:
    if blocks := audit.conclude():
        raise BlockedError("\n\n".join(block.explanation for block in blocks))


def recording_failure(workspace: Workspace, plan: Plan) -> AbstractContextManager[None]:
    def record(lake: Lake, message: str) -> None:
        plan.record(lake, "failed", message.partition("\n")[0])

    return on_failure(workspace, record, unless=TooEarlyError)
