"""The DAG `training_weekly`."""

from typing import Any, get_args

from airflow.sdk import DAG, CronTriggerTimetable, Param, PokeReturnValue, TaskGroup, task

from touchline.orchestration import weekly_tasks
from touchline.orchestration.common import NAMES, dag_options, override_fields, waiting
from touchline.orchestration.deployment import Deployment
from touchline.settings import Scenario
from touchline.tables.schema import Table
from touchline.tables.weekly import BID_RESULTS, BUDGET_RESULTS, CTR_SCORES, PROMOTIONS

DOC = """
### The week's models, budget and bids

Each group runs by itself, and is skipped if the workspace has no data for it.

| task in `ctr` | what it does |
| --- | --- |
| `ingest` | Reads new files from `inbox/`, and waits until the last day's ad logs are in. |
| `check_ad_logs` | Great Expectations: clicks, positions, click rates, volume and drift. |
| `review_champion` | Records how the champion did on the rows since it was trained. |
| `features` | Reserves the newest slice, and makes the features from the rest. |
| `base_models` | One task for each model. |
| `check_predictions` | Great Expectations: every prediction is finite. |
| `blend` | The blenders, the final choice, and calibration. |
| `evaluate`, `check_model` | The model card, and Great Expectations on its calibration. |
| `promote` | The new version becomes the champion, unless it is worse on the reserved slice. |
| `conclude` | Fails the run if any base model failed. |

| task in `budget` and `bids` | what it does |
| --- | --- |
| `ingest`, `check_inputs` | Waits for the last day's logs and spend, and checks them. |
| `make_plan` | Attributes the last months, fits each channel's curve, and shares out the total. |
| `check_plan` | Great Expectations: within bounds, within the total, finite, and no jump. |
| `make_bids`, `check_bids` | Trains the lift model, and bids for each recent user and channel. |
| `publish` | Writes the tables, and then records the run. |

**Which days?** Up to the form's *Last day*, else up to the day before the logical date.

**A base model is red.** Its log says why. The ensemble is made of the others.
"""


def _budget(title: str, about: str, kind: str, **more: Any) -> Param:
    about += " If empty: as in touchline.toml."
    return Param(None, about, title=title, section="Budget", type=["null", kind], **more)


def _form() -> dict[str, Param]:
    return {
        "day": Param(
            None,
            "The last day of data to use. If empty: the day before the logical date.",
            title="Last day",
            type=["null", "string"],
            format="date",
        ),
        "parts": Param(
            None, "ctr, budget or bids, one a line. If empty: all.", title="Parts", **NAMES
        ),
        "total": _budget("Total", "For next week.", "number", minimum=0),
        "scenario": _budget(
            "Scenario",
            "Spend the total, or up to a target.",
            "string",
            enum=[None, *get_args(Scenario)],
        ),
        "target": _budget("Target", "The ROI or the cost per acquisition to meet.", "number"),
        "model": _budget("Attribution model", "Such as incremental or markov.", "string"),
        "max_change": _budget(
            "Largest change", "0.3 lets a channel grow by 30%.", "number", minimum=0
        ),
        **override_fields(),
    }


def training_weekly(deployment: Deployment) -> DAG:
    workspace, zone = deployment.workspace, deployment.workspace.settings.timezone

    def ingested(part: str) -> Any:
        @waiting("Reads new files, and waits for the week's data.")
        def ingest() -> PokeReturnValue:
            return weekly_tasks.ingest(workspace, part)

        return ingest()

    def steps(plan: Any, *names: str, publishes: tuple[Table, ...] = (), **options: Any) -> Any:
        @task
        def step(name: str, plan: str | None) -> str:
            return weekly_tasks.step(workspace, name, plan)

        for name in names:
            outlets = [deployment.asset(table.name) for table in publishes if name == names[-1]]
            plan = step.override(task_id=name, outlets=outlets, **options)(name, plan)
        return plan

    @task
    def model_names(plan: str) -> list[str]:
        return weekly_tasks.model_names()

    # Each holds the week's features in memory.
    @task(map_index_template="{{ model_name }}", max_active_tis_per_dag=2, retries=1)
    def base_models(plan: str, name: str) -> None:
        weekly_tasks.base_model(workspace, plan, name)

    @task(trigger_rule="none_failed")
    def conclude(plan: str | None) -> None:
        weekly_tasks.conclude(plan)

    with DAG(
        description="The click model, next week's budget, and lift-based bids",
        doc_md=DOC,
        schedule=CronTriggerTimetable("0 4 * * MON", timezone=zone, run_immediately=True),
        max_active_runs=2,
        params=_form(),
        **dag_options(deployment, "training_weekly"),
    ) as dag:
        with TaskGroup("ctr"):
            plan = steps(ingested("ctr"), "check_ad_logs", "review_champion", "features")
            trained = base_models.partial(plan=plan).expand(name=model_names(plan))
            checked = steps(plan, "check_predictions", trigger_rule="all_done")
            last = "blend", "evaluate", "check_model", "promote"
            promoted = steps(checked, *last, publishes=(CTR_SCORES, PROMOTIONS))
            # An `all_done` task alone would turn a failed run green.
            trained >> [checked, conclude(promoted)]
        with TaskGroup("budget"):
            names = "check_inputs", "make_plan", "check_plan", "publish"
            steps(ingested("budget"), *names, publishes=BUDGET_RESULTS)
        with TaskGroup("bids"):
            names = "check_inputs", "make_bids", "check_bids", "publish"
            steps(ingested("bids"), *names, publishes=BID_RESULTS)
    return dag
