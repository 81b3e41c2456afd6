"""Putting staged results in place of the old ones."""

import logging
from collections.abc import Iterable
from datetime import date

from touchline import clock, sql
from touchline.errors import RunError
from touchline.lake import Lake, Staging
from touchline.pipelines.daily.ledger import JOB, Entry, Ledger
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.tables import RESULTS
from touchline.tables.records import RUNS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


def publish(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake = Lake(workspace)
    staging = Staging(lake, plan.run_id)
    with lake.writing, lake.connect() as db:
        standing = Ledger(lake).results
        days = [day for day in plan.days if not _overtaken(plan, day, standing.get(day))]
        if changed := [day for day in plan.staged if day in days]:
            staged = {table: staging.view(db, table) for table in RESULTS}
            # Tables commit one at a time. A day left at `publishing` is redone by the next run.
            _record(lake, plan, changed, "publishing")
            for table in track(RESULTS, "Publishing"):
                rows = f"FROM {staged[table]} WHERE date IN {sql.texts(changed)}::DATE[]"
                lake.replace_days(table, db.sql(rows).to_arrow_reader(), changed)
        _record(lake, plan, days, "published")
    staging.discard()
    restated = [day for day in changed if not plan.days[day].requested and day in standing]
    for verb, these in (("Published", {*changed} - {*restated}), ("Restated", restated)):
        if these:
            log.info("%s %s.", verb, clock.describe(these))
    return plan


def _overtaken(plan: Plan, day: date, standing: Entry | None) -> bool:
    """Whether a run that finished meanwhile has left this one nothing to add to the day."""
    work = plan.days[day]
    if not standing or standing.run_id == work.replaces:
        return False
    if standing.run_id == plan.run_id:  # this step is being tried again
        return standing.status == "published"
    theirs, ours = set(standing.models), set(work.models)
    newer = standing.input_sequence - plan.snapshot.sequence
    whole = standing.status == "published" and standing.follows(plan.settings)
    if work.unchanged or (whole and newer >= 0 and theirs >= ours):
        return True
    if newer <= 0 and theirs <= ours:
        return False
    if work.requested:
        raise RunError(f"Another run published {day} while this one worked on it. Run it again.")
    return True


def _record(lake: Lake, plan: Plan, days: Iterable[date], status: str) -> None:
    digest = plan.settings.credit_digest()
    run = {**plan.provenance(), "job": JOB, "status": status, "settings_digest": digest}
    lake.record(
        RUNS,
        (
            {**run, "date": d, "models": plan.days[d].models, "input_digest": plan.days[d].digest}
            for d in days
        ),
    )
