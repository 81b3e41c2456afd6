"""Whether an interval's data is all in. No data yet is not zero."""

from collections.abc import Collection, Iterable
from datetime import date, datetime

from touchline import clock
from touchline.ingest.inbox import Feeds
from touchline.pipelines.intake import FileRecord, Manifest
from touchline.settings import Settings
from touchline.tables.source import Source
from touchline.tables.sources import SPEND

# Each feed that is needed, and what is missing from it, if anything.
Missing = dict[str, str | None]


class Arrivals:
    def __init__(
        self, manifest: Manifest, settings: Settings, unfinished: Collection[tuple[str, str]] = ()
    ) -> None:
        self.manifest, self.settings, self._unfinished = manifest, settings, unfinished
        self._feeds = Feeds(settings)
        self._files: dict[str, list[FileRecord]] = {name: [] for name in settings.feeds}
        for record in (*manifest.live.values(), *manifest.stopped):
            if record.feed in self._feeds:
                self._files.setdefault(record.feed, []).append(record)
        # The sources that the workspace uses: it has a file of them, or a feed.
        self.used: set[str] = {self._feeds[name].source for name in self._files}

    def uses_any(self, sources: Iterable[Source]) -> bool:
        return any(source.name in self.used for source in sources)

    def missing(self, sources: Iterable[Source], day: date, end: datetime | None = None) -> Missing:
        """For the day up to `end`, by default all of it. A source with no feed lacks a file."""
        names = {source.name for source in sources}
        missing = {}
        for name in (*self._files, *sorted(names - self.used)):
            feed, records = self._feeds[name], self._files.get(name, [])
            if feed.source in names and day <= (feed.until or day):
                zone = (feed.source == SPEND.name and feed.timezone) or self.settings.timezone
                missing[name] = _missing(day, end or clock.day_end(day, zone), records, feed.files)
        return missing

    def being_written(self, sources: Iterable[Source]) -> Missing:
        names = {source.name for source in sources}
        return {
            feed: f"{file} is still being written"
            for feed, file in self._unfinished
            if self._feeds[feed].source in names
        }


def _missing(day: date, end: datetime, records: list[FileRecord], pattern: str) -> str | None:
    if not records:
        return f"no file in inbox/{pattern}"
    last = max((record.last_day for record in records if record.last_day), default=None)
    if (
        (last and last > day)
        or any(day in record.days and record.modified_at >= end for record in records)
        # Waiting will not mend a file that cannot be read; `stopped_files` reports it.
        or any(record.status == "stopped" and not record.days for record in records)
    ):
        return None
    if last == day:
        return f"its last file was written before {end:%Y-%m-%d %H:%M} UTC"
    return f"its rows end on {last}" if last else "its files hold no rows"
