"""The DAG `campaign_hourly`."""

from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, PokeReturnValue, get_current_context, task

from touchline.orchestration import hourly_tasks
from touchline.orchestration.common import NAMES, dag_options, override_fields, waiting
from touchline.orchestration.deployment import Deployment
from touchline.tables import HOURLY_RESULTS

DOC = """
### Campaigns, hour by hour

Rolls up each campaign from local midnight to a cut-off, forecasts its retention, and judges its
A/B test. It also adds the actuals that have become known, and restates what late events change.

| task | what it does |
| --- | --- |
| `ingest` | Reads new files from `inbox/`, and waits until every feed has the hour. |
| `check_inputs` | Great Expectations, on what came in. |
| `train` | The day's first run trains its models. |
| `scan` | Reads the day's events once, for all campaigns. |
| `campaigns` | One task for each campaign, or for each batch of many. |
| `check_outputs` | Great Expectations, on what is about to go out. |
| `publish` | Publishes every campaign that passed. |
| `conclude` | Fails the run if any campaign did not. |

**Which hour?** The form's *Hour*, else the last whole hour by the logical date, else by now.

**A campaign is red.** Its log says why. The other campaigns are published all the same.
"""


def _form() -> dict[str, Param]:
    return {
        "hour": Param(
            None,
            "The cut-off in local time, such as 2026-03-02T11:00. If empty: the last whole hour.",
            title="Hour",
            type=["null", "string"],
        ),
        "campaigns": Param(None, "One a line. If empty: all.", title="Campaigns", **NAMES),
        "retrain": Param(
            False,
            "Train the day's models again, as after mending past data.",
            title="Retrain",
            type="boolean",
        ),
        **override_fields(),
    }


def campaign_hourly(deployment: Deployment) -> DAG:
    workspace, zone = deployment.workspace, deployment.workspace.settings.timezone
    with DAG(
        description="Each campaign's roll-up, retention forecast and A/B verdict",
        doc_md=DOC,
        # A run's logical date is its cut-off.
        schedule=CronTriggerTimetable("0 * * * *", timezone=zone, run_immediately=True),
        max_active_runs=4,
        params=_form(),
        **dag_options(deployment, "campaign_hourly"),
    ) as dag:

        @waiting("Reads new files, and waits for the hour's data.")
        def ingest() -> PokeReturnValue:
            return hourly_tasks.ingest(workspace)

        @task
        def step(plan: str | None) -> str:
            return hourly_tasks.step(workspace, get_current_context()["task"].task_id, plan)

        @task
        def batches(plan: str) -> list[int]:
            return hourly_tasks.batches(plan)

        @task(map_index_template="{{ batch_name }}")
        def campaigns(plan: str, batch: int) -> None:
            hourly_tasks.campaigns(workspace, plan, batch)

        @task(trigger_rule="none_failed")
        def conclude(plan: str | None) -> None:
            hourly_tasks.conclude(plan)

        plan: Any = ingest()
        for name in ("check_inputs", "train", "scan"):
            plan = step.override(task_id=name)(plan)
        computed = campaigns.partial(plan=plan).expand(batch=batches(plan))
        checked = step.override(task_id="check_outputs", trigger_rule="all_done")(plan)
        outlets = [deployment.asset(table.name) for table in HOURLY_RESULTS]
        concluded = conclude(step.override(task_id="publish", outlets=outlets)(checked))  # type: ignore[arg-type]
        # An `all_done` task alone would turn a failed run green.
        computed >> [checked, concluded]
    return dag
