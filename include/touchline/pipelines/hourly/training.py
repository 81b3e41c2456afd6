"""Each day's models: trained by the first run that needs them, and kept as a version."""

import hashlib
import logging
import shutil
import time
import uuid
from datetime import date
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from touchline import clock, sql
from touchline.labels import fold
from touchline.lake import Lake
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.retention.learning import Learned, Trials, learn
from touchline.retention.trial import Trial
from touchline.saved import Saved
from touchline.tables.records import RETENTION_MODELS
from touchline.tables.sources import ACTIVITY, CAMPAIGN_EVENTS, USER_TAGS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

LEARNED_FROM = (CAMPAIGN_EVENTS, ACTIVITY, USER_TAGS)
LATE_SHARE = 0.02  # a trickle of late rows waits for tomorrow's models
TRIALS_KEPT_SECONDS = 3 * 86_400  # they have a row for each user, and can be made again


class Edition(Saved):
    """What a version was made from."""

    digest: str
    sequence: int
    rows: list[int]
    forecasts: bool  # false if no day had a label
    tests: dict[str, date]  # each pooled campaign's last day


class Version:
    def __init__(self, lake: Lake, name: str) -> None:
        self.name, self.folder = name, _root(lake) / name

    @cached_property
    def edition(self) -> Edition:
        return Edition.load(self.folder / "edition.npz")

    @cached_property
    def learned(self) -> Learned:
        return Learned.load(self.folder / "models.npz")

    def trials(self, campaign: str) -> dict[int, Trial]:
        known = fold(campaign) in map(fold, self.edition.tests)
        return Trials.load(self._trials_file(campaign)).by_horizon if known else {}

    def is_whole(self) -> bool:
        return (self.folder / "edition.npz").exists() and (self.folder / "trials").exists()

    def save(self, learned: Learned, trials: dict[str, Trials], edition: Edition) -> None:
        learned.save(self.folder / "models.npz")
        (self.folder / "trials").mkdir()
        for campaign, own in trials.items():
            own.save(self._trials_file(campaign))
        edition.save(self.folder / "edition.npz")

    def _trials_file(self, campaign: str) -> Path:
        return self.folder / "trials" / f"{file_name(campaign)}.npz"


def file_name(campaign: str) -> str:
    return hashlib.sha256(fold(campaign).encode()).hexdigest()[:24]


def first_day(logs: LakeLogs, day: date) -> date:
    """Of those that a day's models learn from."""
    rules = logs.settings.retention
    reach = (rules.history_days + max(rules.horizons) - 1) * clock.DAY
    return min(max(logs.first_day(), day - reach), day)


def train(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace.lake), plan.model_copy(deep=True)
    for day, work in plan.days.items():
        if work.forecast:
            with FileLock(_root(lake) / f".{day}.lock"), sql.connect() as db:
                logs = LakeLogs(db, lake, plan)
                standing = None if plan.retrain else _standing(logs, day)
                work.model_version = (standing or _trained(logs, day, track)).name
    return plan


def _standing(logs: LakeLogs, day: date) -> Version | None:
    """The day's latest version, unless the settings or the past have changed."""
    versions = (Version(logs.lake, path.name) for path in sorted(_root(logs.lake).glob(f"{day}-*")))
    if not (whole := [version for version in versions if version.is_whole()]):
        return None
    edition = whole[-1].edition
    if edition.digest != _digest(logs, day, edition.tests):
        return None
    if logs.manifest.changes_from(edition.sequence, LEARNED_FROM) < day:
        for now, then in zip(_past_rows(logs, day), edition.rows, strict=True):
            if abs(now - then) > LATE_SHARE * then:
                return None
    (whole[-1].folder / "trials").touch()
    return whole[-1]


def _trained(logs: LakeLogs, day: date, track: Track) -> Version:
    learned, trials = learn(logs, day, first_day(logs, day), track)
    tests = {name: max(t.last for t in own.by_horizon.values()) for name, own in trials.items()}
    edition = Edition(
        digest=_digest(logs, day, tests),
        sequence=logs.manifest.sequence,
        rows=_past_rows(logs, day),
        forecasts=bool(learned.ensembles),
        tests=tests,
    )
    number = len(list(_root(logs.lake).glob(f"{day}-*"))) + 1
    version = Version(logs.lake, f"{day}-{number:03}-{uuid.uuid4().hex[:6]}")
    logs.lake.record(
        RETENTION_MODELS,
        [
            {"date": day, "model_version": version.name, "horizon": horizon, "model": model}
            | {"weight": weight, "labelled_days": ensemble.days}
            for horizon, ensemble in learned.ensembles.items()
            for model, weight in ensemble.weights.items()
        ],
    )
    version.save(learned, trials, edition)
    for old in _root(logs.lake).glob("*/trials"):
        if old.exists() and old.stat().st_mtime < time.time() - TRIALS_KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    return version


def _digest(logs: LakeLogs, day: date, tests: dict[str, date]) -> str:
    """Of the settings, the days that are whole, and what the pooled campaigns declare."""
    settings = logs.settings.digest(include={"timezone", "holidays", "special_days", "retention"})
    whole = list(logs.active_users(clock.days_from(first_day(logs, day), day - clock.DAY)))
    pooled = set(map(fold, tests))
    declared = [
        [row[field] for field in ("campaign", "kind", "start", "end")]
        for row in logs.declared()
        if fold(row["campaign"]) in pooled or (row["start"] or day) < day
    ]
    return hashlib.sha256(repr((settings, whole, declared, logs.hashing)).encode()).hexdigest()


def _past_rows(logs: LakeLogs, day: date) -> list[int]:
    start, end = (clock.day_start(d, logs.settings.timezone) for d in (first_day(logs, day), day))
    tags = f"(FROM {logs.stored[USER_TAGS].view(logs.db)} WHERE date IS NULL OR date < '{day}')"
    past = [
        logs.stored[source].between(logs.db, start, end) for source in (CAMPAIGN_EVENTS, ACTIVITY)
    ]
    return [sql.row(logs.db, f"SELECT count(*) FROM {rows}")[0] for rows in (*past, tags)]


def _root(lake: Lake) -> Path:
    return lake.root / "_models" / "retention"
