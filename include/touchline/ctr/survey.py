"""A first look at a log: whether it can teach anything, its columns' roles, and its split."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from touchline import clock, sql
from touchline.ctr import roles
from touchline.ctr.log import DEPTH, HOUR, POSITION, RELATIVE, WEEKDAY, ClickLog
from touchline.ctr.roles import Column, number
from touchline.ctr.split import Split
from touchline.errors import InputError
from touchline.saved import Saved
from touchline.settings import Ctr
from touchline.tables.ads import TOKEN_FILES

LEAST_ROWS, LEAST_CLICKS = 200, 20
SAMPLE_ROWS = 100_000
LEAST_DAYS = {HOUR: 2, WEEKDAY: 13}  # for a log to tell their effects from its own drift
MARK = "sum((line * click)::HUGEINT)::DOUBLE"  # changes if a file's rows move
USABLE = "coalesce(impression, 1) > 0 AND click <= coalesce(impression, 1)"


@dataclass(frozen=True)
class Rule:
    """Something that no row may break."""

    name: str
    broken: str  # SQL
    why: str
    advice: str

    def offenders(self, log: ClickLog) -> list[dict[str, Any]]:
        """Each file that has some, with its first."""
        return sql.records(
            log.db,
            f"""SELECT file, min(line) AS line, count(*) AS rows FROM {log.rows}
            WHERE {self.broken} GROUP BY 1 ORDER BY 1""",
        )


def rules(log: ClickLog, settings: Ctr) -> list[Rule]:
    found = [
        Rule(
            "clicks_within_impressions",
            "click > coalesce(impression, 1)",
            "there are more clicks than impressions",
            "Mend the rows. With no column `impression`, a row is one impression.",
        )
    ]
    if _has_placement(log.own_names, settings):
        found.append(
            Rule(
                "position_within_depth",
                f"{number(POSITION)} > {number(DEPTH)}",
                "the position is past the depth",
                "Mend the rows, or if depth is no count of ads, give it the role number.",
            )
        )
    return found


class Survey(Saved):
    rows: int
    clicked_rows: int
    clicks: float
    impressions: float
    first: int | None  # in microseconds
    last: int | None
    files: dict[str, tuple[int, float]]  # each one's last line, and its MARK
    columns: list[Column]
    split: Split

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.role != "ignore"]


def survey(log: ClickLog, settings: Ctr, reserve: bool) -> Survey:
    db = log.db
    [totals] = sql.records(
        db,
        f"""SELECT count(*) AS rows, count(*) FILTER (click > 0) AS clicked_rows,
            coalesce(fsum(click), 0) AS clicks, fsum(coalesce(impression, 1)) AS impressions,
            epoch_us(min(timestamp)) AS first, epoch_us(max(timestamp)) AS last,
            min(file) FILTER (timestamp IS NULL) AS untimed
        FROM {log.rows}""",
    )
    _refuse_too_little(totals["rows"], totals["clicks"], totals["impressions"])
    if (untimed := totals.pop("untimed")) and totals["first"]:
        raise InputError(f"{untimed} has no timestamp, and other files do. Give all or none one.")
    _refuse_missing_tokens(log)

    even = f"hash(line) % {-(-totals['rows'] // SAMPLE_ROWS)} = 0"
    sample = sql.table(db, f"FROM {log.where(even).wide}")
    columns = roles.infer(db, sample, log.names, settings.roles, log.with_tokens)
    times = sql.arrow(db, f"SELECT epoch_us(timestamp) FROM {sample} WHERE timestamp IS NOT NULL")
    split = Split.of(times[0].to_numpy(), totals["rows"], reserve)
    if _has_placement([column.name for column in columns if column.role != "ignore"], settings):
        columns.append(Column(name=RELATIVE, role="id", why="derived", numeric=True))
    instants = np.unique(times[0].to_numpy())
    span = np.ptp(instants) / clock.MICROS_PER_DAY if len(instants) else 0
    varied = [HOUR, WEEKDAY] if len(instants) > span + 2 else [WEEKDAY]  # dates alone have no hours
    columns += [Column(name=n, role="id", why="derived") for n in varied if span >= LEAST_DAYS[n]]
    query = f"SELECT file, max(line), {MARK} FROM {log.rows} GROUP BY 1 ORDER BY 1"
    files = {file: (last, mark) for file, last, mark in db.execute(query).fetchall()}
    return Survey(**totals, files=files, columns=columns, split=split)


def _has_placement(names: list[str], settings: Ctr) -> bool:
    return all(n in names and settings.roles.get(n, "id") == "id" for n in (POSITION, DEPTH))


def _refuse_too_little(rows: int, clicks: float, impressions: float) -> None:
    if rows < LEAST_ROWS:
        raise InputError(f"The log has too few rows: {rows}. A click model needs {LEAST_ROWS}.")
    if not clicks:
        raise InputError("The log has no clicks: `click` is 0 in every row.")
    if clicks == impressions:
        raise InputError(
            "The log has only one class: every impression is a click. Export the ads that were "
            "shown without one as well."
        )
    if min(clicks, impressions - clicks) < LEAST_CLICKS:
        raise InputError(
            f"The log has {clicks:,.0f} clicks in {impressions:,.0f} impressions. A click model "
            f"needs {LEAST_CLICKS} with a click, and {LEAST_CLICKS} without."
        )


def _refuse_missing_tokens(log: ClickLog) -> None:
    """The contest's four go together. A log may also have none."""
    missing = [f"{file}.txt" for file, field in TOKEN_FILES.items() if field not in log.with_tokens]
    if {*TOKEN_FILES.values()} <= {*log.own_names} and 0 < len(missing) < len(TOKEN_FILES):
        raise InputError(
            f"A token file is missing or empty: {', '.join(missing)}. Put it beside the others."
        )
