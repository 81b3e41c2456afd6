"""The Airflow DAG of the hourly campaign job, over the workspace in TOUCHLINE_WORKSPACE."""

from touchline.orchestration.deployment import Deployment
from touchline.orchestration.hourly_dag import campaign_hourly

dag = campaign_hourly(Deployment.open())
