"""The bodies of the daily DAG's tasks. They import the pipeline late, so the DAG parses quickly."""

from datetime import date, timedelta
from typing import Any

from airflow.sdk import PokeReturnValue, get_current_context

from touchline import clock
from touchline.errors import InputError, unknown
from touchline.orchestration.common import no_retry_if_hopeless
from touchline.orchestration.window import data_day
from touchline.workspace import Workspace

# A copy that is under way is worth a short wait, however old the day.
COPY_PATIENCE = timedelta(minutes=30)


def ingest(workspace: Workspace) -> PokeReturnValue:
    """Take in new files, and plan the run once the day has arrived or the wait is over."""
    from touchline.lake import Lake
    from touchline.pipelines import daily, intake
    from touchline.pipelines.daily.arrival import awaited

    context, settings = get_current_context(), workspace.settings
    run, form = context["dag_run"], context["params"]
    with no_retry_if_hopeless():
        # Airflow takes any key, and a mistyped `date` would quietly run yesterday.
        if strange := (run.conf or {}).keys() - set(context["dag"].params):
            raise unknown("field", min(strange), context["dag"].params)
        day, models = data_day(run, settings.timezone), form["models"] or []
        daily.check_request(workspace, [day], models)
        with daily.recording_failure(workspace, run.run_id, [day]):
            unfinished = intake.ingest(workspace)

        manifest = intake.Manifest.read(Lake(workspace.lake))
        missing = {f: why for f, why in awaited(day, manifest, settings, unfinished).items() if why}
        deadline = clock.day_end(day, settings.timezone) + timedelta(
            hours=settings.daily.wait_hours
        )
        if unfinished and run.start_date:
            deadline = max(deadline, run.start_date + COPY_PATIENCE)
        if missing and clock.now() < deadline and "arrival" not in (form["accept"] or []):
            print(f"Waiting until {deadline:%Y-%m-%d %H:%M} UTC for {missing}")
            return PokeReturnValue(False)

        _accept(workspace, day, form, getattr(run, "triggering_user_name", None) or "airflow")
        scheduled = run.run_type == "scheduled"
        plan = daily.make_plan(workspace, [day], models, unfinished, fill_gaps=scheduled)
        return PokeReturnValue(True, plan.model_dump_json())


def _accept(workspace: Workspace, day: date, form: dict[str, Any], user: str) -> None:
    from touchline.pipelines.daily import audit

    if form["accept"] and not form["reason"]:
        raise InputError("To accept a check, fill in the reason too: it goes on the record.")
    for check in form["accept"] or []:
        audit.accept(workspace, check, [day], form["reason"], user)


def step(workspace: Workspace, name: str, plan_json: str) -> str:
    from touchline.pipelines import daily

    plan = daily.Plan.model_validate_json(plan_json)
    requested = [day for day, work in plan.days.items() if work.requested]
    with no_retry_if_hopeless(), daily.recording_failure(workspace, plan.run_id, requested):
        return daily.STEPS[name](workspace, plan).model_dump_json()
