"""The maintenance job: expire old rows, prune old models, and compact and vacuum every table."""

import logging
from datetime import date
from typing import Any

import pyarrow as pa

from touchline import clock, sql
from touchline.attribution.experiments import first_start
from touchline.errors import InputError
from touchline.lake import Cache, Lake, Staging, upkeep
from touchline.lake.marker import Marker
from touchline.pipelines.hourly import training
from touchline.pipelines.intake import Manifest
from touchline.pipelines.intake.settle import drop_strays
from touchline.pipelines.lake_log import Origin
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry
from touchline.pipelines.snapshot import Snapshot, days_read
from touchline.tables import SOURCES, TABLES
from touchline.tables.records import CHECK_RESULTS, FILES, QUARANTINE
from touchline.tables.results import CONVERSION_CREDIT
from touchline.tables.sources import DAILY_SOURCES
from touchline.tables.weekly import LIFT_BIDS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


def expire(workspace: Workspace, track: Track = untracked) -> None:
    """Delete old check results and, past `keep_days`, the dated rows about single people."""
    lake, rules = Lake(workspace), workspace.settings.maintenance
    with lake.writing, lake.connect() as db:
        oldest = _ago(workspace, rules.check_days)
        old = f"recorded_at < '{clock.day_start(oldest, 'UTC').isoformat()}'"
        if count := sql.count(db, f"(FROM {lake.view(db, CHECK_RESULTS)} WHERE {old})"):
            lake.delete(CHECK_RESULTS, old)
            log.info("Deleted %s check results from before %s.", f"{count:,}", oldest)
        if rules.keep_days:
            first = _first_kept(db, workspace, rules.keep_days)
            _expire_rows(lake, first, track)
            _expire_bad_rows(lake, first)


def _first_kept(db: sql.Connection, workspace: Workspace, keep_days: int) -> date:
    lake, settings, first = Lake(workspace), workspace.settings, _ago(workspace, keep_days)
    restated = max(settings.daily.restate_days, settings.hourly.restate_days) + 2
    if keep_days < (least := days_read(settings) + restated):
        raise InputError(
            f"keep_days is {keep_days}, but the jobs read {least} days back. Raise it, "
            "or shorten fit_days, lookback_days, history_days and window_days."
        )
    span = clock.days_span([_ago(workspace, restated), _ago(workspace, 0)], settings.timezone)
    snapshot = Snapshot.take(lake, Manifest.read(lake), DAILY_SOURCES)
    source = Origin(lake, snapshot, settings, span).open(db)
    if (tested := source.first_day_read(first_start(source, *span))) < first:
        log.warning(
            "Logs from %s on are kept past keep_days, for a holdout or lift test that still "
            "counts. A shorter test_days lets them go.",
            tested,
        )
    return min(first, tested)


def _expire_rows(lake: Lake, first: date, track: Track) -> None:
    logs = [t for s in SOURCES.values() if s.table.partition for t in (s.table, s.delivered)]
    # Rows with no time lie on the epoch's day, and have no age.
    expired = {
        table: [day for day in lake.open(table).days if clock.EPOCH.date() < day < first]
        for table in (*logs, CONVERSION_CREDIT, LIFT_BIDS)
    }
    # Recorded first, so that no run takes a window that is half gone for a whole one.
    if gone := [day + clock.DAY for table in logs for day in expired[table]]:
        marker = Marker.read(lake.root)
        marker.kept_from = max(marker.kept_from or date.min, *gone)
        marker.save(lake.root)
    for table in track([table for table, days in expired.items() if days], "Expiring rows"):
        lake.delete(table, f"{table.partition} IN ({', '.join(map(sql.text, expired[table]))})")
        log.info("Expired %s in %s.", clock.describe(expired[table]), table.name)


def _expire_bad_rows(lake: Lake, first: date) -> None:
    """A bad row may have no time, so it is as old as its file. Messages quote such rows."""

    def is_old(record: dict[str, Any]) -> bool:
        return bool(min(record["modified_at"].date(), max(record["days"], default=first)) < first)

    latest = Manifest.read(lake).latest.values()
    if files := {record.file for record in latest if record.bad_rows and is_old(vars(record))}:
        lake.delete(QUARANTINE, f"file IN ({', '.join(map(sql.text, files))})")
    records = lake.read(FILES)
    if quoting := [row for row in records if is_old(row) and "\n" in (row["message"] or "")]:
        for row in quoting:
            row["message"] = row["message"].partition("\n")[0] + " they have expired."
        lake.replace(FILES, pa.Table.from_pylist(records, FILES.schema), where=None)


def prune_models(workspace: Workspace, track: Track = untracked) -> None:
    lake, before = Lake(workspace), _ago(workspace, workspace.settings.maintenance.model_days)
    pruned = training.prune(lake, before)
    for name in ("ctr", "lift"):
        pruned += Registry.of(lake, name).prune(before)
    if pruned:
        log.info("Pruned %d model versions from before %s.", len(pruned), before)


def compact(workspace: Workspace, track: Track = untracked) -> None:
    lake, merged, deleted = Lake(workspace), 0, 0
    delivered = {source.delivered: source for source in SOURCES.values()}
    for table in track(list(TABLES.values()), "Compacting"):
        with lake.writing:
            if table in delivered:
                drop_strays(lake, delivered[table], workspace.settings.timezone)
            files = upkeep.tidy(lake, table, workspace.settings.maintenance.undo_days)
        merged, deleted = merged + files[0], deleted + files[1]
    Cache(lake).sweep()
    Staging(lake, "maintenance").begin()
    log.info("Merged %s small files, and deleted %s dead ones.", f"{merged:,}", f"{deleted:,}")


STEPS = {step.__name__: step for step in (expire, prune_models, compact)}


def run(workspace: Workspace, track: Track = untracked) -> None:
    for step in STEPS.values():
        step(workspace, track)


def _ago(workspace: Workspace, days: int) -> date:
    return clock.local_day(clock.now(), workspace.settings.timezone) - days * clock.DAY
