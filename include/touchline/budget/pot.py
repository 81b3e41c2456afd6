"""One total, and the channels that share it: a campaign's with a total of its own, or the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from touchline.arrays import Flags, Floats, Ints
from touchline.budget import solve
from touchline.budget.curves import Curves
from touchline.budget.limits import Limits
from touchline.errors import InputError
from touchline.settings import Budget

Method = Literal["linear", "curves"]
METHODS: tuple[Method, ...] = ("curves", "linear")
FRONTIER_POINTS = 21


@dataclass(frozen=True)
class Pot:
    campaign: str  # empty for the rest
    method: Method
    current: Ints
    curves: Curves
    held: Flags
    limits: Limits
    for_conversions: bool  # and not for their value

    @property
    def level(self) -> Floats:
        """What it seeks, at each curve's reference."""
        return self.curves.conversions if self.for_conversions else self.curves.value

    def shared(self, total: int) -> Ints:
        if self.method == "curves":
            return self._equaliser.shared(total)
        roi = self.level / self.curves.reference
        return solve.linear(roi, self.limits.low, self.limits.high, total)

    def growth(self, budget: Ints, error: Floats | float = 0) -> Floats:
        """What each earns against its reference, as the method sees it."""
        if self.method == "curves":
            return self.curves.growth(budget / 100, error)
        return budget / 100 / self.curves.reference

    @cached_property
    def _equaliser(self) -> solve.Equaliser:
        def slope(cents: Floats) -> Floats:
            return self.level * self.curves.slope(cents / 100)

        return solve.Equaliser(slope, self.limits.low, self.limits.high)

    def frontier(self, most: int | None = None) -> list[Ints]:
        caps = int(self.limits.high.sum())
        top = caps if most is None else min(caps, most)
        totals = np.unique(
            np.linspace(self.limits.low.sum(), top, FRONTIER_POINTS).astype(np.int64)
        )
        return [self.shared(total) for total in totals.tolist()]

    def on_target(self, rules: Budget, most: int | None) -> Ints:
        """The largest plan that meets the target on average, over the channels that are tracked."""
        assert rules.target
        is_roi = rules.scenario == "target_roi"
        level, wanted = (
            (self.curves.value, rules.target)
            if is_roi
            else (self.curves.conversions, 1 / rules.target)
        )

        def earning(budget: Ints) -> float:
            return float(level @ self.growth(budget) / max(budget[~self.held].sum() / 100, 0.01))

        plans = self.frontier(most)
        if not (meeting := [n for n, plan in enumerate(plans) if earning(plan) >= wanted]):
            best = max(map(earning, plans))
            found = (
                f"ROI is {best:,.2f}"
                if is_roi
                else f"cost per acquisition is {1 / max(best, 1e-12):,.2f}"
            )
            raise InputError(
                f"No plan meets the target of {rules.target:g}: within the limits, the best "
                f"{found}. Ease the target, or raise max_change."
            )
        plan, over = plans[meeting[-1]], int(plans[min(meeting[-1] + 1, len(plans) - 1)].sum())
        while over - plan.sum() > max(over // 100_000, 1):
            tried = self.shared(middle := (int(plan.sum()) + over) // 2)
            plan, over = (tried, over) if earning(tried) >= wanted else (plan, middle)
        return plan
