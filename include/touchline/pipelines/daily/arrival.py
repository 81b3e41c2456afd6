"""Whether a day's data is all in. No data yet is not zero."""

from collections.abc import Collection
from datetime import date

from touchline import clock
from touchline.ingest.inbox import Feeds
from touchline.pipelines.intake import FileRecord, Manifest
from touchline.settings import Settings

# The other sources only refine a result, which is restated when they come.
AWAITED = ("touchpoints", "conversions", "spend")


def awaited(
    day: date, manifest: Manifest, settings: Settings, unfinished: Collection[tuple[str, str]]
) -> dict[str, str | None]:
    """Each feed that the day needs, and what is missing from it, if anything."""
    feeds = Feeds(settings)
    files: dict[str, list[FileRecord]] = {name: [] for name in settings.feeds}
    for record in (*manifest.live.values(), *manifest.stopped):
        if record.feed in feeds:
            files.setdefault(record.feed, []).append(record)
    sources = {feeds[name].source for name in files}
    inline = any(
        {"conversion", "value"} & {*record.fields} for record in manifest.of("touchpoints")
    )
    if "touchpoints" not in sources:
        files["touchpoints"] = []
    elif "conversions" not in sources and manifest.of("touchpoints") and not inline:
        files["conversions"] = []

    missing: dict[str, str | None] = {}
    for name, records in files.items():
        feed = feeds[name]
        if feed.source in AWAITED and day <= (feed.until or day):
            zone = feed.timezone if feed.source == "spend" and feed.timezone else settings.timezone
            missing[name] = _missing(day, zone, records, feed.files)
    return missing | {name: f"{file} is still being written" for name, file in unfinished}


def _missing(day: date, zone: str, records: list[FileRecord], pattern: str) -> str | None:
    if not records:
        return f"no file in inbox/{pattern}"
    last = max((record.last_day for record in records if record.last_day), default=None)
    end = clock.day_end(day, zone)
    if (
        (last and last > day)
        or any(day in record.days and record.modified_at >= end for record in records)
        # Waiting will not mend a file that cannot be read; `stopped_files` reports it.
        or any(record.status == "stopped" and not record.days for record in records)
    ):
        return None
    if last == day:
        return "its last file was written before the day ended"
    return f"its rows end on {last}" if last else "its files hold no rows"
