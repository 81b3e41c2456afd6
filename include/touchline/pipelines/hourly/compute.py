"""Scanning each day's events once, and then making each campaign's results from its own part."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from touchline import clock, sql
from touchline.engine import engine_of
from touchline.errors import unknown
from touchline.labels import fold
from touchline.lake import Cache, Lake, Staging
from touchline.pipelines.audit import REPORT
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import Day, Plan
from touchline.pipelines.hourly.training import Version
from touchline.pipelines.progress import Track, untracked
from touchline.retention import results
from touchline.retention.census import take_census
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.kinds import Spellings
from touchline.retention.users import Users
from touchline.saved import Saved
from touchline.storage import Place, replacing
from touchline.tables.campaigns import COHORT_HOURLY, HOURLY_RESULTS
from touchline.tables.schema import column_name
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

MOST_BATCHES = 8


class Staged(Saved):
    """The names of the files that hold a day's members, by campaign."""

    files: dict[str, list[str]]


class Job(NamedTuple):
    day: date
    campaign: str
    files: list[Place]


def scan(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace), plan.model_copy(deep=True)
    staging = Staging(lake, plan.run_id)
    staging.begin()
    for table in HOURLY_RESULTS:
        staging.add(table, table.schema.empty_table())
    seen: dict[str, str] = {}
    for day in track(sorted(plan.days), "Scanning events"):
        work, version = plan.days[day], _version(lake, plan.days[day])
        with lake.connect() as db:
            logs = LakeLogs(db, lake, plan, engine_of(workspace))
            census = take_census(
                Users(logs, day, day + max([0, *work.labelled]) * clock.DAY),
                day,
                staging.folder,
                until=work.cutoffs[-1],
                idle=_still_judged(plan, day, version),
                spelled=_spellings(db, lake, day),
            )
        names = [*census.files, *census.faults]
        seen |= {fold(n): n for n in (*(row["campaign"] for row in logs.declared()), *names)}
        work.campaigns = sorted(filter(plan.wants, names))
        work.failed |= {name: why for name, why in census.faults.items() if plan.wants(name)}
        files = {name: [file.name for file in own] for name, own in census.files.items()}
        Staged(files=files).save(_index_file(staging, day))
        if version:
            _remark(logs, day, work, census.events, version)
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
    longest = max(plan.settings.retention.horizons)
    tests = version.archive.last_days if version else {}
    return [name for name, last in tests.items() if (day - last).days <= longest + 1]


def _spellings(db: sql.Connection, lake: Lake, day: date) -> Spellings:
    """Names keep the case in which the day first had them, or its tables would not join."""
    query = f"SELECT DISTINCT campaign, bucket FROM {lake.view(db, COHORT_HOURLY, [day])}"
    pairs = db.execute(query).fetchall()
    return {tuple(map(fold, pair[:n])): pair[n - 1] for pair in pairs for n in (1, 2)}


def _remark(logs: LakeLogs, day: date, work: Day, events: set[str], version: Version) -> None:
    rules = logs.settings.retention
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
    if unseen := sorted(named - events):
        log.warning("[retention] names events that %s has not had: %s.", day, ", ".join(unseen))


def compute_batches(
    workspace: Workspace, plan: Plan, batches: Sequence[int], track: Track = untracked
) -> list[str]:
    """Stage these batches' results. Returns the faults of the campaigns that failed."""
    lake, engine, faults = Lake(workspace), engine_of(workspace), []
    staging = Staging(lake, plan.run_id)
    versions = {day: _version(lake, work) for day, work in plan.days.items()}
    staged = {day: Staged.load(_index_file(staging, day)).files for day in plan.days}
    for batch in track(batches, "Forecasting"):
        made, failed = defaultdict(list), {str(day): dict[str, str]() for day in plan.days}
        jobs = [
            Job(day, name, [staging.folder / file for file in staged[day].get(name, [])])
            for day, work in plan.days.items()
            for name in plan.batches[batch]
            if name in work.campaigns
        ]
        with threadpool_limits(1):  # the matrices are small
            outcomes = list(engine.each_small(partial(_attempt, plan, versions), jobs))
        for (day, name, _), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, str):
                failed[str(day)][name] = outcome
                faults.append(f"{name}, {day}: {outcome}")
                continue
            for table_name, rows in outcome:
                made[table_name].append(rows)
        for table in (table for table in HOURLY_RESULTS if table.name in made):
            rows = pa.concat_tables(made[table.name], promote_options="permissive")
            staging.add(table, rows.combine_chunks(), str(batch))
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
    plan: Plan, versions: Mapping[date, Version | None], job: Job
) -> list[tuple[str, pa.Table]] | str:
    """A campaign's rows by table, or why it has none."""
    if fault := plan.days[job.day].failed.get(job.campaign):
        return fault
    try:
        return [(table.name, rows) for table, rows in _results(plan, job, versions[job.day])]
    except OSError, MemoryError:  # the machine's fault, so worth another try
        raise
    except Exception as error:
        log.exception("Campaign %r failed on %s.", job.campaign, job.day)
        return f"{error!r}. {REPORT}"


def _results(plan: Plan, job: Job, version: Version | None) -> results.Rows:
    rules, work = plan.settings.retention, plan.days[job.day]
    cohorts = Cohorts(job.files, Ratio.declared(rules))
    slots, ahead = (
        cohorts.state.day.cutoffs.searchsorted(list(map(clock.micros, hours)))
        for hours in (work.cutoffs, work.forecast)
    )
    yield from results.observed(cohorts, slots)
    if version:
        for table, rows in results.issued(cohorts, ahead, version.learned, version.archive, rules):
            rows = rows.append_column("model_version", pa.repeat(version.name, len(rows)))
            yield table, rows.append_column("replay", pa.repeat(False, len(rows)))


def _index_file(staging: Staging, day: date) -> Place:
    return staging.folder / f"{day}.npz"


def _report_file(staging: Staging, batch: int) -> Place:
    return staging.folder / f"batch-{batch}.json"
