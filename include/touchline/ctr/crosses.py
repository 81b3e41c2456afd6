"""Finding the pairs of columns that say more together than apart."""

from itertools import combinations

import numpy as np
from scipy.special import expit

from touchline.arrays import Floats, totals
from touchline.ctr.features import Features
from touchline.ctr.fields import Field
from touchline.ctr.models.logistic import Logistic
from touchline.ctr.outcomes import Outcomes

MOST_CROSSES, MOST_COLUMNS = 8, 24
EFFECT_VARIANCE = 0.05
LEAST_GAIN = 4.0  # in log likelihood
CELLS = 1 << 17


def crosses(features: Features, outcomes: Outcomes, candidates: list[Field]) -> list[Field]:
    """Those whose cells best explain what an additive model leaves."""
    chance = expit(Logistic(sweeps=6).fit(features, outcomes, 0).score(features))
    surprise = outcomes.clicks - outcomes.impressions * chance
    variance = outcomes.impressions * chance * (1 - chance)
    fields = sorted(candidates, key=lambda field: features.categories[field.name].size)
    codes = [(field, features.code(field.name).astype(np.int64)) for field in fields[:MOST_COLUMNS]]
    gains = []
    for (first, a), (second, b) in combinations(codes, 2):
        cell = (a * 40_503 + b) % CELLS
        gain = _gain(totals(cell, surprise, 0), totals(cell, variance, 0))
        gains.append((gain, Field(parts=[*first.parts, *second.parts])))
    gains.sort(key=lambda pair: -pair[0])
    return [field for gain, field in gains[:MOST_CROSSES] if gain > LEAST_GAIN]


def _gain(surprise: Floats, variance: Floats) -> float:
    """The evidence for an effect in each cell, against none."""
    fit = surprise**2 / (variance + 1 / EFFECT_VARIANCE)
    return float((fit - np.log1p(variance * EFFECT_VARIANCE)).sum() / 2)
