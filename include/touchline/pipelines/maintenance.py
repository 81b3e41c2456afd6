"""The maintenance job: expire old rows, prune old models, and compact and vacuum every table."""

import logging
from datetime import date

from touchline import clock, sql
from touchline.errors import InputError
from touchline.lake import Cache, Lake, Staging, upkeep
from touchline.lake.marker import Marker
from touchline.pipelines.hourly import training
from touchline.pipelines.intake import Manifest
from touchline.pipelines.intake.settle import drop_strays
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry
from touchline.pipelines.snapshot import days_read
from touchline.tables import SOURCES, TABLES
from touchline.tables.records import CHECK_RESULTS, QUARANTINE
from touchline.tables.results import CONVERSION_CREDIT
from touchline.tables.weekly import LIFT_BIDS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


def expire(workspace: Workspace, track: Track = untracked) -> None:
    """Delete old check results and, past `keep_days`, the dated rows about single people."""
    lake, settings = Lake(workspace), workspace.settings
    rules, oldest = settings.maintenance, _ago(workspace, settings.maintenance.check_days)
    with lake.writing, lake.connect() as db:
        old = f"recorded_at < '{clock.day_start(oldest, 'UTC').isoformat()}'"
        if count := sql.count(db, f"(FROM {lake.view(db, CHECK_RESULTS)} WHERE {old})"):
            lake.delete(CHECK_RESULTS, old)
            log.info("Deleted %s check results from before %s.", f"{count:,}", oldest)
        if not rules.keep_days:
            return
        restated = max(settings.daily.restate_days, settings.hourly.restate_days)
        if rules.keep_days < (least := days_read(settings) + restated + 2):
            raise InputError(
                f"keep_days is {rules.keep_days}, but the jobs read {least} days back. Raise it, "
                "or shorten fit_days, lookback_days, history_days and window_days."
            )
        marker, first = Marker.read(lake.root), _ago(workspace, rules.keep_days)
        # Recorded first, so that no run takes a day that is half gone for a whole one.
        marker.model_copy(update={"kept_from": max(first, marker.kept_from or first)}).save(
            lake.root
        )
        logs = [t for s in SOURCES.values() if s.table.partition for t in (s.table, s.delivered)]
        for table in track([*logs, CONVERSION_CREDIT, LIFT_BIDS], "Expiring rows"):
            # Rows with no time lie on the epoch's day, and have no age.
            days = [day for day in lake.open(table).days if clock.EPOCH.date() < day < first]
            if days:
                lake.delete(table, f"{table.partition} IN ({', '.join(map(sql.text, days))})")
                log.info("Expired %s in %s.", clock.describe(days), table.name)
        records = Manifest.read(lake).latest.values()
        if files := {r.file for r in records if r.bad_rows and max(r.days, default=first) < first}:
            lake.delete(QUARANTINE, f"file IN ({', '.join(map(sql.text, files))})")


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
