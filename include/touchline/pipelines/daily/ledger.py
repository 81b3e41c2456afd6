"""What the `runs` table says about each day."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime

from touchline.errors import BlockedError
from touchline.lake import Lake
from touchline.pipelines.failures import on_failure
from touchline.pipelines.intake import Manifest
from touchline.settings import Settings
from touchline.tables.records import RUNS
from touchline.tables.sources import DAILY_SOURCES
from touchline.workspace import Workspace

JOB = "daily"


@dataclass(frozen=True)
class Entry:
    date: date
    status: str
    message: str | None
    models: list[str]
    settings_digest: str
    input_sequence: int
    input_digest: str
    run_id: str
    recorded_at: datetime

    def follows(self, settings: Settings) -> bool:
        return self.settings_digest == settings.credit_digest()

    def may_have_changed(self, manifest: Manifest) -> bool:
        return manifest.changes_from(self.input_sequence, DAILY_SOURCES) <= self.date


class Ledger:
    def __init__(self, lake: Lake) -> None:
        self.results: dict[date, Entry] = {}  # `publishing` if that was cut short
        self.failures: dict[date, Entry] = {}  # since the day's last result
        for row in sorted(lake.read(RUNS), key=lambda row: row["recorded_at"]):
            entry = Entry(**{name: row[name] for name in Entry.__annotations__})
            if entry.status == "failed":
                self.failures[entry.date] = entry
            else:
                self.results[entry.date] = entry
                self.failures.pop(entry.date, None)


def record_failures(lake: Lake, run_id: str, messages: dict[date, str]) -> None:
    failed = {"job": JOB, "status": "failed", "run_id": run_id}
    lake.record(RUNS, [{**failed, "date": day, "message": m} for day, m in messages.items()])


def recording_failure(
    workspace: Workspace, run_id: str, days: Iterable[date]
) -> AbstractContextManager[None]:
    def record(lake: Lake, message: str) -> None:
        record_failures(lake, run_id, dict.fromkeys(days, message))

    return on_failure(workspace, record, unless=BlockedError)
