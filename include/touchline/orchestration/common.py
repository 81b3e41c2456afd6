"""What every Touchline DAG shares: retries, notification, assets and failing for good."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import Asset
from airflow.sdk.exceptions import AirflowFailException

from touchline.errors import InputError, TouchlineError
from touchline.workspace import Workspace


def default_args(workspace: Workspace) -> dict[str, Any]:
    return {
        "owner": "touchline",
        "retries": 3,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": 2.0,
        "execution_timeout": timedelta(hours=2),
        "on_failure_callback": notifiers(workspace),
    }


def notifiers(workspace: Workspace) -> list[Any]:
    notify = workspace.settings.notify
    if not notify.notifier:
        return []
    try:
        return [resolve_name(notify.notifier)(**notify.arguments)]
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot use the notifier {notify.notifier!r}: {error}") from None


def asset(workspace: Workspace, table: str) -> Asset:
    return Asset(f"touchline.{table}", uri=(workspace.lake / table).as_uri(), group="touchline")


@contextmanager
def no_retry_if_hopeless() -> Iterator[None]:
    """A blocked check or a wrong setting would only fail again."""
    try:
        yield
    except TouchlineError as error:
        raise AirflowFailException(str(error)) from None
