"""What Touchline adds to Airflow besides its DAGs."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from touchline import clock
from touchline.orchestration import window


def data_day(dag_run: Any, dag: Any) -> str:
    """For notifiers' templates: `{{ macros.touchline.data_day(dag_run, dag) }}`.

    Airflow's own `ds` is in UTC, ignores the form, and is missing from some runs.
    """
    zone = dag.timezone.name
    if "hour" in dag.params:
        return str(clock.cutoff_day(window.data_hours(dag_run, zone)[0], zone))
    return str(window.data_day(dag_run, zone))


class TouchlinePlugin(AirflowPlugin):
    name = "touchline"
    macros = [data_day]
