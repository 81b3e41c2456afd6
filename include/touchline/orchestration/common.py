"""What every Touchline DAG shares: retries, notification, waiting and the form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pkgutil import resolve_name
from typing import Any

import pendulum
from airflow.sdk import Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from touchline import clock
from touchline.errors import InputError, TouchlineError, unknown
from touchline.orchestration.deployment import Deployment
from touchline.workspace import Workspace

NAMES: dict[str, Any] = {"type": ["null", "array"], "items": {"type": "string"}}
# A copy that is under way is worth a short wait, however old the data.
COPY_PATIENCE = timedelta(minutes=30)


def dag_options(deployment: Deployment, job: str) -> dict[str, Any]:
    workspace = deployment.workspace
    return {
        "dag_id": deployment.dag_id(job),
        "start_date": pendulum.datetime(2000, 1, 1, tz=workspace.settings.timezone),
        "catchup": False,
        "tags": {"touchline", *filter(None, [deployment.name])},
        "default_args": {
            "owner": "touchline",
            "retries": 3,
            "retry_delay": timedelta(seconds=30),
            "retry_exponential_backoff": 2.0,
            "execution_timeout": timedelta(hours=2),
            "on_failure_callback": notifiers(workspace),
        },
    }


def notifiers(workspace: Workspace) -> list[Any]:
    notify = workspace.settings.notify
    if not notify.notifier:
        return []
    try:
        return [resolve_name(notify.notifier)(**notify.arguments)]
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot use the notifier {notify.notifier!r}: {error}") from None


@contextmanager
def no_retry_if_hopeless() -> Iterator[None]:
    """A blocked check or a wrong setting would only fail again."""
    try:
        yield
    except TouchlineError as error:
        raise AirflowFailException(str(error)) from None


def waiting(doc: str) -> Callable[[Callable[[], Any]], Callable[[], Any]]:
    """Decorates a task that frees its slot between tries, and keeps its own deadline."""
    timeout = timedelta(days=11).total_seconds()
    return task.sensor(mode="reschedule", poke_interval=60, timeout=timeout, doc_md=doc)


def should_wait(awaited: Mapping[str, str | None], deadline: datetime, copying: bool) -> bool:
    context = get_current_context()
    if copying and (started := context["dag_run"].start_date):
        deadline = max(deadline, started + COPY_PATIENCE)
    missing = {feed: why for feed, why in awaited.items() if why}
    if not missing or clock.now() >= deadline or "arrival" in (context["params"]["accept"] or []):
        return False
    print(f"Waiting until {deadline:%Y-%m-%d %H:%M} UTC for {missing}")
    return True


def override_fields() -> dict[str, Param]:
    return {
        "accept": Param(
            None,
            "Failed checks to let pass on this day, one a line.",
            title="Accept checks",
            section="Override a block",
            **NAMES,
        ),
        "reason": Param(
            None,
            "Goes on the record, with your name.",
            title="Reason",
            section="Override a block",
            type=["null", "string"],
        ),
    }


def checked_form() -> Mapping[str, Any]:
    """Airflow takes any key, and a mistyped `date` would quietly run the default."""
    context = get_current_context()
    if strange := (context["dag_run"].conf or {}).keys() - set(context["dag"].params):
        raise unknown("field", min(strange), context["dag"].params)
    return context["params"]


def record_acceptances(workspace: Workspace, days: Sequence[date]) -> None:
    from touchline.pipelines import audit

    context = get_current_context()
    form, user = context["params"], getattr(context["dag_run"], "triggering_user_name", None)
    if form["accept"] and not form["reason"]:
        raise InputError("To accept a check, fill in the reason too: it goes on the record.")
    for check in form["accept"] or []:
        audit.accept(workspace, check, days, form["reason"], user or "airflow")
