"""The click model's part of the weekly job. Steps hand on their work through staged files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from touchline import arrays, clock, sql
from touchline.ctr.card import Fit
from touchline.ctr.encoder import Encoder
from touchline.ctr.lessons import Lessons
from touchline.ctr.log import ClickLog
from touchline.ctr.model import ClickModel
from touchline.ctr.models import MODELS
from touchline.ctr.stages import Trained
from touchline.ctr.survey import USABLE, Survey
from touchline.engine import engine_of
from touchline.lake import Lake, Staging
from touchline.pipelines import promotion
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.ctr import fitting
from touchline.pipelines.ctr.inputs import awaited, check_ad_logs, open_log
from touchline.pipelines.ctr.version import Judged, Version, write_card
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry, day_of
from touchline.pipelines.week import Part, Plan, conclude
from touchline.quality.checks import Check, within
from touchline.storage import Place
from touchline.tables.ads import AD_LOGS, AD_SOURCES
from touchline.tables.weekly import CTR_PERFORMANCE, CTR_SCORES
from touchline.workspace import Workspace

NAME = "ctr"
# Expected clicks may miss the real ones by this share, and by this many standard errors more.
CALIBRATION_SHARE, CALIBRATION_ERRORS = 0.2, 3
SCORED_ROWS = 2_000_000  # an even sample of more judges a version as well


def review_champion(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    """Record how the champion of the time did on the rows that came after it."""
    lake = Lake(workspace)
    registry = Registry.of(lake, NAME)
    if earlier := [name for name in registry.champions if day_of(name) < plan.day]:
        champion = Version(registry.path(earlier[-1]))
        with _log(workspace, plan) as log:
            chance, outcomes = champion.predictions(_thinned(log.where(champion.since(log)[0])))
        if len(chance):
            replay = any(row["date"] == plan.day for row in lake.read(CTR_PERFORMANCE))
            row = {"date": plan.day, "version": earlier[-1], "replay": replay}
            lake.record(CTR_PERFORMANCE, [row | dict(Fit.of(chance, outcomes))])
    return plan


def features(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake = Lake(workspace)
    Staging(lake, plan.run_id).begin()
    with _log(workspace, plan) as log:
        made = fitting.features(log, plan.settings.ctr_within_memory, reserve=True)
    for name, saved in zip(("survey", "encoder", "lessons"), made, strict=True):
        saved.save(_staged(workspace, plan, name))
    return plan


def train_some(
    workspace: Workspace, plan: Plan, names: Iterable[str], track: Track = untracked
) -> dict[str, str]:
    """Stage these base models. Returns why each that failed did."""
    arrays.hand_back_memory()
    lessons = Lessons.load(_staged(workspace, plan, "lessons"))
    trained, failed = fitting.base_models(lessons, names, engine_of(workspace), track)
    for name, own in trained.items():
        own.save(_staged(workspace, plan, name))
    return failed


def base_models(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    return plan.model_copy(update={"faults": train_some(workspace, plan, MODELS, track)})


def check_predictions(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    """A base model that fails is left out, and the rest go on."""
    audit = Audit(workspace, plan, [plan.day])
    lessons = Lessons.load(_staged(workspace, plan, "lessons"))
    held = lessons.among([part for each in lessons.split.rounds for part in each.predicts])
    faults, rows = dict(plan.faults), []
    for name in MODELS:
        if (path := _staged(workspace, plan, name)).is_file():
            unusable = np.count_nonzero(~np.isfinite(Trained.load(path).scores[held]))
            rows.append({"date": plan.day, "model": name, "not_finite": unusable})
        else:
            faults.setdefault(name, "its task did not finish; its log says why.")
    why = "a base model's predictions are not all finite"
    audit.judge(pd.DataFrame(rows), Check("finite", *within("not_finite", 0, 0), why, REPORT))
    faults |= {name: block.reason for block in audit.conclude() for name in block.rows["model"]}
    return plan.model_copy(update={"faults": faults})


def blend(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    model, judged = fitting.blend(
        Encoder.load(_staged(workspace, plan, "encoder")),
        Lessons.load(_staged(workspace, plan, "lessons")),
        {n: Trained.load(_staged(workspace, plan, n)) for n in MODELS if n not in plan.faults},
    )
    model.save(_staged(workspace, plan, "model"))
    judged.save(_staged(workspace, plan, "judged"))
    return plan


def evaluate(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    found = Survey.load(_staged(workspace, plan, "survey"))
    model = ClickModel.load(_staged(workspace, plan, "model"))
    judged = Judged.load(_staged(workspace, plan, "judged"))
    with _log(workspace, plan) as log:
        card = write_card(log, found, model, judged, plan.settings.ctr_within_memory, plan.faults)
        if layout := plan.settings.sources.get("ad_logs"):
            card.layout = layout.model_dump(exclude_defaults=True, exclude={"until", "where"})
        _challenger(workspace, plan).save(model, card, log)
    return plan


def check_model(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit, fit = Audit(workspace, plan, [plan.day]), _challenger(workspace, plan).card.fit
    allowed = CALIBRATION_SHARE * fit.expected_clicks + CALIBRATION_ERRORS * fit.standard_error
    miss = np.nan_to_num(abs(fit.clicks - fit.expected_clicks) / allowed, nan=np.inf)
    row = {"date": plan.day, "clicks": fit.clicks, "expected_clicks": round(fit.expected_clicks, 1)}
    why = "the new model's expected clicks are far from those of the newest slice"
    check = Check("calibration", *within("miss", 0, 1), why, "See whether its clicks are all in.")
    audit.judge(pd.DataFrame([row | {"miss": round(miss, 2)}]), check)
    conclude(audit)
    return plan


def promote(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake, split = Lake(workspace), Survey.load(_staged(workspace, plan, "survey")).split
    registry = Registry.of(lake, NAME)
    version = registry.add(_challenger(workspace, plan).folder, plan.day)
    challenger = Version(registry.path(version))
    named = {"date": plan.day, "version": version}
    lake.record(CTR_SCORES, [named | dict(score) for score in challenger.card.scores])

    def paired(name: str) -> promotion.Paired:
        champion = Version(registry.path(name))
        reserved = f"{split.part('epoch_us(timestamp)')} >= {split.judge[0]}"
        # A champion that was split in another way may have seen any row but the new ones.
        alike = bool(split.starts) == bool(champion.card.unseen_from)
        with _log(workspace, plan) as log:
            rows = _thinned(log.where(champion.since(log)[alike]).where(reserved))
            (new, outcomes), (old, _) = challenger.predictions(rows), champion.predictions(rows)
        return promotion.Paired(
            outcomes.losses(new), outcomes.losses(old), float(outcomes.impressions.sum())
        )

    promotion.contest(lake, NAME, version, paired)
    plan.record(lake, "published", plan.complaint or None)
    Staging(lake, plan.run_id).discard()
    return plan


def weekly_clicks(workspace: Workspace, plan: Plan) -> dict[str, float]:
    """What the champion of the time expects in a week like the last four, by `channel`."""
    lake = Lake(workspace)
    registry = Registry.of(lake, NAME)
    if not (known := [name for name in registry.champions if day_of(name) <= plan.day]):
        return {}
    champion, zone = Version(registry.path(known[-1])), plan.settings.timezone
    with _log(workspace, plan) as log:
        log = log.where(sql.during("timestamp", plan.day - 27 * clock.DAY, plan.day, zone))
        if "channel" not in log.own_names:
            return {}
        days = f"count(DISTINCT {sql.local_day('timestamp', zone)})"
        weeks, shown = sql.row(
            log.db, f"SELECT {days} / 7, sum(coalesce(impression, 1)) FROM {log.rows}"
        )
        chance, outcomes = champion.predictions(some := _thinned(log))
        rows = sql.frame(log.db, f"SELECT channel FROM {some.rows} ORDER BY file, line")
    if not shown:
        return {}
    clicks = pd.Series(chance * outcomes.impressions * shown / outcomes.impressions.sum() / weeks)
    return {str(name): total for name, total in clicks.groupby(rows["channel"]).sum().items()}


@contextmanager
def _log(workspace: Workspace, plan: Plan) -> Iterator[ClickLog]:
    with (lake := Lake(workspace)).connect() as db:
        yield replace(open_log(db, lake, plan).where(USABLE), engine=engine_of(workspace))


def _thinned(log: ClickLog) -> ClickLog:
    rows = sql.count(log.db, log.rows)
    return log.where(f"hash(line) % {rows // SCORED_ROWS + 1} = 0")


def _staged(workspace: Workspace, plan: Plan, name: str) -> Place:
    return Staging(Lake(workspace), plan.run_id).folder / f"{name}.npz"


def _challenger(workspace: Workspace, plan: Plan) -> Version:
    return Version(_staged(workspace, plan, "version").with_suffix(""))


STEPS = (
    *(check_ad_logs, review_champion, features, base_models, check_predictions),
    *(blend, evaluate, check_model, promote),
)
PART = Part(NAME, [AD_LOGS], AD_SOURCES, {step.__name__: step for step in STEPS}, awaited)
