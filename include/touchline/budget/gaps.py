"""Telling a day whose file never came from a day on which nothing happened."""

import numpy as np

from touchline.arrays import Flags, Floats
from touchline.budget.record import RECENT_DAYS

STEADY_SHARE = 0.75  # of a channel's touches, on days with spend; under it, it is billed in lumps
TELLING_ROWS = 20  # so many do not all fail to come by chance


def silent(counts: Floats, missing_below: float) -> Flags:
    """Of [day]: those with almost none of the usual rows."""
    usual = np.median(counts[counts > 0]) if counts.any() else 0
    return (counts < missing_below * usual) & (usual >= TELLING_ROWS)


def billed_in_lumps(spend: Floats, touches: Floats) -> Flags:
    """Of [row, day]: the rows whose daily spend says nothing of that day, such as a monthly fee."""
    since = np.maximum.accumulate(spend > 0, axis=1)
    return (touches * (spend > 0)).sum(axis=1) < STEADY_SHARE * (touches * since).sum(axis=1)


def mismatched(spend: Floats, touches: Floats, missing_below: float) -> tuple[Flags, Flags]:
    """Of [channel, day]: where it has its touches and no spend, and where the other way round."""
    both = (spend > 0) & (touches > 0)
    steady = (~billed_in_lumps(spend, touches) & both.any(axis=1))[:, None]
    usual = ((touches * both).sum(axis=1) / np.maximum(both.sum(axis=1), 1))[:, None]
    bought = spend * ((touches * both).sum(axis=1) / (spend * both).sum(axis=1).clip(1e-9))[:, None]
    began = np.maximum.accumulate(both, axis=1)
    unbilled = began & (spend == 0) & (touches >= np.maximum(usual / 2, TELLING_ROWS / 4))
    unseen = (bought >= TELLING_ROWS) & (touches < missing_below * bought)
    # With no touch for weeks it is no gap: the channel is not tracked any more.
    tracked = touches[:, -RECENT_DAYS:].any(axis=1, keepdims=True)
    return steady & unbilled, steady & unseen & tracked
