"""Which cut-offs a run makes, and from what."""

import logging
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Self

from pydantic import BaseModel

from touchline import clock
from touchline.errors import BlockedError, InputError
from touchline.labels import fold
from touchline.lake import Lake
from touchline.pipelines.audit import Block
from touchline.pipelines.hourly.ledger import Entry, Ledger, record_failures
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.intake import Manifest
from touchline.pipelines.snapshot import Run, Snapshot, check_kept, first_possible
from touchline.tables.sources import HOURLY_SOURCES
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


class Day(BaseModel):
    """One scan gives all of a day's hours, so those already published are always made again."""

    published: list[datetime] = []
    forecast: list[datetime] = []
    requested: bool = False
    labelled: list[int] = []  # the horizons whose later day has arrived
    model_version: str | None = None
    past: int = 0  # the last row of `files` that changed an earlier day
    campaigns: list[str] = []
    failed: dict[str, str] = {}  # why, by campaign

    @property
    def cutoffs(self) -> list[datetime]:
        return sorted({*self.published, *self.forecast})


class Plan(Run):
    days: dict[date, Day]
    only: list[str] = []  # if any, the other campaigns are left alone
    retrain: bool = False
    batches: list[list[str]] = []
    blocked: list[str] = []  # why requested days were taken out

    @property
    def requested(self) -> list[datetime]:
        return sorted(
            hour for work in self.days.values() if work.requested for hour in work.forecast
        )

    @property
    def at_stake(self) -> list[datetime]:
        """The hours that fail with this run. One for some campaigns speaks for no whole hour."""
        return [] if self.only else self.requested

    def wants(self, campaign: str) -> bool:
        return not self.only or fold(campaign) in map(fold, self.only)

    def without(self, blocks: Iterable[Block], lake: Lake) -> Self:
        """The plan without the blocked days. Raises if no requested day is left."""
        plan, reasons = self.model_copy(deep=True), dict[datetime, str]()
        for block in blocks:
            days = [self.days[day] for day in set(block.rows["date"])]
            # A published hour's last good result stands, and `status` shows it as stale.
            reasons |= {hour: block.reason for work in days for hour in work.forecast}
            if any(work.requested for work in days):
                plan.blocked.append(block.explanation)
            else:
                log.warning(block.explanation)
            plan.days = {d: w for d, w in plan.days.items() if d not in set(block.rows["date"])}
        record_failures(lake, self.run_id, self.settings.timezone, reasons)
        if not plan.requested:
            raise BlockedError("\n\n".join(plan.blocked))
        return plan

    @property
    def faults(self) -> list[str]:
        failed = {
            f"Campaign {name!r} is not published for {day}: {why}"
            for day, work in self.days.items()
            for name, why in work.failed.items()
        }
        return [*self.blocked, *sorted(failed)]


def check_request(workspace: Workspace, hours: Sequence[datetime]) -> None:
    zone = workspace.settings.timezone
    if min(hours).year < 1990:
        raise InputError(f"{min(hours):%Y-%m-%d} is before 1990, and no row can be that old.")
    if max(hours) > clock.now():
        raise InputError(f"{clock.hour_name(max(hours), zone)} has not come yet in {zone}.")
    check_kept(workspace, clock.cutoff_day(min(hours), zone))


def make_plan(
    workspace: Workspace,
    hours: Sequence[datetime],
    only: Sequence[str] = (),
    unfinished: Sequence[tuple[str, str]] = (),
    *,
    retrain: bool = False,
    fill_gaps: bool = False,
) -> Plan:
    """The requested cut-offs, and the published days that have new labels or late data.

    With `fill_gaps`, the hours missed since the last published one are made as well.
    """
    lake, settings, zone = Lake(workspace), workspace.settings, workspace.settings.timezone
    with lake.writing:
        manifest = Manifest.read(lake)
        snapshot, published = Snapshot.take(lake, manifest, HOURLY_SOURCES), Ledger(lake, zone).days
    plan = Plan(
        settings=settings,
        snapshot=snapshot,
        unfinished=list(unfinished),
        days={},
        only=list(only),
        retrain=retrain,
    )
    back = settings.hourly.restate_days * clock.DAY
    earlier = [hour for day in published.values() for hour in day if hour < min(hours)]
    missed = []
    if fill_gaps and earlier:
        missed = clock.cutoffs_between(max(*earlier, min(hours) - back), min(hours), zone)[1:]
    for hour in sorted({*hours, *missed}):
        work = plan.days.setdefault(clock.cutoff_day(hour, zone), Day())
        work.forecast.append(hour)
        work.requested |= hour in hours

    horizons = set(settings.retention.horizons)
    ends = (max(plan.days), max(published, default=max(plan.days)))
    with lake.connect() as db:
        logs = LakeLogs(db, lake, plan)

        def labelled(day: date, among: Iterable[int] = horizons) -> list[int]:
            return [h for h in sorted(among) if logs.has_arrived(day + h * clock.DAY)]

        def is_outdated(entry: Entry) -> bool:
            last_label = entry.date + max(horizons) * clock.DAY
            recent = any(end - back <= last_label and entry.date <= end for end in ends)
            return bool(labelled(entry.date, horizons - {*entry.labelled})) or (
                recent and entry.may_have_changed(manifest)
            )

        first = first_possible(lake, settings)
        for day, entries in () if only else published.items():
            if day >= first and any(
                entry.status == "publishing" or (entry.follows(settings) and is_outdated(entry))
                for entry in entries.values()
            ):
                plan.days.setdefault(day, Day())
        for day, work in plan.days.items():
            work.labelled = labelled(day)
            if not only:
                work.published = [
                    h for h in clock.cutoffs(day, zone) if h in published.get(day, ())
                ]
    return plan
