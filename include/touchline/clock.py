"""Local days and UTC instants. Intervals are half-open."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)
MICROS_PER_HOUR = 3_600_000_000
MICROS_PER_DAY = 24 * MICROS_PER_HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def day_start(day: date, zone: str) -> datetime:
    """The day's first instant. Where clocks skip 00:00, that is the moment of the skip."""
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


def day_end(day: date, zone: str) -> datetime:
    return day_start(day + DAY, zone)


def day_span(day: date, zone: str) -> tuple[int, int]:
    """The day's start and end in microseconds."""
    return micros(day_start(day, zone)), micros(day_end(day, zone))


def local_day(instant: datetime, zone: str) -> date:
    return instant.astimezone(ZoneInfo(zone)).date()


def micros(instant: datetime) -> int:
    return (instant - EPOCH) // timedelta(microseconds=1)


def days_from(first: date, last: date) -> list[date]:
    """Both ends count."""
    return [first + n * DAY for n in range((last - first).days + 1)]


def stretches(days: Iterable[date], longest: int | None = None) -> list[list[date]]:
    """Split days into runs of consecutive ones."""
    runs: list[list[date]] = []
    for day in sorted(days):
        if runs and runs[-1][-1] + DAY == day and len(runs[-1]) != longest:
            runs[-1].append(day)
        else:
            runs.append([day])
    return runs


def describe(days: Iterable[date]) -> str:
    """`2026-03-01 to 2026-03-04, 2026-03-09`"""
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in stretches(days)
    )


def options(days: list[date]) -> list[object]:
    """Consecutive days, as a command takes them."""
    return ["--date", days[0]] if len(days) == 1 else ["--from", days[0], "--to", days[-1]]
