"""The weekly job: each of its parts in turn, whatever becomes of the others."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from touchline import clock
from touchline.errors import InputError, RunError, TouchlineError, unknown
from touchline.pipelines.budget import bids, planning
from touchline.pipelines.ctr import steps as ctr
from touchline.pipelines.intake import ingest
from touchline.pipelines.options import present
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.week import TooEarlyError, recording_failure
from touchline.settings import Budget
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

PARTS = {part.name: part for part in (ctr.PART, planning.PART, bids.PART)}


def chosen(parts: Sequence[str]) -> list[str]:
    if strange := {*parts} - PARTS.keys():
        raise unknown("part", min(strange), PARTS)
    return [name for name in PARTS if name in (parts or PARTS)]


def overridden(workspace: Workspace, **options: Any) -> Workspace:
    """With other [budget] settings, for one run."""
    given, options = workspace.settings.budget.model_dump(), present(**options)
    if options.get("scenario", given["scenario"]) != given["scenario"]:
        given["target"] = None  # it was that of another scenario
    budget = Budget.parse(given | options, "the options")
    return replace(workspace, settings=workspace.settings.model_copy(update={"budget": budget}))


def run(
    workspace: Workspace, day: date, parts: Sequence[str] = (), track: Track = untracked
) -> None:
    names = chosen(parts)
    clock.check_over([day], workspace.settings.timezone)
    unfinished, errors = ingest(workspace, track), list[TouchlineError]()
    for part in (PARTS[name] for name in names):
        if not (plan := part.plan(workspace, day, unfinished)):
            log.info(part.why_skipped)
            continue
        try:
            with recording_failure(workspace, plan):
                for step in track(list(part.steps.values()), f"Running {part.name}"):
                    plan = step(workspace, plan, track)
            errors += [RunError(plan.complaint)] * bool(plan.faults)
        except TooEarlyError as why:
            log.info(why)
        except TouchlineError as error:
            errors.append(error)
    if errors:
        kind = InputError if all(isinstance(error, InputError) for error in errors) else RunError
        raise kind("\n\n".join(map(str, errors)))
