"""What Touchline adds to Airflow besides its DAGs."""

import asyncio
from contextlib import nullcontext
from typing import Any

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin
from sqlalchemy import Connection, Engine, event

from touchline import clock
from touchline.orchestration import window
from touchline.orchestration.report_app import report_app


def data_day(dag_run: Any, dag: Any) -> str:
    """For notifiers' templates: `{{ macros.touchline.data_day(dag_run, dag) }}`.

    Airflow's own `ds` is in UTC, ignores the form, and is missing from some runs.
    """
    zone = dag.timezone.name
    if "hour" in dag.params:
        return str(clock.cutoff_day(window.data_hours(dag_run, zone)[0], zone))
    if "parts" in dag.params:
        return str(window.last_day_before(dag_run, zone))
    return str(window.data_day(dag_run, zone))


def _lock_before_reading(connection: Connection, _savepoint: str | None) -> None:
    """Airflow makes each run of a backfill in a savepoint that reads and then writes.

    SQLite refuses that if another wrote meanwhile. Airflow then deletes the runs that it has made,
    and a scheduler that has seen them crashes.
    """
    driver = connection.connection.driver_connection
    if connection.dialect.name == "sqlite" and driver and not driver.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")


class OneWriteAtATime:
    """Keeps Airflow's API server from deadlocking on SQLite.

    One request can block the event loop while it waits for the database, when another holds the
    database and needs that loop to commit.
    """

    def __init__(self, app: Any) -> None:
        self._app, self._turn = app, asyncio.Lock()
        event.listen(Engine, "savepoint", _lock_before_reading)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        async with nullcontext() if scope.get("method", "GET") == "GET" else self._turn:
            await self._app(scope, receive, send)


class TouchlinePlugin(AirflowPlugin):
    name = "touchline"
    macros = [data_day]
    fastapi_apps = [{"app": report_app(), "url_prefix": "/touchline", "name": "Touchline"}]
    external_views = [
        {
            "name": "Touchline",
            "href": "touchline/",
            "url_route": "touchline",
            "destination": "nav",
            "nav_top_level": True,
        }
    ]
    if conf.get("database", "sql_alchemy_conn").startswith("sqlite"):
        fastapi_root_middlewares = [{"middleware": OneWriteAtATime, "name": "touchline_sqlite"}]
