"""What is ingested, published, stale, quarantined or failed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from touchline import clock, sql
from touchline.errors import InputError
from touchline.lake import Lake
from touchline.pipelines.daily.compute import load_days
from touchline.pipelines.daily.ledger import Entry, Ledger
from touchline.pipelines.daily.snapshot import Snapshot
from touchline.pipelines.intake import Manifest, survey
from touchline.workspace import Workspace


class Item(NamedTuple):
    state: str
    subject: str
    days: str = ""
    detail: str = ""
    command: str = ""


def status(workspace: Workspace) -> pa.Table:
    lake = Lake(workspace.lake)
    manifest = Manifest.read(lake)
    items = [*_files(workspace, manifest), *_days(workspace, lake, manifest)]
    schema = pa.schema(dict.fromkeys(Item._fields, pa.string()))
    return pa.Table.from_pylist([item._asdict() for item in items], schema)


def _files(workspace: Workspace, manifest: Manifest) -> Iterator[Item]:
    for feed in sorted({record.feed for record in manifest.live.values()}):
        records = [record for record in manifest.live.values() if record.feed == feed]
        days = {day for record in records for day in record.days}
        span = clock.describe(clock.days_from(min(days), max(days))) if days else ""
        rows = sum(record.good_rows for record in records)
        yield Item("ingested", feed, span, f"files: {len(records):,}, rows: {rows:,}")
    show = workspace.command("show", "quarantine")
    for record in manifest.latest.values():
        if record.message:
            state = "stopped" if record.status == "stopped" else "quarantined"
            command = show if record.bad_rows else ""
            yield Item(state, record.file, clock.describe(record.days), record.message, command)
    found = survey(workspace)
    if pending := sorted({delivery.file.name for delivery in found.pending(manifest)}):
        more = f" and {len(pending) - 1:,} more" if pending[1:] else ""
        yield Item("pending", pending[0] + more, detail="new or changed; the next run reads it")
    for file in found.ignored:
        yield Item("ignored", file, detail="in no feed, or of no known format")


def _days(workspace: Workspace, lake: Lake, manifest: Manifest) -> Iterator[Item]:
    ledger = Ledger(lake)
    stale = _stale(workspace, lake, manifest, ledger.results.values())
    states = defaultdict(list)
    for day in ledger.results:
        states[("stale", stale[day]) if day in stale else ("published", "")].append(day)
    for day, failure in ledger.failures.items():
        states["failed", failure.message or ""].append(day)
    if known := ledger.results.keys() | ledger.failures.keys():
        states["missing", "never run"] = list({*clock.days_from(min(known), max(known))} - known)
    for (state, detail), days in states.items():
        for stretch in clock.stretches(days):
            mend = workspace.command("run", "daily", *clock.options(stretch))
            command = "" if state == "published" else mend
            yield Item(state, "daily", clock.describe(stretch), detail, command)


def _stale(
    workspace: Workspace, lake: Lake, manifest: Manifest, entries: Iterable[Entry]
) -> dict[date, str]:
    settings, stale, suspects = workspace.settings, {}, {}
    for entry in entries:
        if entry.status == "publishing":
            stale[entry.date] = "publishing was cut short, or is under way"
        elif not entry.follows(settings):
            stale[entry.date] = "made under other settings"
        elif lacking := set(settings.attribution.models) - set(entry.models):
            stale[entry.date] = f"made without {', '.join(sorted(lacking))}"
        elif manifest.may_have_changed(entry.date, entry.input_sequence):
            suspects[entry.date] = entry
    if not suspects:
        return stale
    with sql.connect() as db:
        try:
            log = Snapshot.take(lake, manifest).log(db, lake, settings)
            for inputs in load_days(log, {day: entry.models for day, entry in suspects.items()}):
                now, then = inputs.digest().split(), suspects[inputs.day].input_digest.split()
                if now[0] != then[0]:
                    stale[inputs.day] = "late rows or new identity links change it"
                elif now != then:
                    stale[inputs.day] = "late data changes only what its models learn from"
        except InputError as error:
            stale |= dict.fromkeys(suspects, f"new data may change it. {error}")
    return stale
