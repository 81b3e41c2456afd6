"""What the `hourly_runs` table says about each cut-off."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

from touchline import clock, sql
from touchline.errors import BlockedError
from touchline.lake import Lake
from touchline.pipelines.failures import on_failure
from touchline.pipelines.intake import Manifest
from touchline.settings import Settings
from touchline.tables.records import HOURLY_RUNS
from touchline.tables.sources import ACTIVITY, CAMPAIGN_EVENTS, HOURLY_SOURCES, IDENTITIES
from touchline.workspace import Workspace


@dataclass(frozen=True)
class Entry:
    date: date
    as_of: datetime
    campaign: str | None
    status: str
    message: str | None
    labelled: list[int]
    model_version: str | None  # None if the run only restated the hour
    settings_digest: str
    input_sequence: int

    def follows(self, settings: Settings) -> bool:
        return self.settings_digest == settings.cohort_digest()

    def may_have_changed(self, manifest: Manifest) -> bool:
        since, labels = self.input_sequence, (ACTIVITY, CAMPAIGN_EVENTS, IDENTITIES)
        last_label = self.date + max(self.labelled, default=0) * clock.DAY
        return (
            manifest.changes_from(since, HOURLY_SOURCES) <= self.date
            or manifest.changes_from(since, labels) <= last_label
        )


class Ledger:
    def __init__(self, lake: Lake, zone: str, last_days: int | None = None) -> None:
        stored = lake.open(HOURLY_RUNS)
        stored = stored.on(stored.days[-last_days:]) if last_days else stored
        self.days: dict[date, dict[datetime, Entry]] = defaultdict(dict)
        # Since the last result: by cut-off, and by campaign or None for all of them.
        self.failures: dict[datetime, dict[str | None, Entry]] = defaultdict(dict)
        self.forecast: set[datetime] = set()  # for every campaign
        with lake.connect() as db:
            rows = sql.records(
                db,
                f"""SELECT {", ".join(Entry.__annotations__)} FROM {stored.view(db)}
                QUALIFY recorded_at = max(recorded_at) OVER (
                    PARTITION BY date, as_of, campaign, status = 'failed', model_version IS NULL)
                ORDER BY recorded_at, status = 'failed'""",
            )
        cutoffs = cache(clock.cutoffs)
        for entry in (Entry(**row) for row in rows):
            if entry.as_of in cutoffs(entry.date, zone):  # else it was made in another time zone
                self._take(entry)
        self.days = {day: hours for day, hours in self.days.items() if hours}

    def _take(self, entry: Entry) -> None:
        hours, failures = self.days[entry.date], self.failures[entry.as_of]
        # Restating an hour does not make the forecast that a failed campaign lacks.
        lacking = {c for c, f in failures.items() if f.model_version and not entry.model_version}
        if entry.status == "failed":
            if entry.campaign not in lacking:
                failures[entry.campaign] = entry
            return
        for campaign in ({entry.campaign} if entry.campaign else {*failures}) - lacking:
            failures.pop(campaign, None)
        # After a run for one campaign, the hour is still as old as the others' rows.
        if not entry.campaign or entry.as_of not in hours or entry.status == "publishing":
            hours[entry.as_of] = entry
        if entry.model_version and not entry.campaign and entry.status == "published":
            self.forecast.add(entry.as_of)


def record_failures(
    lake: Lake,
    run_id: str,
    zone: str,
    messages: Mapping[datetime, str],
    campaign: str | None = None,
) -> None:
    failed = {"status": "failed", "run_id": run_id, "campaign": campaign}
    lake.record(
        HOURLY_RUNS,
        [
            {**failed, "date": clock.cutoff_day(hour, zone), "as_of": hour, "message": message}
            for hour, message in messages.items()
        ],
    )


def recording_failure(
    workspace: Workspace, run_id: str, hours: Iterable[datetime]
) -> AbstractContextManager[None]:
    def record(lake: Lake, message: str) -> None:
        record_failures(lake, run_id, workspace.settings.timezone, dict.fromkeys(hours, message))

    return on_failure(workspace, record, unless=BlockedError)
