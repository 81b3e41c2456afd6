"""Which day or hour of data a DAG run is about."""

from datetime import date, datetime
from typing import Any

from touchline import clock
from touchline.errors import InputError


def data_day(dag_run: Any, zone: str) -> date:
    """The form's day, else the logical date's, else the last whole day before the run.

    The web UI dates a manual run "now", in a day that is not over: that too means the day before.
    """
    if asked := (dag_run.conf or {}).get("day"):
        try:
            return date.fromisoformat(asked)
        except (TypeError, ValueError):
            raise InputError(f"{asked!r} is not a day such as 2026-03-02.") from None
    if dag_run.logical_date is None:
        return clock.local_day(dag_run.run_after, zone) - clock.DAY
    last_whole = clock.local_day(dag_run.start_date or clock.now(), zone) - clock.DAY
    return min(clock.local_day(dag_run.logical_date, zone), last_whole)


def data_hours(dag_run: Any, zone: str) -> list[datetime]:
    """The form's cut-off, else the last one by the logical date, else the last before the run."""
    if asked := (dag_run.conf or {}).get("hour"):
        return clock.named_cutoffs(str(asked), zone)
    instant = min(dag_run.logical_date or dag_run.run_after, dag_run.start_date or clock.now())
    return [clock.last_cutoff(instant, zone)]
