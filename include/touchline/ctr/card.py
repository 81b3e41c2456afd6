"""A version's model card: what it learned from, and how it did on rows that it never saw."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from touchline.arrays import Floats
from touchline.ctr.models import BLENDERS, MODELS
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.roles import Column
from touchline.ctr.stages import Ensemble

BANDS = 10


class Score(BaseModel):
    stage: str
    model: str
    auc: float | None
    log_loss: float
    used: bool  # at scoring
    weight: float | None  # in the final ensemble


class Band(BaseModel):
    """Rows with like predictions."""

    predicted: float
    observed: float
    impressions: float


class Fit(BaseModel):
    """Predictions against what happened."""

    rows: int
    impressions: float
    clicks: float
    expected_clicks: float
    standard_error: float  # of the clicks, were the predictions right
    auc: float | None
    log_loss: float

    @classmethod
    def of(cls, chance: Floats, outcomes: Outcomes) -> Fit:
        expected = outcomes.impressions * chance
        # A row's impressions share its unknown effects, so they may vary more than coins would.
        variance = np.maximum(
            expected @ (1 - chance), np.var(outcomes.clicks - expected) * len(chance)
        )
        return cls(
            rows=len(chance),
            impressions=float(outcomes.impressions.sum()),
            clicks=float(outcomes.clicks.sum()),
            expected_clicks=expected.sum(),
            standard_error=float(variance) ** 0.5,
            auc=outcomes.auc(chance),
            log_loss=outcomes.log_loss(chance),
        )


class Card(BaseModel):
    trained_at: datetime
    release: str
    settings: dict[str, Any]
    layout: dict[str, Any] = {}  # how the log was read, and so how `ctr predict` reads
    files: dict[str, tuple[int, float]]  # each one's last line, and a mark of its rows up to that
    rows: int
    clicks: float
    impressions: float
    first: datetime | None
    last: datetime | None
    unseen_from: datetime | None  # no fit saw a row from then on
    columns: list[Column]
    scores: list[Score]
    fit: Fit
    calibration: list[Band]
    importance: dict[str, float]
    failed: dict[str, str]


def scores(log_odds: Mapping[str, Floats], outcomes: Outcomes, ensemble: Ensemble) -> list[Score]:
    stages = dict.fromkeys(MODELS, "base") | dict.fromkeys(BLENDERS, "blend")
    return [
        Score(
            stage=stages.get(name, "final"),
            model=name,
            auc=outcomes.auc(own),
            log_loss=outcomes.log_loss(expit(own)),
            used=name not in stages or name in ensemble.models or name in ensemble.blends,
            weight=ensemble.weights.get(name),
        )
        for name, own in log_odds.items()
    ]


def bands(chance: Floats, outcomes: Outcomes) -> list[Band]:
    band = np.quantile(chance, np.arange(1, BANDS) / BANDS).searchsorted(chance)
    sums = (np.bincount(band, own) for own in (outcomes.impressions * chance, *outcomes))
    return [
        Band(predicted=expected / shown, observed=clicks / shown, impressions=shown)
        for expected, clicks, shown in zip(*sums, strict=True)
        if shown
    ]
