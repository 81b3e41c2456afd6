"""The bodies of the hourly DAG's tasks. They import late, so that the DAG parses quickly."""

import json
from datetime import timedelta

from airflow.sdk import PokeReturnValue, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from touchline import clock
from touchline.orchestration import common
from touchline.orchestration.window import data_hours
from touchline.workspace import Workspace


def ingest(workspace: Workspace) -> PokeReturnValue:
    """Take in new files, and plan the run once the hour has arrived or the wait is over."""
    from touchline.pipelines import hourly, intake

    run, settings = get_current_context()["dag_run"], workspace.settings
    with common.no_retry_if_hopeless():
        form, hours = common.checked_form(), data_hours(run, settings.timezone)
        hourly.check_request(workspace, hours)
        with hourly.recording_failure(workspace, run.run_id, hours):
            unfinished = intake.ingest(workspace)
        if not hourly.has_campaigns(workspace):
            raise AirflowSkipException("This workspace has no campaigns.")

        plan = hourly.make_plan(
            workspace,
            hours,
            form["campaigns"] or [],
            unfinished,
            retrain=form["retrain"],
            fill_gaps=run.run_type == "scheduled",
        )
        deadline = hours[-1] + timedelta(hours=settings.hourly.wait_hours)
        if common.should_wait(hourly.awaited(workspace, plan), deadline, bool(unfinished)):
            return PokeReturnValue(False)
        common.record_acceptances(workspace, [clock.cutoff_day(hours[-1], settings.timezone)])
        return PokeReturnValue(True, plan.model_dump_json())


def step(workspace: Workspace, name: str, plan_json: str | None) -> str:
    from touchline.pipelines import hourly

    if not plan_json:
        raise AirflowSkipException("The run ended before this step.")
    plan = hourly.Plan.model_validate_json(plan_json)
    with (
        common.no_retry_if_hopeless(),
        hourly.recording_failure(workspace, plan.run_id, plan.at_stake),
    ):
        return hourly.STEPS[name](workspace, plan).model_dump_json()


def batches(plan_json: str) -> list[int]:
    return list(range(len(json.loads(plan_json)["batches"])))


def campaigns(workspace: Workspace, plan_json: str, batch: int) -> None:
    from touchline.pipelines import hourly

    plan = hourly.Plan.model_validate_json(plan_json)
    names = plan.batches[batch] or ["no campaign"]
    shown = " to ".join(dict.fromkeys([names[0][:100], names[-1][:100]]))
    get_current_context()["batch_name"] = shown  # type: ignore[typeddict-unknown-key]
    if faults := hourly.compute_batches(workspace, plan, [batch]):
        raise AirflowFailException("\n".join(faults))


def conclude(plan_json: str | None) -> None:
    from touchline.pipelines import hourly

    if plan_json and (faults := hourly.Plan.model_validate_json(plan_json).faults):
        raise AirflowFailException("\n\n".join(faults))
