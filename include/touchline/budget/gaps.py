"""Telling a day whose file never came from a day on which nothing happened."""

import numpy as np

from touchline import arrays
from touchline.arrays import Flags, Floats
from touchline.budget.record import LEAST_TOUCHES, RECENT_DAYS

TELLING_ROWS = 20  # so many do not all fail to come by chance
UNBILLED_SHARE = 0.25  # of its touches, from which a channel with lone bills is billed in lumps


def silent(counts: Floats, missing_below: float) -> Flags:
    """Of [day]: the stretches with almost none of the usual rows."""
    usual = min(np.median(counts[counts > 0]), counts.mean()) if counts.any() else 0
    low = counts < missing_below * usual
    stretch = arrays.starts(low * 1).cumsum()
    return low & (usual * np.bincount(stretch)[stretch] >= TELLING_ROWS)


def billing_days(spend: Floats, touches: Floats) -> Floats:
    """Of [channel, day]: the days that each channel's bill covers, as a monthly fee's; else 0."""
    billed, days = spend > 0, spend.shape[1]
    bills = billed.sum(axis=1)
    lone = (billed[:, 1:] & billed[:, :-1]).sum(axis=1) < bills / 3
    unbilled = (touches * ~billed).sum(axis=1) > UNBILLED_SHARE * touches.sum(axis=1)
    span = days - 1 - billed[:, ::-1].argmax(axis=1) - billed.argmax(axis=1)
    return (lone & unbilled) * np.where(bills > 1, span / np.maximum(bills - 1, 1), days)


def mismatched(spend: Floats, touches: Floats, missing_below: float) -> tuple[Flags, Flags]:
    """Of [channel, day]: where it has its touches and no spend, and where the other way round."""
    both = (spend > 0) & (touches > 0)
    steady = both.sum(axis=1, keepdims=True) > 1
    usual = ((touches * both).sum(axis=1) / np.maximum(both.sum(axis=1), 1))[:, None]
    bought = spend * ((touches * both).sum(axis=1) / (spend * both).sum(axis=1).clip(1e-9))[:, None]
    unbilled = (spend == 0) & (touches >= np.maximum(usual / 2, TELLING_ROWS / 4))
    unseen = (bought >= TELLING_ROWS) & (touches < missing_below * bought)
    # With no touch for weeks it is no gap: the channel is not tracked any more.
    tracked = touches[:, -RECENT_DAYS:].sum(axis=1, keepdims=True) >= LEAST_TOUCHES
    return steady & unbilled, steady & unseen & tracked
