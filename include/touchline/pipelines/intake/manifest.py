"""What the `files` table says about each file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, Self

from touchline.lake import Lake
from touchline.tables.records import FILES
from touchline.tables.source import Source


@dataclass(frozen=True, kw_only=True)
class FileRecord:
    feed: str
    file: str
    source: str
    size: int
    modified_at: datetime
    delivered_at: datetime
    sha256: str
    layout: str
    delivery: int
    status: Literal["ingested", "stopped", "dropped"] = "stopped"
    good_rows: int = 0
    bad_rows: int = 0
    days: list[date] = field(default_factory=list)
    message: str | None = None
    fields: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    last_day: date | None = None
    changes_from: date | None = None
    sequence: int = 0

    @property
    def key(self) -> tuple[str, str]:
        return self.feed, self.file


class Manifest:
    def __init__(self, records: Iterable[FileRecord]) -> None:
        self.records = list(records)
        self.sequence = len(self.records)
        self.latest: dict[tuple[str, str], FileRecord] = {}
        # A stopped version leaves the rows of the last good one in place.
        self.live: dict[tuple[str, str], FileRecord] = {}
        for record in self.records:
            self.latest[record.key] = record
            if record.status == "ingested":
                self.live[record.key] = record
            elif record.status == "dropped":
                self.live.pop(record.key, None)
                del self.latest[record.key]

    @classmethod
    def read(cls, lake: Lake, up_to: int | None = None) -> Self:
        records = sorted((FileRecord(**row) for row in lake.read(FILES)), key=lambda r: r.sequence)
        return cls(records[:up_to])

    @property
    def stopped(self) -> list[FileRecord]:
        return [record for record in self.latest.values() if record.status == "stopped"]

    def of(self, source: str) -> list[FileRecord]:
        """The files whose rows are in a source, oldest first."""
        records = (record for record in self.live.values() if record.source == source)
        return sorted(records, key=lambda record: (record.delivered_at, record.file, record.feed))

    def uses(self, source: str) -> bool:
        return any(record.source == source for record in self.latest.values())

    def changes_from(self, since: int, sources: Iterable[Source]) -> date:
        """No day before this one differs, in these sources, from what it was at row `since`."""
        names = {source.name for source in sources}
        days = (record.changes_from for record in self.records[since:] if record.source in names)
        return min(filter(None, days), default=date.max)

    def last_change_before(self, day: date, sources: Iterable[Source]) -> int:
        """The last row that may have changed, in these sources, some day before this one."""
        names = {source.name for source in sources}
        changes = (r for r in self.records if r.source in names and (r.changes_from or day) < day)
        return max((record.sequence for record in changes), default=0)

    def spellings(self) -> list[str]:
        """Channels in the order first logged, so that a name never changes as data grows."""
        return [
            channel
            for source in ("touchpoints", "spend")
            for record in sorted(self.of(source), key=lambda r: min(r.days, default=date.max))
            for channel in record.channels
        ]
