"""Putting staged results in the lake: roll-ups as they now are, forecasts as first issued."""

import logging
from collections.abc import Iterable
from datetime import date, datetime

from touchline import clock, sql
from touchline.lake import Lake, Staging
from touchline.pipelines.hourly.ledger import Ledger
from touchline.pipelines.hourly.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.tables.campaigns import HOURLY_RESULTS, RESTATED
from touchline.tables.records import HOURLY_RUNS
from touchline.tables.schema import Table
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

SAME_TO_DIGITS = 6


def publish(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, zone = Lake(workspace), plan.settings.timezone
    staging = Staging(lake, plan.run_id)
    with lake.writing, lake.connect() as db:
        staged = {table: staging.view(db, table) for table in HOURLY_RESULTS}
        # A slow run never replaces a result that was made from newer data.
        newer = {
            hour
            for hours in Ledger(lake, zone).days.values()
            for hour, entry in hours.items()
            if entry.status == "published" and entry.input_sequence > plan.snapshot.sequence
        }
        cutoffs = {d: [h for h in work.cutoffs if h not in newer] for d, work in plan.days.items()}
        # Tables commit one at a time. A day left at `publishing` is redone by the next run.
        _record(lake, plan, cutoffs, "publishing")
        for table in track(HOURLY_RESULTS, "Publishing"):
            for day in plan.days:
                place = _Partition(db, lake, table, day, staged[table], _campaigns(plan, day))
                if table in RESTATED:
                    kept = {*clock.cutoffs(day, zone)} - {*cutoffs[day]}
                    place.restate(f"as_of NOT IN {sql.texts(kept)}::TIMESTAMPTZ[]")
                elif plan.days[day].forecast:
                    place.issue()
        _record(lake, plan, cutoffs, "published")
    staging.discard()
    for work in plan.days.values():
        if work.forecast:
            log.info("Published %s.", clock.describe_hours(work.forecast, zone))
    if others := [day for day, work in plan.days.items() if not work.forecast]:
        log.info("Brought %s up to date.", clock.describe(others))
    return plan


def _campaigns(plan: Plan, day: date) -> str:
    """A condition for the campaigns whose rows this run speaks for."""
    work = plan.days[day]
    sound = f"campaign NOT IN {sql.texts(work.failed)}::VARCHAR[]"
    return f"{sound} AND campaign IN {sql.texts(work.campaigns)}::VARCHAR[]" if plan.only else sound


class _Partition:
    """One day of one table. Most runs only add rows to it, which is cheaper than a rewrite."""

    def __init__(
        self, db: sql.Connection, lake: Lake, table: Table, day: date, staged: str, campaigns: str
    ) -> None:
        self.db, self.lake, self.table, self.day, self.campaigns = db, lake, table, day, campaigns
        self.standing = lake.view(db, table, [day])
        self.staged = f"(FROM {staged} WHERE date = '{day}' AND {campaigns})"

    def restate(self, hours: str) -> None:
        # Each side needs the other's columns, for they are compared by position.
        columns = {**sql.columns(self.db, self.staged), **sql.columns(self.db, self.standing)}

        def aligned(rows: str) -> str:
            own = sql.columns(self.db, rows)
            filled = (
                sql.name(c)
                if c in own
                else f"{0 if kind == 'BIGINT' else 'NULL'}::{kind} AS {sql.name(c)}"
                for c, kind in columns.items()
            )
            return f"(SELECT {', '.join(filled)} FROM {rows})"

        scope, standing = f"({hours} AND {self.campaigns})", aligned(self.standing)
        old, new = f"FROM {standing} WHERE {scope}", f"FROM {aligned(self.staged)} WHERE {scope}"
        if self._any(f"{old} EXCEPT {new}"):
            self._replace(f"FROM {standing} WHERE NOT {scope} UNION ALL {new}")
        else:
            self._append(f"{new} EXCEPT {old}")

    def issue(self) -> None:
        issue = ", ".join(c for c in ("as_of", "campaign", "horizon") if c in self.table.names)
        issued = sql.table(self.db, f"FROM {self.standing} SEMI JOIN {self.staged} USING ({issue})")
        first = f"FROM {self.staged} ANTI JOIN {issued} USING ({issue})"
        if not self._any(f"FROM {issued}"):
            self._append(first)
            return
        figures = ", ".join(
            f"round({sql.name(c)}, {SAME_TO_DIGITS})" if kind == "DOUBLE" else sql.name(c)
            for c, kind in sql.columns(self.db, issued).items()
            if c not in ("model_version", "replay")
        )
        then = f"SELECT {figures} FROM {issued} WHERE NOT replay"
        now = f"SELECT {figures} FROM {self.staged} SEMI JOIN {issued} USING ({issue})"
        differing = f"(({then} EXCEPT {now}) UNION ALL ({now} EXCEPT {then}))"
        self._replace(
            f"""FROM {self.standing} WHERE NOT replay
            UNION ALL FROM {self.standing} ANTI JOIN {issued} USING ({issue}) WHERE replay
            UNION ALL {first}
            UNION ALL SELECT * REPLACE (true AS replay)
                FROM {self.staged} SEMI JOIN {differing} USING ({issue})"""
        )

    def _any(self, query: str) -> bool:
        return bool(sql.row(self.db, f"SELECT EXISTS ({query})")[0])

    def _append(self, query: str) -> None:
        if len(rows := sql.arrow(self.db, query)):
            self.lake.append(self.table, rows)

    def _replace(self, query: str) -> None:
        self.lake.replace_days(self.table, self.db.sql(query).to_arrow_reader(), [self.day])


def _record(lake: Lake, plan: Plan, cutoffs: dict[date, list[datetime]], status: str) -> None:
    run = {**plan.provenance(), "settings_digest": plan.settings.cohort_digest()}

    def rows(day: date, hour: datetime) -> Iterable[dict[str, object]]:
        work = plan.days[day]
        row = {**run, "date": day, "as_of": hour, "labelled": work.labelled, "status": status}
        row["model_version"] = work.model_version if hour in work.forecast else None
        for campaign in work.campaigns if plan.only else [None]:
            yield {**row, "campaign": campaign}
        for campaign, why in work.failed.items() if status == "published" else ():
            yield {**row, "campaign": campaign, "status": "failed", "message": why}

    lake.record(
        HOURLY_RUNS, (r for day in cutoffs for hour in cutoffs[day] for r in rows(day, hour))
    )
