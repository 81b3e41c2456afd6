"""One campaign's rows in each of the hourly tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from touchline.arrays import Flags, Floats, Ints
from touchline.retention.archive import Archive, Filed, Sheet
from touchline.retention.cohorts import EXPOSED, Cohorts
from touchline.retention.learning import Learned
from touchline.retention.models.user import UserLevel
from touchline.retention.trial import Moments, Today, Trial
from touchline.retention.verdict import Reading
from touchline.settings import Retention
from touchline.tables import campaigns as tables
from touchline.tables.schema import Table

Rows = Iterator[tuple[Table, pa.Table]]


def observed(cohorts: Cohorts, slots: Ints) -> Rows:
    """The roll-up, and the actuals that are known."""
    cells, users = _Cells(cohorts, slots), cohorts.exposed[..., slots]
    columns = {name: counts[..., slots].astype(np.int64) for name, counts in cohorts.counts.items()}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, ratio in cohorts.ratios.items():
            above, below = (part[..., slots] for part in cohorts.parts(ratio))
            columns[name] = np.where(below > 0, above / below, np.nan)
        yield tables.COHORT_HOURLY, cells.rows(columns)
        for horizon, by_slot in cohorts.retained.items():
            retained = by_slot[..., slots]
            actual = {"retained_users": retained, "retention": retained / users, EXPOSED: users}
            yield tables.RETENTION_ACTUAL, cells.rows(actual, horizon=horizon)


def issued(
    cohorts: Cohorts, slots: Ints, learned: Learned, archive: Archive, rules: Retention
) -> Rows:
    """Forecasts, and verdicts on the days in `archive` and on this one up to each slot."""
    yield from _forecasts(cohorts, slots, learned)
    yield from _verdicts(cohorts, slots, learned, archive, rules)


def _forecasts(cohorts: Cohorts, slots: Ints, learned: Learned) -> Rows:
    if not cohorts.entered[-1]:
        return
    cells, users = _Cells(cohorts, slots), cohorts.exposed[..., slots]
    for horizon, ensemble in learned.ensembles.items():
        for model, predicted, low, high, note in ensemble.issue(cohorts, slots):
            columns = {"predicted": predicted, "low": low, "high": high, EXPOSED: users}
            yield (
                tables.RETENTION_FORECAST,
                cells.rows(columns, model=model, horizon=horizon, note=note),
            )

    pace, slots = learned.pace, slots[slots < cohorts.shape[2] - 1]
    for metric, columns in pace.predict(cohorts, slots).items():
        defined = cohorts.parts(cohorts.ratios[metric])[1][..., slots] > 0
        if (kept := defined & pace.knows(cohorts, metric, slots)).any():
            rows = _Cells(cohorts, slots, kept).rows(
                columns, metric=metric, note=pace.note(cohorts)
            )
            yield tables.METRIC_FORECAST, rows


def _verdicts(
    cohorts: Cohorts, slots: Ints, learned: Learned, archive: Archive, rules: Retention
) -> Rows:
    state, day = cohorts.state, cohorts.state.day
    verdicts, segments, trials = [], [], archive.trials(state.campaign.name)
    for horizon in sorted({*rules.horizons}):
        if (day.date - state.campaign.end).days > horizon + 1:  # its last verdict stands
            continue
        filed = trials.get(horizon) or Filed(trial=Trial.beginning(state))
        trial = filed.trial.including(state)
        user = learned.ensembles[horizon].models.user if horizon in learned.ensembles else None
        so_far = _with_today(cohorts, slots, user, trial, archive, filed.sheets)
        for slot, pooled, crossovers in zip(slots.tolist(), *so_far, strict=True):
            reading = Reading(
                state.campaign,
                trial,
                Moments(*pooled),
                Moments(*trial.actual),
                crossovers,
                rules.max_crossover,
                horizon,
                day.date,
                int(day.hours[slot]),
                forecasting=user is not None,
            )
            if not any(reading.users.values()):
                continue
            key = {"date": day.date, "as_of": int(day.cutoffs[slot]), "horizon": horizon}
            key |= {"campaign": state.campaign.name, "since": trial.since}
            for verdict, lifts in reading.verdicts():
                verdicts.append(verdict | key)
                segments += [lift | key for lift in lifts]
    for table, rows in ((tables.CAMPAIGN_VERDICT, verdicts), (tables.SEGMENT_LIFT, segments)):
        yield (
            table,
            pa.Table.from_pylist(rows, table.schema).drop_columns(["model_version", "replay"]),
        )


def _with_today(
    cohorts: Cohorts,
    slots: Ints,
    user: UserLevel | None,
    trial: Trial,
    archive: Archive,
    sheets: list[Sheet],
) -> tuple[list[Floats], list[int]]:
    """The trial's pooled moments and its crossovers, with the day's members by each slot."""
    pooled, crossovers = [trial.pooled.copy() for _ in slots], [trial.crossovers] * len(slots)
    testing = len(slots) and cohorts.state.campaign.tests_on(cohorts.state.day.date)
    for members in cohorts.shards() if testing else ():
        today = Today(trial, archive.rows_of(sheets, members.user), members)
        for n, slot in enumerate(slots.tolist()):
            count = members.members_by(slot)
            chances = user.blind_chances(cohorts, members, slot) if user else np.zeros(count)
            pooled[n] += today.change(chances)
            crossovers[n] += today.crossovers(count)
    return pooled, crossovers


class _Cells:
    """The cohorts that have rows at some slots."""

    def __init__(self, cohorts: Cohorts, slots: Ints, kept: Flags | None = None) -> None:
        state, day = cohorts.state, cohorts.state.day
        self._kept = cohorts.exposed[..., slots] > 0 if kept is None else kept
        segment, bucket, column = np.nonzero(self._kept)
        tags, values = (pa.array(texts).take(segment) for texts in zip(*day.segments, strict=True))
        self._key = {
            "date": pa.repeat(day.date, len(segment)),
            "as_of": pa.array(day.cutoffs[slots][column], pa.timestamp("us", "UTC")),
            "campaign": pa.repeat(state.campaign.name, len(segment)),
            "tag": tags,
            "tag_value": values,
            "bucket": pa.array(state.buckets, pa.string()).take(bucket),
        }

    def rows(self, columns: Mapping[str, Any], **constants: object) -> pa.Table:
        own = {name: pa.array(v[self._kept], from_pandas=True) for name, v in columns.items()}
        same = {name: pa.repeat(v, len(self._key["tag"])) for name, v in constants.items()}
        return pa.table(self._key | own | same)
