"""The Airflow DAG of daily attribution, over the workspace in TOUCHLINE_WORKSPACE."""

from touchline.orchestration.daily_dag import attribution_daily
from touchline.orchestration.deployment import Deployment

dag = attribution_daily(Deployment.open())
