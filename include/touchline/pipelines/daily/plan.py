"""Which days a run makes, and from what."""

import logging
import uuid
from collections.abc import Sequence
from datetime import date

from pydantic import BaseModel

from touchline import clock
from touchline.attribution.models import any_fitted
from touchline.errors import InputError
from touchline.lake import Lake
from touchline.pipelines.daily.ledger import BlockedError, Ledger
from touchline.pipelines.daily.snapshot import Snapshot
from touchline.pipelines.intake import Manifest
from touchline.settings import Notify, Settings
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


class Plan(BaseModel):
    """What passes from step to step: references, never rows."""

    run_id: str
    settings: Settings
    snapshot: Snapshot
    unfinished: list[tuple[str, str]]
    days: dict[date, Day]
    blocked: list[str] = []  # why requested days were taken out

    @property
    def staged(self) -> list[date]:
        return sorted(day for day, work in self.days.items() if not work.unchanged)

    def raise_if_blocked(self) -> None:
        if self.blocked:
            raise BlockedError("\n\n".join(self.blocked))


def check_request(workspace: Workspace, days: Sequence[date], models: Sequence[str]) -> None:
    settings = workspace.settings
    any_fitted(models or settings.attribution.models, settings.attribution)
    if min(days).year < 1990:
        raise InputError(f"{min(days)} is before 1990, and no row can be that old.")
    if max(days) >= clock.local_day(clock.now(), settings.timezone):
        raise InputError(f"{max(days)} is not over yet in {settings.timezone}.")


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
    lake, settings = Lake(workspace.lake), workspace.settings
    with lake.writing:
        manifest = Manifest.read(lake)
        snapshot, results = Snapshot.take(lake, manifest), Ledger(lake).results

    planned = {}
    back = settings.daily.restate_days * clock.DAY
    ends = (max(days), max(results, default=max(days)))
    for day in {day for end in ends for day in clock.days_from(end - back, end)}:
        if not (entry := results.get(day)):
            if fill_gaps and min(results, default=day) < day:
                planned[day] = Day(models=settings.attribution.models, requested=False)
        elif entry.follows(settings) and manifest.may_have_changed(day, entry.input_sequence):
            planned[day] = Day(models=entry.models, requested=False)
            planned[day].standing_digest = entry.input_digest
    seen = max((entry.input_sequence for entry in results.values()), default=0)
    changed = [record.changes_from for record in manifest.records[seen:] if record.changes_from]
    if older := {day for day in results if day >= min(changed, default=date.max)} - {
        *planned,
        *days,
    }:
        log.info(
            "New data may also change %s, which this run leaves; `%s` says whether it does.",
            clock.describe(older),
            workspace.command("status"),
        )
    for day, entry in results.items():
        if entry.status == "publishing":
            planned[day] = Day(models=entry.models, requested=False)
    for day in days:
        kept = results[day].models if models and day in results else []
        names = dict.fromkeys([*kept, *(models or settings.attribution.models)])
        planned[day] = Day(models=list(names), requested=True)
    for day in planned.keys() & results.keys():
        planned[day].replaces = results[day].run_id

    return Plan(
        run_id=uuid.uuid4().hex[:12],
        settings=settings.model_copy(update={"notify": Notify()}),  # which may hold a secret
        snapshot=snapshot,
        unfinished=list(unfinished),
        days=planned,
    )
