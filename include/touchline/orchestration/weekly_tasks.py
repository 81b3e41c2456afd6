"""The bodies of the weekly DAG's tasks. They import late, so that the DAG parses quickly."""

from datetime import timedelta

from airflow.sdk import PokeReturnValue, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from touchline import clock
from touchline.orchestration import common
from touchline.orchestration.window import last_day_before
from touchline.workspace import Workspace


def ingest(workspace: Workspace, name: str) -> PokeReturnValue:
    """Take in new files, and plan one part once its data has arrived or the wait is over."""
    from touchline.pipelines import intake, weekly

    run, settings, part = get_current_context()["dag_run"], workspace.settings, weekly.PARTS[name]
    with common.no_retry_if_hopeless():
        form, day = common.checked_form(), last_day_before(run, settings.timezone)
        clock.check_over([day], settings.timezone)
        if name not in weekly.chosen(form["parts"] or []):
            raise AirflowSkipException("The form did not ask for this part.")
        names = "total", "scenario", "target", "model", "max_change"
        workspace = weekly.overridden(workspace, **{field: form[field] for field in names})
        unfinished = intake.ingest(workspace)
        if not (plan := part.plan(workspace, day, unfinished)):
            raise AirflowSkipException(part.why_skipped)
        wait = timedelta(hours=settings.weekly.wait_hours)
        deadline = clock.day_end(day, settings.timezone) + wait
        if common.should_wait(part.awaited(workspace, plan), deadline, bool(unfinished)):
            return PokeReturnValue(False)
        common.record_acceptances(workspace, [day])
        return PokeReturnValue(True, plan.model_dump_json())


def step(workspace: Workspace, name: str, plan_json: str | None) -> str:
    from touchline.pipelines import week, weekly
    from touchline.pipelines.progress import untracked

    if not plan_json:
        raise AirflowSkipException("The run ended before this step.")
    plan = week.Plan.model_validate_json(plan_json)
    with common.no_retry_if_hopeless(), week.recording_failure(workspace, plan):
        try:
            return weekly.PARTS[plan.part].steps[name](workspace, plan, untracked).model_dump_json()
        except week.TooEarlyError as why:
            too_early = str(why)
    raise AirflowSkipException(too_early)


def model_names() -> list[str]:
    from touchline.ctr.models import MODELS

    return list(MODELS)


def base_model(workspace: Workspace, plan_json: str, name: str) -> None:
    from touchline.pipelines import week
    from touchline.pipelines.ctr.steps import train_some

    get_current_context()["model_name"] = name  # type: ignore[typeddict-unknown-key]
    if failed := train_some(workspace, week.Plan.model_validate_json(plan_json), [name]):
        raise AirflowFailException(failed[name])


def conclude(plan_json: str | None) -> None:
    from touchline.pipelines import week

    if plan_json and (complaint := week.Plan.model_validate_json(plan_json).complaint):
        raise AirflowFailException(complaint)
