"""One pass over the inbox.

Rows are written first and the `files` table last, so a pass that is cut short is simply redone.
"""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import pyarrow as pa

from touchline import sql
from touchline.engine import Engine, engine_of
from touchline.ingest import inbox
from touchline.lake import Lake
from touchline.pipelines.intake.delivery import Delivery, Known
from touchline.pipelines.intake.forgotten import Forgotten
from touchline.pipelines.intake.manifest import FileRecord, Manifest
from touchline.pipelines.intake.receiving import Receiver
from touchline.pipelines.intake.settle import other_than, settle
from touchline.pipelines.intake.upgrade import upgrade
from touchline.pipelines.progress import Track, untracked
from touchline.tables import SOURCES
from touchline.tables.records import FILES, QUARANTINE
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

Key = tuple[str, str]


@dataclass(frozen=True)
class Survey:
    feeds: inbox.Feeds
    claimed: list[Delivery]
    ignored: list[str]  # of no known format, or in no feed

    @cached_property
    def present(self) -> set[str]:
        return {delivery.file.name for delivery in self.claimed} | set(self.ignored)

    def pending(self, manifest: Manifest) -> list[Delivery]:
        return [delivery for delivery in self.claimed if not delivery.is_known(manifest)]


def survey(workspace: Workspace) -> Survey:
    feeds, files = inbox.Feeds(workspace.settings), inbox.list_files(workspace.inbox)
    claimed = [
        Delivery(name, feeds[name], file, workspace.settings.timezone)
        for file in files
        if inbox.readable(file.path)
        for name in feeds.claiming(file.name)
    ]
    ignored = {file.name for file in files} - {delivery.file.name for delivery in claimed}
    return Survey(feeds, claimed, sorted(ignored))


def ingest(workspace: Workspace, track: Track = untracked) -> list[Key]:
    """Take in what is new. Returns the feed and name of each file that is still being written."""
    lake, engine = Lake(workspace), engine_of(workspace)
    with lake.writing, lake.connect() as db:
        upgrade(db, lake, engine, workspace.settings.timezone)
        before, found = Manifest.read(lake), survey(workspace)
        if found.ignored:
            log.warning("No feed reads these files in inbox/: %s", ", ".join(found.ignored[:10]))
        gone = {file for _, file in before.latest} - found.present
        records = list(_departures(before, found))
        bad_rows = {r.key: QUARANTINE.schema.empty_table() for r in records}
        pending = found.pending(before)
        busy = inbox.unfinished(delivery.file for delivery in pending)
        forgotten = Forgotten.read(lake) if pending else Forgotten(frozenset())
        receiver = Receiver(db, lake, engine, Known(before, gone, forgotten))
        whole = receiver.in_order([d for d in pending if d.file.name not in busy])
        for delivery, (record, bad) in zip(
            track(whole, "Reading files"), receiver.read(whole), strict=True
        ):
            if delivery.file.changed():
                busy.add(record.file)
                continue
            records.append(record)
            if bad is not None:
                bad_rows[record.key] = bad
                if record.message:
                    log.warning("%s (%s): %s", record.file, record.status, record.message)
        for record in list(_moved_from(Manifest([*before.records, *records]), records, gone)):
            records.append(record)
            bad_rows[record.key] = QUARANTINE.schema.empty_table()
        if records:
            receiver.write_gathered()
            _commit(db, lake, engine, before, records, bad_rows, workspace.settings.timezone)
        return [delivery.key for delivery in pending if delivery.file.name in busy]


def _departures(manifest: Manifest, found: Survey) -> Iterator[FileRecord]:
    """Records for files that the settings now give to another feed, or that left while stopped."""
    claimed = {delivery.key for delivery in found.claimed}
    for key, record in manifest.latest.items():
        if key in claimed:
            continue
        good = manifest.live.get(key)
        feeds = found.feeds.claiming(record.file)
        heirs = [feed for feed in feeds if found.feeds[feed].source == record.source]
        if record.file in found.present or not good:
            yield replace(record, status="dropped", message=None, changes_from=None)
        elif record.feed not in found.feeds and len(heirs) == 1:
            # The feed was renamed. Its later files must still be able to revise this one.
            yield replace(good, status="dropped", message=None, changes_from=None)
            yield replace(good, feed=heirs[0])
        elif record.status == "stopped":
            yield replace(good, changes_from=None)


def _moved_from(
    manifest: Manifest, records: list[FileRecord], gone: set[str]
) -> Iterator[FileRecord]:
    """Records for the old names of files that were moved, so that their rows count once."""
    read = [record for record in records if record.status == "ingested" and record.file not in gone]
    arrived = {(record.source, record.sha256) for record in read}
    for record in manifest.live.values():
        if record.file in gone and (record.source, record.sha256) in arrived:
            yield replace(record, status="dropped", message=None)


def _commit(
    db: sql.Connection,
    lake: Lake,
    engine: Engine,
    before: Manifest,
    records: list[FileRecord],
    bad_rows: dict[Key, pa.Table],
    zone: str,
) -> None:
    after = Manifest([*before.records, *records])
    changes, replaced = {}, {}
    for source in SOURCES.values():
        old, new = ({(r.delivery, r.feed) for r in m.of(source.name)} for m in (before, after))
        if old == new:
            continue
        steady = [delivery for delivery, _ in old & new]
        changes[source.name] = settle(db, lake, engine, source, after, steady, zone)
        if old - new:
            replaced[source.delivered] = other_than([delivery for delivery, _ in new])
    _quarantine(db, lake, bad_rows)

    rows = [
        asdict(replace(record, sequence=n, changes_from=changes.get(record.source)))
        for n, record in enumerate(records, before.sequence + 1)
    ]
    lake.record(FILES, rows)
    for table, where in replaced.items():
        lake.delete(table, where)


def _quarantine(db: sql.Connection, lake: Lake, bad_rows: dict[Key, pa.Table]) -> None:
    held = db.execute(f"SELECT DISTINCT feed, file FROM {lake.view(db, QUARANTINE)}").fetchall()
    parts = [
        bad.append_column("feed", pa.repeat(feed, len(bad)))
        .append_column("file", pa.repeat(file, len(bad)))
        .select(QUARANTINE.names)
        for (feed, file), bad in bad_rows.items()
        if len(bad)
    ]
    outdated = [
        f"(feed = {sql.text(feed)} AND file = {sql.text(file)})"
        for feed, file in bad_rows.keys() & held
    ]
    if parts or outdated:
        kept = f"FROM {lake.view(db, QUARANTINE)} WHERE NOT ({' OR '.join(['false', *outdated])})"
        lake.replace(QUARANTINE, pa.concat_tables([sql.arrow(db, kept), *parts]), where=None)
