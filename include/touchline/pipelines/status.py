"""What is ingested, published, stale, quarantined or failed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from touchline import clock
from touchline.engine import engine_of
from touchline.errors import InputError
from touchline.lake import Lake
from touchline.pipelines.daily.days import stretches
from touchline.pipelines.daily.ledger import Entry, Ledger
from touchline.pipelines.hourly import ledger as hourly
from touchline.pipelines.intake import Manifest, survey
from touchline.pipelines.snapshot import Snapshot, first_possible
from touchline.tables.records import WEEKLY_RUNS
from touchline.tables.sources import DAILY_SOURCES
from touchline.workspace import Workspace

QUICK_DAYS = 14


class Item(NamedTuple):
    state: str
    subject: str
    days: str = ""
    detail: str = ""
    command: str = ""


def status(workspace: Workspace, quick: bool = False) -> pa.Table:
    """If `quick`, it reads no log to see whether late data matters, and only the last hours."""
    lake = Lake(workspace)
    manifest = Manifest.read(lake)
    items = [*_files(workspace, manifest), *_days(workspace, lake, manifest, quick)]
    items += [*_hours(workspace, lake, manifest, quick), *_weeks(workspace, lake)]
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


def _days(workspace: Workspace, lake: Lake, manifest: Manifest, quick: bool) -> Iterator[Item]:
    ledger = Ledger(lake)
    stale = _stale(workspace, lake, manifest, ledger.results.values(), quick)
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


def _hours(workspace: Workspace, lake: Lake, manifest: Manifest, quick: bool) -> Iterator[Item]:
    zone, states = workspace.settings.timezone, defaultdict(list)
    ledger = hourly.Ledger(lake, zone, QUICK_DAYS if quick else None)
    for hour, entry in (pair for hours in ledger.days.values() for pair in hours.items()):
        why = _unsound(entry, workspace)
        if not why and hour not in ledger.forecast:
            why = "not every campaign was forecast"
        if not why and entry.may_have_changed(manifest):
            why = "late data may change it"
        states[("stale", why) if why else ("published", "")].append(hour)
    for hour, failures in ledger.failures.items():
        for campaign, failure in failures.items():
            why = f"{campaign}: " * bool(campaign) + (failure.message or "")
            states["failed", why].append(hour)
    for (state, detail), hours in states.items():
        for stretch in clock.stretches({clock.cutoff_day(hour, zone) for hour in hours}):
            own = [hour for hour in hours if clock.cutoff_day(hour, zone) in stretch]
            first, last = (clock.hour_name(end(own), zone) for end in (min, max))
            mend = workspace.command("run", "hourly", "--from", first, "--to", last)
            command = "" if state == "published" else mend
            yield Item(state, "hourly", clock.describe_hours(own, zone), detail, command)


def _weeks(workspace: Workspace, lake: Lake) -> Iterator[Item]:
    rows = sorted(lake.read(WEEKLY_RUNS), key=lambda row: row["recorded_at"])
    latest, published = {(row["part"], row["date"]): row for row in rows}, defaultdict(list)
    for (part, day), row in sorted(latest.items()):
        if row["status"] == "published":
            published[part].append(day)
        if row["message"]:
            mend = workspace.command("run", "weekly", "--date", day, "--part", part)
            yield Item("failed", f"weekly {part}", str(day), row["message"], mend)
    for part, days in published.items():
        yield Item("published", f"weekly {part}", str(days[-1]), f"dates in all: {len(days)}")


def _unsound(entry: Entry | hourly.Entry, workspace: Workspace) -> str | None:
    if entry.status == "publishing":
        return "publishing was cut short, or is under way"
    return None if entry.follows(workspace.settings) else "made under other settings"


def _stale(
    workspace: Workspace, lake: Lake, manifest: Manifest, entries: Iterable[Entry], quick: bool
) -> dict[date, str]:
    settings, stale, suspects = workspace.settings, {}, {}
    first = first_possible(lake, settings)
    for entry in (entry for entry in entries if entry.date >= first):
        if why := _unsound(entry, workspace):
            stale[entry.date] = why
        elif lacking := set(settings.attribution.models) - set(entry.models):
            stale[entry.date] = f"made without {', '.join(sorted(lacking))}"
        elif entry.may_have_changed(manifest):
            suspects[entry.date] = entry
    if quick or not suspects:
        return stale | dict.fromkeys(suspects, "late data may change it")
    snapshot = Snapshot.take(lake, manifest, DAILY_SOURCES)
    models = {day: entry.models for day, entry in suspects.items()}
    try:
        for stretch in stretches(engine_of(workspace), lake, snapshot, settings, models):
            for inputs in stretch.inputs():
                now = stretch.digest(inputs).split()
                then = suspects[inputs.day].input_digest.split()
                if now[2:] != then[2:]:
                    stale[inputs.day] = "late data may change it"
                elif now[0] != then[0]:
                    stale[inputs.day] = "late rows or new identity links change it"
                elif now != then:
                    stale[inputs.day] = "late data changes only what its models learn from"
    except InputError as error:
        stale |= dict.fromkeys(suspects, f"new data may change it. {error}")
    return stale
