"""A decision as rows that say what it expects, how sure it is, and why it stops where it does."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from touchline.arrays import Floats, Ints
from touchline.budget.limits import money
from touchline.budget.planner import Decision

DRAWS = 1000
CURVE_POINTS = 17
BOUNDS = [0.05, 0.95]
NOTICEABLE = 0.01  # of a channel's current spend


@dataclass(frozen=True)
class Explained:
    decision: Decision
    seed: int

    def rows(self, rivals: Mapping[str, Decision]) -> pd.DataFrame:
        """`rivals` are the same pot's under other attribution models."""
        pot, budget = self.decision.pot, self.decision.budget
        curves, direction = pot.curves, self._direction(budget)
        opposed = {
            name: self._direction(own.budget) * direction < 0 for name, own in rivals.items()
        }
        low, high = np.quantile(self._gains, BOUNDS, axis=0)
        figures = {
            "expected_value": curves.value * pot.growth(budget),
            "expected_conversions": curves.conversions * pot.growth(budget),
            "current_value": curves.value * pot.growth(pot.current),
            "curve_value": curves.value * curves.growth(budget / 100),
            "expected_gain": self._gain,
            "gain_low": low,
            "gain_high": high,
            "marginal_roi": self._marginal_roi,
            "elasticity": curves.elasticity,
        }
        return pd.DataFrame(
            {
                "channel": pot.limits.channels,
                "current": pot.current / 100,
                "budget": budget / 100,
                "floor": pot.limits.low / 100,
                "cap": pot.limits.high / 100,
                **{name: np.where(pot.held, np.nan, own) for name, own in figures.items()},
                "bound": pot.limits.binding(budget),
                "curve": np.select([pot.held, curves.assumed], ["held", "assumed"], "fitted"),
                "reversed_by": [[m for m in opposed if opposed[m][n]] for n in range(len(budget))],
            }
        ).assign(**self._key)

    def summary(self) -> dict[str, Any]:
        pot, total, budget = self.decision.pot, self.decision.total, self.decision.budget
        low, high = np.quantile(self._gains.sum(axis=1), BOUNDS)
        left = 0 if total is None else total - int(budget.sum())
        return self._key | {
            "total": None if total is None else total / 100,
            "current": pot.current.sum() / 100,
            "budget": budget.sum() / 100,
            "unspent": left / 100,
            "why_unspent": self._why_unspent(left) if left else None,
            "expected_gain": self._gain.sum(),
            "gain_low": low,
            "gain_high": high,
            "gain_in": "conversions" if pot.for_conversions else "value",
        }

    def frontier(self) -> pd.DataFrame:
        pot = self.decision.pot
        plans = {int(plan.sum()): plan for plan in (*pot.frontier(), self.decision.budget)}
        growth = np.array([pot.growth(plans[total]) for total in sorted(plans)])
        return pd.DataFrame(
            {
                "total": np.array(sorted(plans)) / 100,
                "expected_value": growth @ pot.curves.value,
                "expected_conversions": growth @ pot.curves.conversions,
            }
        ).assign(campaign=self._key["campaign"])

    def points(self) -> pd.DataFrame:
        """Each curve, from no spend to beyond both the current one and the budget."""
        pot = self.decision.pot
        top = np.max([2 * pot.current, 1.25 * self.decision.budget], axis=0) / 100
        spend = np.linspace(0, 1, CURVE_POINTS)[:, None] ** 1.5 * top
        growth, kept = pot.curves.growth(spend), np.tile(~pot.held & (top > 0), CURVE_POINTS)
        figures = {
            "spend": spend,
            "expected_value": pot.curves.value * growth,
            "expected_conversions": pot.curves.conversions * growth,
        }
        rows = pd.DataFrame({name: own.ravel() for name, own in figures.items()})
        channel = np.tile(pot.limits.channels, CURVE_POINTS)
        return rows.assign(channel=channel, campaign=self._key["campaign"])[kept]

    @property
    def _key(self) -> dict[str, Any]:
        return {"method": self.decision.pot.method, "campaign": self.decision.pot.campaign or None}

    @property
    def _gain(self) -> Floats:
        pot = self.decision.pot
        return pot.level * (pot.growth(self.decision.budget) - pot.growth(pot.current))

    @cached_property
    def _gains(self) -> Floats:
        """[draw, channel]"""
        pot, curves = self.decision.pot, self.decision.pot.curves
        level, tilt = np.random.default_rng(self.seed).normal(size=(2, DRAWS, len(pot.current)))
        new, old = (
            pot.growth(own, curves.doubt * tilt) for own in (self.decision.budget, pot.current)
        )
        return pot.level * (1 + curves.level_doubt * level).clip(0) * (new - old)

    @property
    def _marginal_roi(self) -> Floats:
        curves = self.decision.pot.curves
        if self.decision.pot.method == "linear":
            return curves.value / curves.reference
        return curves.value * curves.slope(self.decision.budget / 100)

    def _direction(self, budget: Ints) -> Ints:
        current = self.decision.pot.current
        return np.sign(budget - current) * (np.abs(budget - current) > NOTICEABLE * current)

    def _why_unspent(self, left: int) -> str:
        pot, has_room = self.decision.pot, self.decision.budget < self.decision.pot.limits.high
        if (has_room & (pot.level > 0)).any():
            return f"{money(left)} is left unspent, for more would miss the target."
        idle = ", ".join(np.array(pot.limits.channels, object)[has_room][:5])
        others = f" The others show no return: {idle}." if idle else ""
        return f"{money(left)} is left unspent: every channel that earns is at its cap.{others}"
