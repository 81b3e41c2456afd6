"""The hourly job: ingest, plan, check, train, scan, compute each campaign, check, publish."""

import logging
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from touchline import clock
from touchline.errors import BlockedError
from touchline.lake import Lake
from touchline.pipelines.arrival import Arrivals
from touchline.pipelines.hourly.compute import compute, compute_batches, scan
from touchline.pipelines.hourly.inputs import awaited, check_inputs
from touchline.pipelines.hourly.ledger import recording_failure
from touchline.pipelines.hourly.outputs import check_outputs
from touchline.pipelines.hourly.plan import Plan, check_request, make_plan
from touchline.pipelines.hourly.publish import publish
from touchline.pipelines.hourly.training import train
from touchline.pipelines.intake import Manifest, ingest
from touchline.pipelines.progress import Track, untracked
from touchline.tables.sources import CAMPAIGN_EVENTS, CAMPAIGNS
from touchline.workspace import Workspace

__all__ = [
    "STEPS",
    "Plan",
    "awaited",
    "check_request",
    "compute_batches",
    "has_campaigns",
    "make_plan",
    "recording_failure",
    "run",
]

log = logging.getLogger(__name__)

STEPS = {
    "check_inputs": check_inputs,
    "train": train,
    "scan": scan,
    "campaigns": compute,
    "check_outputs": check_outputs,
    "publish": publish,
}
DAYS_AT_ONCE = 7


def has_campaigns(workspace: Workspace) -> bool:
    arrivals = Arrivals(Manifest.read(Lake(workspace)), workspace.settings)
    return arrivals.uses_any([CAMPAIGNS, CAMPAIGN_EVENTS])


def run(
    workspace: Workspace,
    hours: Sequence[datetime],
    campaigns: Sequence[str] = (),
    track: Track = untracked,
    retrain: bool = False,
) -> None:
    """Every step in turn. Publishes what it can, and raises RunError if that is not everything."""
    check_request(workspace, hours)
    unfinished, faults, zone = ingest(workspace, track), [], workspace.settings.timezone
    if not has_campaigns(workspace):
        log.info("There is no campaign: inbox/campaign_events/ has no file.")
        return
    first = clock.cutoff_day(min(hours), zone)
    for _, part in groupby(
        sorted(hours), lambda hour: (clock.cutoff_day(hour, zone) - first).days // DAYS_AT_ONCE
    ):
        plan = make_plan(workspace, list(part), campaigns, unfinished, retrain=retrain)
        try:
            with recording_failure(workspace, plan.run_id, plan.at_stake):
                for step in track(list(STEPS.values()), "Running"):
                    plan = step(workspace, plan, track)
            faults += plan.faults
        except BlockedError as error:
            faults.append(str(error))
    if faults:
        raise BlockedError("\n\n".join(faults))
