"""Each day's models: trained by the first run that needs them, and kept as a version."""

import hashlib
import uuid
from collections import defaultdict
from datetime import date, timedelta
from functools import cached_property

from touchline import clock, sql, storage
from touchline.engine import engine_of
from touchline.labels import fold
from touchline.lake import Lake
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.retention.archive import Archive
from touchline.retention.learning import Learned, learn, pool_again
from touchline.retention.pooling import Pool
from touchline.saved import Saved
from touchline.tables.records import RETENTION_MODELS
from touchline.tables.sources import ACTIVITY, CAMPAIGN_EVENTS, HOURLY_SOURCES, USER_TAGS
from touchline.workspace import Workspace

LEARNED_FROM = (CAMPAIGN_EVENTS, ACTIVITY, USER_TAGS)
LATE_SHARE = 0.02  # a trickle of late rows waits for tomorrow's models, though not for its trials
TRIALS_KEPT = timedelta(hours=3)  # since their last use: they are large, and can be made again


class Edition(Saved):
    """What a version was made from."""

    digest: str
    sequence: int
    rows: list[int]
    forecasts: bool  # false if no day had a label
    campaigns: list[str]  # folded


class Version:
    """A day's models, and its trials as of the last delivery that changed the past."""

    def __init__(self, lake: Lake, name: str, past: int) -> None:
        self.name, self.folder = name, _root(lake) / name
        self.archive = Archive(self.folder / f"pooled-{past}")

    @cached_property
    def edition(self) -> Edition:
        return Edition.load(self.folder / "edition.npz")

    @cached_property
    def learned(self) -> Learned:
        return Learned.load(self.folder / "models.npz")

    def save(self, learned: Learned, edition: Edition) -> None:
        learned.save(self.folder / "models.npz")
        edition.save(self.folder / "edition.npz")


def first_day(logs: LakeLogs, day: date) -> date:
    """Of those that a day's models learn from."""
    rules = logs.settings.retention
    reach = (rules.history_days + max(rules.horizons) - 1) * clock.DAY
    return min(max(logs.first_day(), day - reach), day)


def train(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, plan = Lake(workspace), plan.model_copy(deep=True)
    for day, work in plan.days.items():
        if work.forecast:
            with storage.lock(_root(lake) / f".{day}.lock"), lake.connect() as db:
                logs = LakeLogs(db, lake, plan, engine_of(workspace))
                work.past = logs.manifest.last_change_before(day, HOURLY_SOURCES)
                work.model_version = _ready(logs, day, work.past, plan.retrain, track).name
    drop_trials(lake, unused_for=TRIALS_KEPT)
    return plan


def drop_trials(lake: Lake, unused_for: timedelta | None = None) -> None:
    """By default all. Their files are named VERSION/FOLDER/FILE, and a use touches the index."""
    folders = defaultdict(list)
    for name, stat in storage.files_under(_root(lake)).items():
        if name.count("/") == 2:
            folders[name.rpartition("/")[0]].append(stat)
    for name, stats in folders.items():
        if not unused_for or all(stat.older_than(unused_for) for stat in stats):
            Archive(_root(lake) / name).index.unlink(missing_ok=True)
            storage.remove(_root(lake) / name)


def prune(lake: Lake, before: date) -> list[str]:
    """Remove the models of earlier days. A backfill trains them again."""
    names = {name.partition("/")[0] for name in storage.files_under(_root(lake)) if "/" in name}
    for name in (old := sorted(name for name in names if name < str(before))):
        (_root(lake) / name / "edition.npz").unlink(missing_ok=True)
        storage.remove(_root(lake) / name)
    return old


def _ready(logs: LakeLogs, day: date, past: int, retrain: bool, track: Track) -> Version:
    with logs.engine.scratch() as scratch:
        pool = Pool(day, logs.settings.retention.horizons, logs.engine, scratch)
        version = None if retrain else _standing(logs, day, past)
        version = version or _trained(logs, day, past, track, pool)
        if not storage.touch(version.archive.index):
            pool_again(logs, day, first_day(logs, day), track, pool, version.learned)
            pool.save(version.archive)
    return version


def _versions(lake: Lake, day: date) -> list[str]:
    names = (name.partition("/") for name in storage.files_under(_root(lake)))
    return [name for name, _, file in names if name.startswith(f"{day}-") and file == "edition.npz"]


def _standing(logs: LakeLogs, day: date, past: int) -> Version | None:
    """The day's latest version, unless the settings or much of the past have changed."""
    if not (editions := _versions(logs.lake, day)):
        return None
    version = Version(logs.lake, editions[-1], past)
    edition = version.edition
    if edition.digest != _digest(logs, day, edition.campaigns):
        return None
    if logs.manifest.changes_from(edition.sequence, LEARNED_FROM) < day:
        for now, then in zip(_past_rows(logs, day), edition.rows, strict=True):
            if abs(now - then) > LATE_SHARE * then:
                return None
    return version


def _trained(logs: LakeLogs, day: date, past: int, track: Track, pool: Pool) -> Version:
    learned = learn(logs, day, first_day(logs, day), track, pool)
    edition = Edition(
        digest=_digest(logs, day, list(pool.tests)),
        sequence=logs.manifest.sequence,
        rows=_past_rows(logs, day),
        forecasts=bool(learned.ensembles),
        campaigns=list(pool.tests),
    )
    number = len(_versions(logs.lake, day)) + 1
    version = Version(logs.lake, f"{day}-{number:03}-{uuid.uuid4().hex[:6]}", past)
    logs.lake.record(
        RETENTION_MODELS,
        [
            {"date": day, "model_version": version.name, "horizon": horizon, "model": model}
            | {"weight": weight, "labelled_days": ensemble.days}
            for horizon, ensemble in learned.ensembles.items()
            for model, weight in ensemble.weights.items()
        ],
    )
    version.save(learned, edition)
    pool.save(version.archive)
    return version


def _digest(logs: LakeLogs, day: date, campaigns: list[str]) -> str:
    """Of the settings, the days that are whole, and the past campaigns' kinds."""
    settings = logs.settings.digest(include={"timezone", "holidays", "special_days", "retention"})
    whole = list(logs.active_users(clock.days_from(first_day(logs, day), day - clock.DAY)))
    kinds = [
        (r["campaign"], r["kind"]) for r in logs.declared() if fold(r["campaign"]) in campaigns
    ]
    return hashlib.sha256(repr((settings, whole, kinds, logs.hashing)).encode()).hexdigest()


def _past_rows(logs: LakeLogs, day: date) -> list[int]:
    start, end = (clock.day_start(d, logs.settings.timezone) for d in (first_day(logs, day), day))
    tags = f"(FROM {logs.stored[USER_TAGS].view(logs.db)} WHERE date IS NULL OR date < '{day}')"
    past = [
        logs.stored[source].between(logs.db, start, end) for source in (CAMPAIGN_EVENTS, ACTIVITY)
    ]
    return [sql.count(logs.db, rows) for rows in (*past, tags)]


def _root(lake: Lake) -> storage.Place:
    return lake.root / "_models" / "retention"
