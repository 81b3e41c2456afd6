"""The DAG `maintenance_daily`."""

from airflow.sdk import DAG, CronTriggerTimetable, chain, task

from touchline.orchestration.common import dag_options, no_retry_if_hopeless
from touchline.orchestration.deployment import Deployment

DOC = """
### Upkeep of the lake

| task | what it does |
| --- | --- |
| `expire` | Deletes old check results, and rows about single people that are past `keep_days`. |
| `prune_models` | Deletes old model versions, but never the champion. |
| `compact` | Merges small files, and deletes those that no recent version needs. |

It changes no result. Its settings are under `[maintenance]` in touchline.toml.
"""


def maintenance_daily(deployment: Deployment) -> DAG:
    workspace = deployment.workspace

    @task
    def step(name: str) -> None:
        from touchline.pipelines import maintenance

        with no_retry_if_hopeless():
            maintenance.STEPS[name](workspace)

    with DAG(
        description="Expires old rows, prunes old models, and compacts the tables",
        doc_md=DOC,
        schedule=CronTriggerTimetable("30 3 * * *", timezone=workspace.settings.timezone),
        max_active_runs=1,
        **dag_options(deployment, "maintenance_daily"),
    ) as dag:
        chain(
            *(step.override(task_id=name)(name) for name in ("expire", "prune_models", "compact"))
        )
    return dag
