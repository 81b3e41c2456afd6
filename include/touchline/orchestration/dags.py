"""Every DAG of a workspace, for an Airflow that a team already has."""

import os
from pathlib import Path

from airflow.sdk import DAG

from touchline.orchestration.daily_dag import attribution_daily
from touchline.orchestration.deployment import Deployment
from touchline.orchestration.hourly_dag import campaign_hourly
from touchline.orchestration.maintenance_dag import maintenance_daily
from touchline.orchestration.weekly_dag import training_weekly


def airflow_dags(workspace: str | os.PathLike[str], name: str | None = None) -> list[DAG]:
    """Call this in a DAG file, once for each workspace. Airflow finds the DAGs by itself.

    Args:
        workspace: The folder that holds touchline.toml.
        name: Comes before each DAG's id, as in `NAME.attribution_daily`. By default the folder's.
    """
    deployment = Deployment.open(
        workspace, Path(workspace).resolve().name if name is None else name
    )
    makers = attribution_daily, campaign_hourly, training_weekly, maintenance_daily
    return [make(deployment) for make in makers]
