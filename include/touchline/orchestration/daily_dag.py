"""The DAG `attribution_daily`."""

from typing import Any

from airflow.sdk import (
    DAG,
    CronDataIntervalTimetable,
    Param,
    PokeReturnValue,
    get_current_context,
    task,
)

from touchline.orchestration import daily_tasks
from touchline.orchestration.common import NAMES, dag_options, override_fields, waiting
from touchline.orchestration.deployment import Deployment
from touchline.tables import RESULTS

DOC = """
### Daily attribution

Credits one day's conversions to channels and campaigns, and restates the recent days that late
data changes.

| task | what it does |
| --- | --- |
| `ingest` | Reads new files from `inbox/`, and waits until every feed has the day. |
| `check_inputs` | Great Expectations, on what came in. |
| `attribute` | Builds journeys, runs the models and stages the results. |
| `check_outputs` | Great Expectations, on what is about to go out. |
| `publish` | Replaces the day in the lake. |

**Which day?** The form's *Day*, else the logical date's day, else yesterday.

**A check is red.** Its log names the rows and the remedy, and the last good result stays. Mend the
data and trigger the day again, or name the check under *Accept checks*.
"""

STEP_DOCS = {
    "check_inputs": "Arrival, stopped files, schema, nulls, ranges, keys and volume.",
    "attribute": "Journeys, credit and ROI, staged but not yet visible.",
    "check_outputs": "Credit sums to 1 for each conversion, and totals equal the input's.",
    "publish": "Replaces each day's partition, then records the run.",
}


def _form() -> dict[str, Param]:
    return {
        "day": Param(
            None,
            "The day of the data. If empty: the logical date's day, or yesterday.",
            title="Day",
            type=["null", "string"],
            format="date",
        ),
        "models": Param(
            None, "One a line. If empty: those in touchline.toml.", title="Models", **NAMES
        ),
        **override_fields(),
    }


def attribution_daily(deployment: Deployment) -> DAG:
    workspace, zone = deployment.workspace, deployment.workspace.settings.timezone
    with DAG(
        description="Which channels and campaigns earned each day's conversions",
        doc_md=DOC,
        # A run's logical date is the start of its day of data, and it is due when that day ends.
        schedule=CronDataIntervalTimetable("0 0 * * *", zone),
        max_active_runs=4,
        params=_form(),
        **dag_options(deployment, "attribution_daily"),
    ) as dag:

        @waiting("Reads new files, and waits for the day's data.")
        def ingest() -> PokeReturnValue:
            return daily_tasks.ingest(workspace)

        @task
        def step(plan: str) -> str:
            return daily_tasks.step(workspace, get_current_context()["task"].task_id, plan)

        plan: Any = ingest()
        for name, doc in STEP_DOCS.items():
            tables = RESULTS if name == "publish" else ()
            outlets = [deployment.asset(table.name) for table in tables]
            plan = step.override(task_id=name, doc_md=doc, outlets=outlets)(plan)
    return dag
