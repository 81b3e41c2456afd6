"""Which holdout test would be most worth running next, and how large it must be."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from touchline.budget.planner import Decision
from touchline.budget.record import RECENT_DAYS

UNTESTED_DOUBT = 0.6  # in logs: observation can be off by its whole size
POWER = ndtri(0.95) + ndtri(0.8)  # an 80% chance that a 90% interval excludes 0
LEAST_LEVEL = 0.5  # of what would justify its spend, which a channel that shows nothing may earn
QUANTILES, CHOICES = ndtri((np.arange(50) + 0.5) / 50)[:, None], 15


def next_test(decision: Decision, reach: pd.DataFrame, tested: Collection[str]) -> dict[str, Any]:
    """That of the channel where knowing the true level would gain most."""
    pot, curves, budget = decision.pot, decision.pot.curves, decision.budget / 100
    live = ((level := pot.level) > 0) & (budget > 0)
    if not live.any():
        return {}
    # What money earns at the margin elsewhere.
    price = np.average((level * curves.slope(budget))[live], weights=budget[live])
    untested = ~np.isin(pot.limits.channels, list(tested))
    level = np.maximum(level, untested * LEAST_LEVEL * price * curves.reference / curves.elasticity)
    doubt = np.hypot(curves.level_doubt.clip(max=1), UNTESTED_DOUBT * untested)
    truths = level * np.exp(doubt * QUANTILES - doubt**2 / 2)
    choices = np.vstack([budget, np.linspace(pot.limits.low, pot.limits.high, CHOICES) / 100])
    net = truths[:, None] * curves.growth(choices) - price * choices  # [truth, choice, channel]
    gain = net.max(axis=1).mean(axis=0) - net.mean(axis=0).max(axis=0)
    counts = reach.reindex(pot.limits.channels, fill_value=0)
    worth = gain * (~pot.held & (counts["users"] > 0).to_numpy())
    if worth[row := int(worth.argmax())] <= 1e-9 * level.sum():
        return {}

    users, buyers = counts.iloc[row]
    each = 1 if pot.for_conversions else curves.value.sum() / curves.conversions.sum()
    lift, rate = level[row] / each * RECENT_DAYS / 7 / users, (buyers + 1) / (users + 2)
    # The share held out, times the rest, that four weeks would need.
    balance = POWER**2 * rate * (1 - rate) / lift**2 / users
    share = (1 - np.sqrt(1 - 4 * balance)) / 2 if balance < 0.25 else 0.5
    return {
        "test_channel": pot.limits.channels[row],
        "test_worth": worth[row],
        "test_users": int(np.ceil(share * users)),
        "test_share": share,
        "test_weeks": int(np.ceil(RECENT_DAYS / 7 * max(4 * balance, 1))),
    }
