"""The Airflow DAG that keeps the lake of the workspace in TOUCHLINE_WORKSPACE in order."""

from touchline.orchestration.deployment import Deployment
from touchline.orchestration.maintenance_dag import maintenance_daily

dag = maintenance_daily(Deployment.open())
