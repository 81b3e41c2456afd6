"""What retention needs of its sources."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, Protocol

from touchline import sql
from touchline.engine import Engine
from touchline.settings import Settings

Files = Collection[str] | None  # None for all


class Volume(NamedTuple):
    """In rows."""

    events: int
    uses: int
    tags: int


class Logs(Protocol):
    """The sources as relations, with `person` after identities and `time` in microseconds."""

    db: sql.Connection
    settings: Settings
    engine: Engine
    tracks_use: bool

    def declared(self) -> list[dict[str, Any]]:
        """The rows of `campaigns`."""

    def tags(self, files: Files = None) -> str:
        """person, user_id, date and the tags."""

    def events(self, start: datetime, end: datetime, files: Files = None) -> str:
        """person, time, campaign, bucket and event."""

    def uses(self, start: datetime, end: datetime, files: Files = None) -> str:
        """person and time."""

    def volume(self, start: datetime, end: datetime) -> Volume: ...

    def file_groups(self, start: datetime, end: datetime) -> list[list[str]]:
        """The files of those three, with a shard's worth of rows in each group."""

    def active_users(self, days: Sequence[date]) -> dict[date, int]:
        """For each of the days whose use of the product is all in."""

    def active(self, day: date) -> str:
        """_key and uses, in order of key."""
