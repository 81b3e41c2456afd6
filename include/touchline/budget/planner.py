"""From the record and the settings to each pot's budget."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from touchline.arrays import Flags, Ints
from touchline.budget import limits
from touchline.budget.curves import Curves
from touchline.budget.limits import CAUTION, Limits, money
from touchline.budget.pot import Method, Pot
from touchline.budget.record import Record
from touchline.budget.solve import cents
from touchline.calendar import Calendar
from touchline.errors import InputError
from touchline.settings import Budget, ChannelLimits


@dataclass(frozen=True)
class Decision:
    pot: Pot
    total: int | None  # None where only a target limits it
    budget: Ints


@dataclass(frozen=True)
class Planner:
    cells: Record  # by channel and campaign
    rules: Budget
    calendar: Calendar
    unjudged: Collection[str] = ()  # channels that attribution counts as unpaid

    @cached_property
    def record(self) -> Record:
        return self.cells.merged(list(self._campaign_totals))

    @cached_property
    def has_values(self) -> bool:
        return bool(self.cells.earnings.amounts[1].any())

    def decide(self, method: Method) -> list[Decision]:
        """Each campaign's, and then that of the rest."""
        rules, taken = self.rules, pd.Series(0, sorted({*self.record.keys["channel"]}))
        if rules.scenario == "target_roi" and not self.has_values:
            raise InputError("A target ROI needs conversions with a value. Use target_cpa.")
        decisions = []
        for campaign, total in self._campaign_totals.items():
            pot = self._pot(campaign, method, taken, total)
            decisions.append(Decision(pot, total, pot.shared(total)))
            taken[pot.limits.channels] += decisions[-1].budget

        apart = sum(self._campaign_totals.values())
        left = None if rules.total is None else int(cents(rules.total)) - apart
        if left is not None and left < 0:
            raise InputError(
                f"The totals of {', '.join(self._campaign_totals)} add up to {money(apart)}, which "
                f"is over the total, {rules.total:,.2f}."
            )
        for channel, own in self._channel_limits.items():
            floor, rest = (
                cents(own.fixed or own.min or 0),
                self.record.keys["channel"][self._rows("")],
            )
            if taken[channel] < floor and channel not in {*rest}:
                raise InputError(
                    f"{channel} must get {money(floor)}, but all of it is in campaigns with totals "
                    f"of their own, which give it {money(taken[channel])}."
                )
        if rules.scenario != "total":
            pot = self._pot("", method, taken, left)
            return [*decisions, Decision(pot, left, pot.on_target(rules, left))]
        left = int(cents(self.record.current[self._rows("")]).sum()) if left is None else left
        pot = self._pot("", method, taken, left)
        return [*decisions, Decision(pot, left, pot.shared(left))]

    def _pot(
        self, campaign: str, method: Method, taken: "pd.Series[int]", total: int | None
    ) -> Pot:
        rows, change = self._rows(campaign), self.rules.max_change
        channels, current = (
            list(self.record.keys["channel"][rows]),
            cents(self.record.current[rows]),
        )
        held = self.record.untracked[rows] | np.isin(channels, list(self.unjudged))
        curves = self._curves.take(rows)
        curves = replace(curves, conversions=curves.conversions * ~held, value=curves.value * ~held)
        # A channel's floor is met by the rest, if it has any outside the campaigns.
        bounds = Limits.around(channels, current, change, held).obeying(
            self._channel_limits, taken[channels].to_numpy(), floors=not campaign
        )
        if total is not None:
            others = "what the campaigns' totals leave" if self._campaign_totals else "the total"
            bounds.refuse_if_over(total, f"the total of {campaign}" if campaign else others)
        counting = self.rules.scenario == "target_cpa" or not self.has_values
        pot = Pot(campaign, method, current, curves, held, bounds, counting)
        must_spend = total if campaign or self.rules.scenario == "total" else None
        pot = pot.cautious(Limits.around(channels, current, CAUTION * change, held), must_spend)
        return (
            pot if total is None or pot.limits.low.sum() <= total else replace(pot, limits=bounds)
        )

    def _rows(self, campaign: str) -> Flags:
        return (self.record.keys["campaign"] == campaign).to_numpy() & self.record.paid

    @cached_property
    def _curves(self) -> Curves:
        return Curves.of(self.record, self.calendar)

    @cached_property
    def _campaign_totals(self) -> dict[str, int]:
        paid = list(self.cells.keys["campaign"][self.cells.paid])
        named = limits.by_name(self.rules.campaigns, paid, "campaign")
        return {name: int(cents(named[name].total)) for name in sorted(named)}

    @cached_property
    def _channel_limits(self) -> dict[str, ChannelLimits]:
        limits.refuse_contradictions(self.rules.channels)
        paid = list(self.cells.keys["channel"][self.cells.paid])
        return limits.by_name(self.rules.channels, paid, "channel")
