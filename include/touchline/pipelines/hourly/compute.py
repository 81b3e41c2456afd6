"""Scanning each day's events once, and then making each campaign's results from its own part."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from touchline import arrays, clock, sql
from touchline.engine import engine_of
from touchline.errors import InputError, unknown
from touchline.labels import fold
from touchline.lake import Cache, Lake, Staging
from touchline.pipelines.audit import REPORT
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import Day, Plan
from touchline.pipelines.hourly.training import Version, file_name
from touchline.pipelines.progress import Track, untracked
from touchline.retention import results
from touchline.retention.audience import Audience
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.panel import Panel
from touchline.retention.state import CampaignDay
from touchline.storage import Place, replacing
from touchline.tables.campaigns import COHORT_HOURLY, HOURLY_RESULTS
from touchline.tables.schema import Table, column_name
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

MOST_BATCHES = 8

Spellings = dict[tuple[str, ...], str]  # by folded campaign, and by that with a folded bucket


def scan(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace), plan.model_copy(deep=True)
    staging = Staging(lake, plan.run_id)
    staging.begin()
    for table in HOURLY_RESULTS:
        staging.add(table, table.schema.empty_table())
    seen: dict[str, str] = {}
    for day in track(sorted(plan.days), "Scanning events"):
        work = plan.days[day]
        with lake.connect() as db:
            logs = LakeLogs(db, lake, plan, engine_of(workspace))
            last_label = day + max([0, *work.labelled]) * clock.DAY
            audience = Panel(logs, day, last_label).audience(day, work.cutoffs[-1])
            spelled = _spellings(db, lake, day)
        version = _version(lake, work)
        logged = {fold(n): n for n in (*_still_judged(plan, day, version), *audience.rosters)}
        names = {spelled.get((key,), name): name for key, name in logged.items()}
        seen |= {fold(n): n for n in (*(row["campaign"] for row in logs.declared()), *names)}
        work.campaigns = sorted(filter(plan.wants, names))
        set_aside = partial(_set_aside, staging, audience, work, spelled)
        arrays.at_once(*(partial(set_aside, name, names[name]) for name in work.campaigns))
        if version:
            _remark(logs, work, audience, version)
    if strange := [name for name in plan.only if fold(name) not in seen]:
        raise unknown("campaign", strange[0], sorted(seen.values()))
    Cache(lake).sweep()
    campaigns = sorted({name for work in plan.days.values() for name in work.campaigns})
    count = min(max(len(campaigns), 1), MOST_BATCHES)
    plan.batches = [part.tolist() for part in np.array_split(np.array(campaigns, object), count)]
    return plan


def _version(lake: Lake, work: Day) -> Version | None:
    return Version(lake, work.model_version, work.past) if work.model_version else None


def _still_judged(plan: Plan, day: date, version: Version | None) -> list[str]:
    """A test has verdicts until its last actuals are in, though it may expose nobody more."""
    longest, tests = max(plan.settings.retention.horizons), version.tests if version else {}
    return [name for name, last in tests.items() if (day - last).days <= longest + 1]


def _spellings(db: sql.Connection, lake: Lake, day: date) -> Spellings:
    """Names keep the case in which the day first had them, or its tables would not join."""
    query = f"SELECT DISTINCT campaign, bucket FROM {lake.view(db, COHORT_HOURLY, [day])}"
    pairs = db.execute(query).fetchall()
    return {tuple(map(fold, pair[:n])): pair[n - 1] for pair in pairs for n in (1, 2)}


def _set_aside(
    staging: Staging, audience: Audience, work: Day, spelled: Spellings, name: str, logged: str
) -> None:
    try:
        state = audience.campaign(logged)
    except InputError as error:
        work.failed[name] = str(error)
        return
    state.campaign.name = name
    state.buckets = [spelled.get((fold(name), fold(bucket)), bucket) for bucket in state.buckets]
    state.save(_state_file(staging, audience.day.date, name))


def _remark(logs: LakeLogs, work: Day, audience: Audience, version: Version) -> None:
    day, rules = audience.day.date, logs.settings.retention
    if not work.campaigns:
        log.info("No campaign has an `exposure` event on %s by then.", day)
        return
    if not logs.tracks_use:
        log.warning("Retention needs the source `activity`, or `active_events` under [retention].")
    elif not version.edition.forecasts:
        log.warning(
            "No retention forecast for %s: no earlier day's label was complete by then.", day
        )
    own = (ratio for name, ratio in Ratio.declared(rules).items() if name in rules.ratios)
    named = {count.rpartition("_")[0] for ratio in own for count in ratio} - {"exposed"}
    named |= set(map(column_name, rules.active_events))
    if unseen := sorted(named - audience.events):
        log.warning("[retention] names events that %s has not had: %s.", day, ", ".join(unseen))


def compute_batches(
    workspace: Workspace, plan: Plan, batches: Sequence[int], track: Track = untracked
) -> list[str]:
    """Stage these batches' results. Returns the faults of the campaigns that failed."""
    lake, faults = Lake(workspace), []
    staging = Staging(lake, plan.run_id)
    versions = {day: _version(lake, work) for day, work in plan.days.items()}
    for batch in track(batches, "Forecasting"):
        made, failed = defaultdict(list), {str(day): dict[str, str]() for day in plan.days}
        jobs = [
            (d, name)
            for d, w in plan.days.items()
            for name in plan.batches[batch]
            if name in w.campaigns
        ]
        with threadpool_limits(1):  # the matrices are small
            outcomes = arrays.at_once(
                *(partial(_attempt, plan, staging, versions[day], day, name) for day, name in jobs)
            )
        for (day, name), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, str):
                failed[str(day)][name] = outcome
                faults.append(f"{name}, {day}: {outcome}")
            for table, rows in () if isinstance(outcome, str) else outcome:
                made[table].append(rows)
        for table, parts in made.items():
            rows = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
            staging.add(table, rows, str(batch))
        with replacing(_report_file(staging, batch)) as unfinished:
            unfinished.write_text(json.dumps(failed))
    return faults


