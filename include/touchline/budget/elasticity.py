"""How a count follows spend, in many channels at once, apart from what moves them all.

    log E[count] = the channel's level + a parabola in log spend + its own trend + the day's demand

Spend often follows demand, which would pass for an effect of spend. Demand is therefore a term for
each day, shared by every channel and by the conversions that no ad earned.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from scipy import linalg

from touchline.arrays import Floats
from touchline.calendar import Calendar

# Assumed deviations, in logs.
DAY, WEEKDAY, HOLIDAY, SEASON, OWN_TREND, OWN_NOISE = 0.15, 0.2, 0.4, 0.3, 0.15, 0.03
SEASON_DAYS = 21
STEPS = 12


class Elasticities(NamedTuple):
    mean: Floats  # [channel, the slope at its usual spend or how that changes with log spend]
    deviation: Floats
    local: Floats  # [channel, day]: the slope at that day's spend
    expected: Floats  # [channel, day]: the count at that day's spend, once all of it is in


def demand_precision(days: Sequence[date], calendar: Calendar) -> Floats:
    def alike(labels: list[object]) -> Floats:
        return np.array([[bool(a) and a == b for b in labels] for a in labels], float)

    apart = np.subtract.outer(np.arange(len(days)), np.arange(len(days)))
    return linalg.inv(
        DAY**2 * np.eye(len(days))
        + SEASON**2 * np.exp(-((apart / SEASON_DAYS) ** 2) / 2)
        + WEEKDAY**2 * alike([day.isoweekday() for day in days])
        + HOLIDAY**2 * alike([calendar.is_holiday(day) for day in days])
        + HOLIDAY**2 * alike([calendar.occasions(day) for day in days])
    )


def fit(
    counts: Floats, seen: Floats, spend: Floats, prior: Floats, deviation: Floats, demand: Floats
) -> Elasticities:
    """The first three are [channel, day]; `seen` is the share of each count that was observed.

    `prior` and its `deviation` are as `Elasticities.mean`.
    """
    seen, days = seen * (spend > 0), np.linspace(-0.5, 0.5, counts.shape[1])
    counts, watched = counts * (seen > 0), np.maximum(seen.sum(axis=1), 1e-9)
    size = np.log(np.where(spend > 0, spend, 1))
    size -= ((size * seen).sum(axis=1) / watched)[:, None]
    terms = np.stack(
        np.broadcast_arrays(1.0, size, size**2 / 2, days), axis=-1
    )  # [channel, day, term]
    level = np.log((counts.sum(axis=1) + 1e-9) / watched)
    usual = np.column_stack([level, prior, 0 * level])
    precision = np.column_stack([0 * level + 0.01, deviation**-2, 0 * level + OWN_TREND**-2])
    own, shared, dispersion = usual.copy(), np.zeros(len(days)), np.ones((len(counts), 1))

    def expected() -> Floats:
        return np.exp(np.einsum("cdt,ct->cd", terms, own) + shared)

    for step in range(STEPS):
        mean = seen * expected()
        if step > 1:
            strays = ((counts - mean) ** 2 / np.maximum(mean, 0.5)).sum(axis=1)
            usual_strays = (mean / np.maximum(mean, 0.5)).sum(axis=1)
            dispersion = ((strays + 10) / (usual_strays + 7)).clip(0.5)[:, None]
        trust = 1 / (dispersion + OWN_NOISE**2 * mean)
        surprise, crossed = trust * (counts - mean), (trust * mean)[..., None] * terms
        # Newton's step, with each channel's own terms eliminated first.
        inverse = np.linalg.inv(crossed.mT @ terms + precision[..., None] * np.eye(4))
        slope = np.einsum("cd,cdt->ct", surprise, terms) - precision * (own - usual)
        carried = crossed @ inverse
        bend = (
            demand
            + np.diag(crossed[..., 0].sum(axis=0))
            - np.tensordot(carried, crossed, ([0, 2], [0, 2]))
        )
        doubt = linalg.inv(bend)
        move = doubt @ (
            surprise.sum(axis=0) - demand @ shared - np.einsum("cdt,ct->d", carried, slope)
        )
        own += (np.einsum("cst,ct->cs", inverse, slope) - move @ carried).clip(-1, 1)
        shared += move.clip(-1, 1)
    variance = np.einsum("ctt->ct", inverse) + ((doubt @ carried) * carried).sum(axis=1)
    local = own[:, [1]] + own[:, [2]] * size
    return Elasticities(own[:, 1:3], np.sqrt(variance[:, 1:3]), local, expected() * (spend > 0))
