"""The bodies of the daily DAG's tasks. They import the pipeline late, so the DAG parses quickly."""

from datetime import timedelta

from airflow.sdk import PokeReturnValue, get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from touchline import clock
from touchline.orchestration import common
from touchline.orchestration.window import data_day
from touchline.workspace import Workspace


def ingest(workspace: Workspace) -> PokeReturnValue:
    """Take in new files, and plan the run once the day has arrived or the wait is over."""
    from touchline.lake import Lake
    from touchline.pipelines import daily, intake
    from touchline.pipelines.arrival import Arrivals
    from touchline.pipelines.daily.inputs import AWAITED, awaited
    from touchline.tables.sources import DAILY_SOURCES

    run, settings = get_current_context()["dag_run"], workspace.settings
    with common.no_retry_if_hopeless():
        models, day = common.checked_form()["models"] or [], data_day(run, settings.timezone)
        daily.check_request(workspace, [day], models)
        with daily.recording_failure(workspace, run.run_id, [day]):
            unfinished = intake.ingest(workspace)

        arrivals = Arrivals(intake.Manifest.read(Lake(workspace)), settings, unfinished)
        for_other_jobs = arrivals.used - {source.name for source in DAILY_SOURCES}
        if for_other_jobs and not arrivals.uses_any(AWAITED):
            raise AirflowSkipException("This workspace has no touchpoints, conversions or spend.")
        patience = timedelta(hours=settings.daily.wait_hours)
        deadline = clock.day_end(day, settings.timezone) + patience
        if common.should_wait(awaited(day, arrivals), deadline, bool(unfinished)):
            return PokeReturnValue(False)

        common.record_acceptances(workspace, [day])
        scheduled = run.run_type == "scheduled"
        plan = daily.make_plan(workspace, [day], models, unfinished, fill_gaps=scheduled)
        return PokeReturnValue(True, plan.model_dump_json())


def step(workspace: Workspace, name: str, plan_json: str) -> str:
    from touchline.pipelines import daily

    plan = daily.Plan.model_validate_json(plan_json)
    requested = [day for day, work in plan.days.items() if work.requested]
    with common.no_retry_if_hopeless(), daily.recording_failure(workspace, plan.run_id, requested):
        return daily.STEPS[name](workspace, plan).model_dump_json()
