"""Imports what is slow to import, for a process from which tasks are forked."""

from importlib import import_module

for slow in (
    "airflow.dag_processing.dagbag",
    "airflow.executors.local_executor",
    "airflow.sdk.execution_time.supervisor",
    "touchline.orchestration.report_app",  # every task loads the plugin
    "touchline.quality.gate",
    "touchline.pipelines.daily",
    "touchline.pipelines.hourly",
    "touchline.pipelines.weekly",
    "touchline.retention.results",
    "touchline.ctr.stages",
    "lightgbm",
):
    import_module(slow)
