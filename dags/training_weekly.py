"""The Airflow DAG of the weekly job, over the workspace in TOUCHLINE_WORKSPACE."""

from touchline.orchestration.weekly_dag import training_weekly

dag = training_weekly()
