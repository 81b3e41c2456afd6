"""Local days and UTC instants. Intervals are half-open."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from touchline.errors import InputError

DAY = timedelta(days=1)
MICROSECOND = timedelta(microseconds=1)
QUARTER_HOUR = timedelta(minutes=15)  # every zone's hours begin on one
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


def check_over(days: Sequence[date], zone: str) -> None:
    if min(days).year < 1990:
        raise InputError(f"{min(days)} is before 1990, and no row can be that old.")
    if max(days) >= local_day(now(), zone):
        raise InputError(f"{max(days)} is not over yet in {zone}.")


def days_span(days: Sequence[date], zone: str) -> tuple[int, int]:
    """From the start of the first to the end of the last, in microseconds."""
    return day_span(days[0], zone)[0], day_span(days[-1], zone)[1]


def day_span(day: date, zone: str) -> tuple[int, int]:
    """The day's start and end in microseconds."""
    return micros(day_start(day, zone)), micros(day_end(day, zone))


def local_day(instant: datetime, zone: str) -> date:
    return instant.astimezone(ZoneInfo(zone)).date()


def cutoffs(day: date, zone: str) -> list[datetime]:
    """The ends of the day's 23 to 25 hours. The last is the end of the day."""
    start, end = day_start(day, zone), day_end(day, zone)
    quarters = (start + n * QUARTER_HOUR for n in range(1, (end - start) // QUARTER_HOUR))
    return [*(q for q in quarters if not q.astimezone(ZoneInfo(zone)).minute), end]


def cutoff_day(cutoff: datetime, zone: str) -> date:
    """Midnight belongs to the day that it ends."""
    return local_day(cutoff - QUARTER_HOUR, zone)


def cutoffs_between(first: datetime, last: datetime, zone: str) -> list[datetime]:
    """Both ends count."""
    days = days_from(cutoff_day(first, zone), local_day(last, zone))
    return [cutoff for day in days for cutoff in cutoffs(day, zone) if first <= cutoff <= last]


def last_cutoff(instant: datetime, zone: str) -> datetime:
    return cutoffs_between(instant - DAY, instant, zone)[-1]


def named_cutoffs(text: str, zone: str) -> list[datetime]:
    """The cut-off at a local time such as 2026-03-02T11:00; two where clocks go back."""
    try:
        day, clock_time = text.strip().upper().replace(" ", "T").split("T")
        ends_day = clock_time.startswith("24")
        given = datetime.fromisoformat(f"{day}T{'00' + clock_time[2:] if ends_day else clock_time}")
        given = given.replace(tzinfo=given.tzinfo or ZoneInfo(zone)) + ends_day * DAY
        first, second = (given.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        named = sorted({first, max(first, second)})
        if all(cutoff == last_cutoff(cutoff, zone) for cutoff in named):
            return named
    except ValueError, OverflowError:
        pass
    raise InputError(f"{text!r} is not a whole hour in {zone}, such as 2026-03-02T11:00.")


def hour_name(cutoff: datetime, zone: str) -> str:
    """As `named_cutoffs` reads it."""
    local = cutoff.astimezone(ZoneInfo(zone))
    repeats = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return (local if repeats else local.replace(tzinfo=None)).isoformat(timespec="minutes")


def describe_hours(hours: Iterable[datetime], zone: str) -> str:
    first, last = min(hours := list(hours)), max(hours)
    return " to ".join(dict.fromkeys(hour_name(end, zone) for end in (first, last)))


def micros(instant: datetime) -> int:
    return (instant - EPOCH) // MICROSECOND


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