def compute(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    compute_batches(workspace, plan, range(len(plan.batches)), track)
    return plan


def with_failures(plan: Plan, staging: Staging) -> Plan:
    """The plan, told of each campaign that its batch did not stage."""
    plan = plan.model_copy(deep=True)
    for batch, names in enumerate(plan.batches):
        report = _report_file(staging, batch)
        failed = json.loads(report.read_text()) if report.exists() else {}
        for day, work in plan.days.items():
            lost = {name: "its task did not finish." for name in names if name in work.campaigns}
            work.failed |= failed.get(str(day), lost)
    return plan


def _attempt(
    plan: Plan, staging: Staging, version: Version | None, day: date, campaign: str
) -> list[tuple[Table, pa.Table]] | str:
    """A campaign's rows, or why it has none."""
    if fault := plan.days[day].failed.get(campaign):
        return fault
    try:
        return list(_results(plan, CampaignDay.load(_state_file(staging, day, campaign)), version))
    except (OSError, MemoryError):  # the machine's fault, so worth another try
        raise
    except Exception as error:
        log.exception("Campaign %r failed on %s.", campaign, day)
        return f"{error!r}. {REPORT}"


def _results(plan: Plan, state: CampaignDay, version: Version | None) -> results.Rows:
    rules, work = plan.settings.retention, plan.days[state.day.date]
    cohorts = Cohorts(state, Ratio.declared(rules))
    slots, ahead = (
        state.day.cutoffs.searchsorted(list(map(clock.micros, hours)))
        for hours in (work.cutoffs, work.forecast)
    )
    yield from results.observed(cohorts, slots)
    if version:
        for table, rows in results.issued(
            cohorts, ahead, version.learned, version.trials(state.campaign.name), rules
        ):
            rows = rows.append_column("model_version", pa.repeat(version.name, len(rows)))
            yield table, rows.append_column("replay", pa.repeat(False, len(rows)))


def _state_file(staging: Staging, day: date, campaign: str) -> Place:
    return staging.folder / f"{day}-{file_name(campaign)}.npz"


def _report_file(staging: Staging, batch: int) -> Place:
    return staging.folder / f"batch-{batch}.json"
