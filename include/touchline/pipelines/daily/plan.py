"""Which days a run makes, and from what."""

import logging
from collections.abc import Sequence
from datetime import date
from typing import Self

from pydantic import BaseModel

from touchline import clock
from touchline.attribution.models import any_fitted
from touchline.errors import BlockedError
from touchline.lake import Lake
from touchline.pipelines.audit import Audit
from touchline.pipelines.daily.ledger import Ledger, record_failures
from touchline.pipelines.intake import Manifest
from touchline.pipelines.snapshot import Run, Snapshot, check_kept, first_possible
from touchline.tables.sources import DAILY_SOURCES
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


class Day(BaseModel):
    models: list[str]
    requested: bool
    replaces: str | None = None  # the run whose result stood when this one was planned
    standing_digest: str | None = None  # if the inputs still have it, the day can be left alone
    digest: str | None = None

    @property
    def unchanged(self) -> bool:
        return self.digest is not None and self.digest == self.standing_digest


class Plan(Run):
    days: dict[date, Day]
    blocked: list[str] = []  # why requested days were taken out

    @property
    def staged(self) -> list[date]:
        return sorted(day for day, work in self.days.items() if not work.unchanged)

    def after(self, audit: Audit) -> Self:
        """The plan without the days that the audit blocks. Raises if no requested day is left."""
        requested = {day for day, work in self.days.items() if work.requested}
        reasons: dict[date, list[str]] = {}
        blocked = list(self.blocked)
        for block in audit.conclude():
            days = set(block.rows["date"])
            for day in days:
                reasons.setdefault(day, []).append(block.reason)
            if days & requested:
                blocked.append(block.explanation)
            else:
                log.warning(block.explanation)
        record_failures(audit.lake, self.run_id, {d: "; ".join(why) for d, why in reasons.items()})
        left = {day: work for day, work in self.days.items() if day not in reasons}
        plan = self.model_copy(update={"days": left, "blocked": blocked})
        if not requested & left.keys():
            plan.raise_if_blocked()
        return plan

    def raise_if_blocked(self) -> None:
        if self.blocked:
            raise BlockedError("\n\n".join(self.blocked))


def check_request(workspace: Workspace, days: Sequence[date], models: Sequence[str]) -> None:
    settings = workspace.settings
    any_fitted(models or settings.attribution.models, settings.attribution)
    clock.check_over(days, settings.timezone)
    check_kept(workspace, min(days))


def make_plan(
    workspace: Workspace,
    days: Sequence[date],
    models: Sequence[str] = (),
    unfinished: Sequence[tuple[str, str]] = (),
    fill_gaps: bool = False,
) -> Plan:
    """The requested days, and the recent ones that late data may have changed.

    Naming `models` keeps the others that a day already has. With `fill_gaps`, recent days that
    were missed are made as well.
    """
    lake, settings = Lake(workspace), workspace.settings
    with lake.writing:
        manifest = Manifest.read(lake)
        snapshot, results = Snapshot.take(lake, manifest, DAILY_SOURCES), Ledger(lake).results

    planned = {}
    back = settings.daily.restate_days * clock.DAY
    ends = (max(days), max(results, default=max(days)))
    for day in {day for end in ends for day in clock.days_from(end - back, end)}:
        if not (entry := results.get(day)):
            if fill_gaps and min(results, default=day) < day:
                planned[day] = Day(models=settings.attribution.models, requested=False)
        elif entry.follows(settings) and entry.may_have_changed(manifest):
            planned[day] = Day(models=entry.models, requested=False)
            planned[day].standing_digest = entry.input_digest
    seen = max((entry.input_sequence for entry in results.values()), default=0)
    changed = manifest.changes_from(seen, DAILY_SOURCES)
    if older := {day for day in results if day >= changed} - {*planned, *days}:
        log.info(
            "New data may also change %s, which this run leaves; `%s` says whether it does.",
            clock.describe(older),
            workspace.command("status"),
        )
    for day, entry in results.items():
        if entry.status == "publishing":
            planned[day] = Day(models=entry.models, requested=False)
    first = first_possible(lake, settings)
    planned = {day: work for day, work in planned.items() if day >= first}
    for day in days:
        kept = results[day].models if models and day in results else []
        names = dict.fromkeys([*kept, *(models or settings.attribution.models)])
        planned[day] = Day(models=list(names), requested=True)
    for day in planned.keys() & results.keys():
        planned[day].replaces = results[day].run_id

    return Plan(settings=settings, snapshot=snapshot, unfinished=list(unfinished), days=planned)
