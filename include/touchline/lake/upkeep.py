"""Keeping a Delta table small and quick, and making it forget."""

import re

from deltalake import DeltaTable

from touchline import storage
from touchline.lake.store import Lake
from touchline.tables.schema import Table

FILE_BYTES = 2**27
LOG_RETENTION, FILE_RETENTION = "delta.logRetentionDuration", "delta.deletedFileRetentionDuration"


def tidy(lake: Lake, table: Table, undo_days: int) -> tuple[int, int]:
    """Merge small files, and delete what no recent version needs. Returns how many of each."""
    with lake.changing(table):
        if not (delta := lake.delta(table)):
            return 0, 0
        _keep_history(delta, f"interval {undo_days} days")
        merged = delta.optimize.compact(target_size=FILE_BYTES, max_concurrent_tasks=1)
        deleted = _vacuum(delta, 24 * undo_days)
        delta.create_checkpoint()
        delta.cleanup_metadata()
    return merged["numFilesRemoved"], deleted


def erase_history(lake: Lake, table: Table) -> None:
    """Leave only the present version. The log goes too, for its statistics quote values."""
    with lake.changing(table):
        if not (delta := lake.delta(table)):
            return
        _vacuum(delta, 0)
        usual = delta.metadata().configuration.get(FILE_RETENTION, "interval 7 days")
        delta.alter.set_table_properties({FILE_RETENTION: "interval 0 seconds"})
        delta.create_checkpoint()  # with no word of the deleted files
        delta = lake.delta(table) or delta  # afresh, from that checkpoint
        delta.alter.set_table_properties({FILE_RETENTION: usual})
        delta.create_checkpoint()
        log = lake.root / table.name / "_delta_log"
        for name in storage.files_under(log):
            if (version := re.match(r"\d{20}", name)) and int(version[0]) < delta.version():
                (log / name).unlink()


def _keep_history(delta: DeltaTable, interval: str) -> None:
    wanted = dict.fromkeys([LOG_RETENTION, FILE_RETENTION], interval)
    if not wanted.items() <= delta.metadata().configuration.items():
        delta.alter.set_table_properties(wanted)


def _vacuum(delta: DeltaTable, hours: int) -> int:
    """In `full`, to take what a killed writer left as well."""
    return len(delta.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True))
