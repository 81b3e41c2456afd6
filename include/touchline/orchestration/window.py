"""Which day or hour of data a DAG run is about."""

from datetime import date, datetime
from typing import Any

from touchline import clock
from touchline.errors import InputError


def data_day(dag_run: Any, zone: str) -> date:
    """The form's day, else the logical date's, else the last whole day before the run.

    The web UI dates a manual run "now", in a day that is not over: that too means the day before.
    """
    if asked := _asked_day(dag_run):
        return asked
    if dag_run.logical_date is None:
        return clock.local_day(dag_run.run_after, zone) - clock.DAY
    last_whole = clock.local_day(dag_run.start_date or clock.now(), zone) - clock.DAY
    return min(clock.local_day(dag_run.logical_date, zone), last_whole)


def data_hours(dag_run: Any, zone: str) -> list[datetime]:
    """The form's cut-off, else the last one by the logical date, else the last before the run."""
    if asked := (dag_run.conf or {}).get("hour"):
        return clock.named_cutoffs(str(asked), zone)
    return [clock.last_cutoff(_instant(dag_run), zone)]


def last_day_before(dag_run: Any, zone: str) -> date:
    """The form's day, else the one before the logical date, else the one before the run."""
    return _asked_day(dag_run) or clock.local_day(_instant(dag_run), zone) - clock.DAY


def _instant(dag_run: Any) -> datetime:
    return min(dag_run.logical_date or dag_run.run_after, dag_run.start_date or clock.now())


def _asked_day(dag_run: Any) -> date | None:
    asked = (dag_run.conf or {}).get("day")
    try:
        return date.fromisoformat(asked) if asked else None
    except TypeError, ValueError:
        raise InputError(f"{asked!r} is not a day such as 2026-03-02.") from None
