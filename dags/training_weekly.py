"""The Airflow DAG of the weekly job, over the workspace in TOUCHLINE_WORKSPACE."""

from touchline.orchestration.deployment import Deployment
from touchline.orchestration.weekly_dag import training_weekly

dag = training_weekly(Deployment.open())
