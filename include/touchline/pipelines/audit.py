"""Running checks on a run's days, and putting the verdicts on record."""

import getpass
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pandas as pd

from touchline import clock, sql
from touchline.errors import InputError, unknown
from touchline.lake import Lake
from touchline.pipelines.snapshot import Run
from touchline.quality.checks import ASPECTS, Check, declared_checks
from touchline.quality.profile import profile
from touchline.tables import HOURLY_RESULTS, RESULTS, SOURCES
from touchline.tables.records import ACCEPTANCES, CHECK_RESULTS
from touchline.tables.schema import Table
from touchline.tables.weekly import BID_RESULTS, BUDGET_RESULTS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

CHECKED_RESULTS = (*RESULTS, *HOURLY_RESULTS, *BUDGET_RESULTS, *BID_RESULTS)
CHECKED_TABLES = [*SOURCES, *(table.name for table in CHECKED_RESULTS)]
BLOCKING = ["arrival", "stopped_files", "missing_data", "credit_sums_to_one", "totals_match"]
BLOCKING += ["counts_never_fall", "rates_in_range", "tags_sum_to_whole", "bounds_in_order"]
BLOCKING += ["clicks_within_impressions", "position_within_depth", "click_rate", "calibration"]
BLOCKING += ["ids_meet", "within_bounds", "within_total", "within_max_change"]
REPORT = "This is a fault in Touchline: please report it."
ROWS_SHOWN, ROWS_KEPT = 5, 100


def accept(
    workspace: Workspace, check: str, days: Sequence[date], reason: str, by: str | None = None
) -> None:
    """Let a check pass on these days of data, from now on."""
    declared = [f"{table}.{aspect}" for table in CHECKED_TABLES for aspect in ASPECTS]
    named = [*BLOCKING, *workspace.settings.checks.expect]
    if check not in named + declared:
        raise unknown("check", check, [*named, *(f"TABLE.{aspect}" for aspect in ASPECTS)])
    if not reason.strip():
        raise InputError("Give a reason: it goes on the record.")
    row = {"check_name": check, "reason": reason, "accepted_by": by or getpass.getuser()}
    Lake(workspace).record(ACCEPTANCES, [{**row, "date": day} for day in days])


@dataclass(frozen=True)
class Finding:
    check: Check
    detail: str
    status: str
    rows: pd.DataFrame  # `date` is the result's day; `data_date`, if any, the day at fault


@dataclass(frozen=True)
class Block:
    check: str
    reason: str
    explanation: str  # with the rows and the remedy
    rows: pd.DataFrame


