"""A challenger against the champion."""

import logging
from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from touchline.arrays import Floats
from touchline.lake import Lake
from touchline.pipelines.registry import Registry, day_of
from touchline.tables.weekly import PROMOTIONS

log = logging.getLogger(__name__)

ROUNDING = 1e-7  # one model's loss differs by less, as its rows come in another order
NEW_ROWS = "New rows need a later time, or with none, a new file or the end of an old one."


class Paired(NamedTuple):
    """Each row's log loss under both, on rows that neither has seen."""

    challenger: Floats
    champion: Floats
    trials: float  # that those rows stand for


def contest(lake: Lake, model: str, version: str, paired: Callable[[str], Paired]) -> None:
    """`paired` takes the champion, which cannot change meanwhile."""
    registry, day = Registry.of(lake, model), day_of(version)
    with registry.lock:
        champion, figures = registry.champion, dict[str, float]()
        if not champion or champion == version:
            wins, reason = True, "it is the first."
        elif day < day_of(champion):
            wins, reason = False, f"the champion, {champion}, is newer."
        elif day in {
            day_of(e.version) for e in registry.history().events if e.action != "promoted"
        }:
            wins, reason = False, "a version of this date was rolled back."
        elif not (losses := paired(champion)).trials:
            wins, reason = False, f"{champion} may have seen every reserved row. {NEW_ROWS}"
        else:
            loss, rival = (float(own.sum() / losses.trials) for own in losses[:2])
            gaps = losses.challenger - losses.champion
            error = float(gaps.std() * np.sqrt(len(gaps)) / losses.trials)
            figures = {"loss": loss, "rival_loss": rival, "standard_error": error}
            wins = loss <= rival * (1 + ROUNDING)
            reason = f"its log loss is {loss:.5f}, and {champion} has {rival:.5f}."
        if wins and champion != version:
            registry.promote(version)
        decision = "promoted" if wins else "not promoted"
        _record(
            lake, model, version, decision, reason, replay=_was_run(lake, model, day), **figures
        )
    log.info("The %s model %s is %s: %s", model, version, decision, reason)


def roll_back(registry: Registry) -> None:
    version, champion = registry.rollback()
    if lake := registry.lake:
        _record(lake, registry.folder.name, version, "rolled back", "by hand.", replay=False)
    log.info("Version %s is the champion again.", champion)


def _was_run(lake: Lake, model: str, day: date) -> bool:
    return any((row["model"], row["date"]) == (model, day) for row in lake.read(PROMOTIONS))


def _record(lake: Lake, model: str, version: str, decision: str, reason: str, **more: Any) -> None:
    row = {"date": day_of(version), "model": model, "version": version, "decision": decision}
    champion = Registry.of(lake, model).champion
    lake.record(PROMOTIONS, [row | {"reason": reason, "champion": champion} | more])
