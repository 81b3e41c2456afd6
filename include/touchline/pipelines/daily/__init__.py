"""The daily job: ingest, plan, check the inputs, attribute, check the outputs, publish."""

from collections.abc import Sequence
from datetime import date

from touchline.pipelines.daily.compute import attribute
from touchline.pipelines.daily.inputs import check_inputs
from touchline.pipelines.daily.ledger import recording_failure
from touchline.pipelines.daily.outputs import check_outputs
from touchline.pipelines.daily.plan import Plan, check_request, make_plan
from touchline.pipelines.daily.publish import publish
from touchline.pipelines.intake import ingest
from touchline.pipelines.progress import Track, untracked
from touchline.workspace import Workspace

__all__ = ["STEPS", "Plan", "check_request", "make_plan", "recording_failure", "run"]

STEPS = {
    "check_inputs": check_inputs,
    "attribute": attribute,
    "check_outputs": check_outputs,
    "publish": publish,
}


def run(
    workspace: Workspace,
    days: Sequence[date],
    models: Sequence[str] = (),
    track: Track = untracked,
) -> Plan:
    """Every step in turn. Raises RunError if any of `days` is not published."""
    check_request(workspace, days, models)
    plan = make_plan(workspace, days, models, ingest(workspace, track))
    with recording_failure(workspace, plan.run_id, days):
        for step in track(list(STEPS.values()), "Running"):
            plan = step(workspace, plan, track)
    plan.raise_if_blocked()
    return plan