class Audit:
    def __init__(self, workspace: Workspace, run: Run, days: Iterable[date]) -> None:
        from touchline.quality.gate import Gate  # takes seconds to import

        self.workspace, self.run, self.days = workspace, run, sorted(days)
        self.lake, self._gate = Lake(workspace), Gate()
        self._accepted = self.lake.read(ACCEPTANCES)
        self._judged: dict[str, None] = {}
        self._findings: list[Finding] = []

    def judge(self, frame: pd.DataFrame, *checks: Check, days: Sequence[date] = ()) -> bool:
        """Whether the frame passes. A failure that names no rows is held against all `days`."""
        self._judged |= dict.fromkeys(check.name for check in checks)
        if frame.empty and not days:
            return True
        failures = self._gate.failures(frame, checks)
        for failure in failures:
            check = failure.check
            rows = (
                pd.DataFrame({"date": days or self.days}) if failure.rows is None else failure.rows
            )
            at_fault = rows.get("data_date", rows["date"])
            written = rows.get("written_at", [clock.EPOCH] * len(rows))
            status = [
                self._status(check, *row)
                for row in zip(at_fault, rows["date"], written, strict=True)
            ]
            for verdict, part in rows.groupby(pd.Series(status, rows.index)):
                self._findings.append(Finding(check, failure.detail, str(verdict), part))
        return not failures

    def judge_table(
        self, db: sql.Connection, table: Table, rows: str, key: Sequence[str], advice: str
    ) -> None:
        """Judge `rows`, which have a `date`, by the declaration and by the user's expectations."""
        settings = self.run.settings.checks
        optional = sql.columns(db, rows).keys() - {c.name for c in table.columns if c.required}
        frame = profile(db, rows, key, settings.sample_rows, optional - {"date"})
        self.judge(frame, *declared_checks(table, key, advice))
        for name, own in settings.expect.items():
            if own.table not in CHECKED_TABLES:
                raise unknown(f"table in [checks.expect.{name}]", own.table, CHECKED_TABLES)
            if own.table != table.name:
                continue
            arguments = own.model_extra or {}
            why = f"{table.name} fails {own.type} {json.dumps(arguments, default=str)}"
            advice = f"Mend the data, or change [checks.expect.{name}]."
            check = Check(name, own.type, arguments, why, advice, own.severity == "block")
            # A mean or a share cannot be told from a profile, so these see every row.
            for day in self.days:
                batch = sql.arrow(db, f"FROM {rows} WHERE date = '{day}'").to_pandas()
                if len(batch) or "row_count" in own.type:
                    self.judge(batch, check, days=[day])

    def conclude(self) -> list[Block]:
        """Put every verdict on record, log the failures that do not block, and return the rest."""
        self.lake.record(CHECK_RESULTS, self._verdicts())
        blocks = []
        for finding in self._findings:
            if finding.status == "blocked":
                reason = f"{finding.check.name}: {finding.check.why}"
                blocks.append(
                    Block(finding.check.name, reason, self._explain(finding), finding.rows)
                )
            else:
                log.warning(self._explain(finding))
        return blocks

    def _status(self, check: Check, at_fault: date, day: date, written_at: datetime) -> str:
        if not check.blocks:
            return "warned"
        # Accepting a gap once also frees the later days that look back over it. Nobody can
        # have accepted a file that was not yet written.
        excused = any(
            row["check_name"] == check.name
            and at_fault <= row["date"] <= day
            and written_at <= row["recorded_at"]
            for row in self._accepted
        )
        return "accepted" if excused else "blocked"

    def _verdicts(self) -> list[dict[str, object]]:
        failed: list[dict[str, object]] = [
            {
                "date": day,
                "check_name": finding.check.name,
                "status": finding.status,
                "message": f"{_why(finding)}. {finding.check.advice}".strip(),
                "failing_rows": json.dumps(_records(rows.head(ROWS_KEPT)), default=str),
            }
            for finding in self._findings
            for day, rows in finding.rows.groupby("date")
        ]
        seen = {(row["date"], row["check_name"]) for row in failed}
        passed: list[dict[str, object]] = [
            {"date": day, "check_name": name, "status": "passed"}
            for day in self.days
            for name in self._judged
            if (day, name) not in seen
        ]
        return [{**row, "run_id": self.run.run_id} for row in (*failed, *passed)]

    def _explain(self, finding: Finding) -> str:
        check, rows = finding.check, finding.rows
        verb = {"blocked": "blocks", "warned": "warns on", "accepted": "is accepted on"}
        days = clock.describe(set(rows["date"]))
        lines = [f"Check {check.name} {verb[finding.status]} {days}: {_why(finding)}."]
        shown = rows.drop(columns="date")
        shown = (
            shown[~shown.astype(str).duplicated()] if shown.size else shown
        )  # a cell may be a list
        if "written_at" in shown:  # a file is at fault, whichever of its days
            shown = shown.drop(columns=["written_at", "data_date"]).drop_duplicates()
        lines += [
            "  " + ", ".join(f"{column} = {value}" for column, value in row.items())
            for row in _records(shown.head(ROWS_SHOWN))
            if row
        ]
        if len(shown) > ROWS_SHOWN:
            lines.append("  and more: see the table check_results")
        if finding.status == "blocked":
            lines += [f"{check.advice} Any earlier result stays. To publish as things are:"]
            stretches = list(clock.stretches({*rows.get("data_date", rows["date"])}))
            lines += [
                "  " + self.workspace.command("accept", check.name, *span, "--reason", "WHY")
                for span in map(clock.options, stretches[:ROWS_SHOWN])
            ]
        return "\n".join(lines)


def _why(finding: Finding) -> str:
    return finding.check.why + (f" ({finding.detail})" if finding.detail else "")


def _records(rows: pd.DataFrame) -> list[dict[str, object]]:
    return [
        {str(column): value for column, value in row.items() if np.ndim(value) or pd.notna(value)}
        for row in rows.to_dict("records")
    ]
