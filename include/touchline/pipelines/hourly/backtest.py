"""The article's table: each model's error on past days, trained as it would have been then."""

from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline import clock
from touchline.engine import engine_of
from touchline.errors import InputError
from touchline.lake import Lake
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.training import first_day
from touchline.pipelines.intake import Manifest, ingest
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.snapshot import Run, Snapshot
from touchline.retention.census import take_census
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.learning import Learned, learn
from touchline.retention.users import Users
from touchline.storage import Place
from touchline.tables.sources import CAMPAIGN_EVENTS, HOURLY_SOURCES
from touchline.workspace import Workspace

SIZES = (100, 50)
TEST_DAYS = 7
FLOOR = "(binomial floor)"


def backtest(
    workspace: Workspace, days: Sequence[date] = (), hour: int = 11, track: Track = untracked
) -> pa.Table:
    """By default on the last days that have labels. It publishes nothing."""
    return summary(errors(workspace, days, hour, track))


def errors(
    workspace: Workspace, days: Sequence[date] = (), hour: int = 11, track: Track = untracked
) -> pd.DataFrame:
    """A row for each day, horizon, model and cohort."""
    lake, settings, unfinished = Lake(workspace), workspace.settings, ingest(workspace, track)
    with lake.writing:
        snapshot = Snapshot.take(lake, Manifest.read(lake), HOURLY_SOURCES)
    run, parts = Run(settings=settings, snapshot=snapshot, unfinished=unfinished), []
    if not days:
        with lake.connect() as db:
            logs, wait = LakeLogs(db, lake, run), max(settings.retention.horizons) * clock.DAY
            held = sorted(logs.days[CAMPAIGN_EVENTS])
            days = [day for day in held if logs.has_arrived(day + wait)][-TEST_DAYS:]
    for day in track(days, "Backtesting"):
        with lake.connect() as db:
            parts += _errors(LakeLogs(db, lake, run, engine_of(workspace)), day, hour)
    if not parts:
        raise InputError(
            "There is nothing to test. That takes a day with exposures by that hour, the later "
            "day's activity, and at least two days of activity before it."
        )
    return pd.concat(parts, ignore_index=True)


def _errors(logs: LakeLogs, day: date, hour: int) -> list[pd.DataFrame]:
    rules = logs.settings.retention
    learned = learn(logs, day, first_day(logs, day), untracked)
    users = Users(logs, day, day + max(rules.horizons) * clock.DAY)
    if day not in users.active_users:
        return []
    with logs.engine.scratch() as folder:
        campaigns = take_census(users, day, folder).files.values()
        work = partial(_campaign_errors, learned, Ratio.declared(rules), hour)
        return [part for parts in logs.engine.each_small(work, campaigns) for part in parts]


def _campaign_errors(
    learned: Learned, ratios: dict[str, Ratio], hour: int, files: list[Place]
) -> list[pd.DataFrame]:
    cohorts, parts = Cohorts(files, ratios), []
    state, slot = cohorts.state, cohorts.state.day.slots_at(np.array([hour]))
    users = cohorts.exposed[..., slot]
    filled = users > 0
    for horizon in learned.ensembles.keys() & cohorts.retained.keys() if filled.any() else ():
        actual = cohorts.retained[horizon][..., slot][filled] / users[filled]
        key = {"date": state.day.date, "campaign": state.campaign.name, "horizon": horizon}
        for issue in learned.ensembles[horizon].issue(cohorts, slot):
            figures = {n: getattr(issue, n)[filled] for n in ("predicted", "low", "high")}
            figures |= {"model": issue.model, "users": users[filled], "actual": actual}
            parts.append(pd.DataFrame(key | figures))
    return parts


def summary(errors: pd.DataFrame) -> pa.Table:
    """The floor is the error that knowing each cohort's true rate would leave."""
    rows = []
    for size in SIZES:
        for horizon, own in errors[errors["users"] > size].groupby("horizon"):
            floor = (own["actual"] * (1 - own["actual"]) / (own["users"] - 1)).mean()
            key = {"horizon": horizon, "users_over": size, "days": own["date"].nunique()}
            key["cohorts"] = len(own) // own["model"].nunique()
            rows.append(key | {"model": FLOOR, "mse": floor, "above_floor": None, "coverage": None})
            for model, part in own.groupby("model", sort=False):
                mse = ((part["predicted"] - part["actual"]) ** 2).mean()
                coverage = part["actual"].between(part["low"], part["high"]).mean()
                rows.append(
                    key
                    | {"model": model, "mse": mse, "above_floor": mse - floor, "coverage": coverage}
                )
    if not rows:
        raise InputError(
            f"No cohort had more than {min(SIZES)} users by that hour. Try a later one."
        )
    return pa.Table.from_pylist(rows)
