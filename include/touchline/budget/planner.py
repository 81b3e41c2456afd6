"""From the record and the settings to each pot's budget."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from touchline.arrays import Flags, Floats, Ints
from touchline.budget import limits
from touchline.budget.curves import Curves
from touchline.budget.limits import CAUTION, Limits, money
from touchline.budget.pot import Method, Pot
from touchline.budget.record import Record
from touchline.budget.solve import cents
from touchline.calendar import Calendar
from touchline.errors import InputError
from touchline.settings import Budget, ChannelLimits
from touchline.tables.results import NO_CAMPAIGN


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
        rules, apart = self.rules, sum(self._campaign_totals.values())
        self._refuse_the_unplannable()
        pots = {
            name: self._pot(name, method, total, total)
            for name, total in self._campaign_totals.items()
        }
        decisions = [
            Decision(pots[n], total, pots[n].shared(total))
            for n, total in self._campaign_totals.items()
        ]
        left = None if rules.total is None else int(cents(rules.total)) - apart
        if left is not None and left < 0:
            raise InputError(
                f"The totals of {', '.join(self._campaign_totals)} add up to {money(apart)}, which "
                f"is over the total, {rules.total:,.2f}."
            )
        if rules.scenario != "total" and self._rows("").any():
            pot = self._pot("", method, 0, left)
            return [*decisions, Decision(pot, left, pot.on_target(rules, left))]
        left = int(cents(self.record.current[self._rows("")]).sum()) if left is None else left
        pot = self._pot("", method, left, left)
        return [*decisions, Decision(pot, left, pot.shared(left))]

    def _refuse_the_unplannable(self) -> None:
        record, cells = self.record, self.cells
        if self.rules.scenario == "target_roi" and not self.has_values:
            raise InputError("A target ROI needs conversions with a value. Use target_cpa.")
        touched_lately = cells.recent(cells.touches) > 0
        untagged = cells.keys["channel"][(cells.keys["campaign"] == NO_CAMPAIGN) & touched_lately]
        blind = (
            record.untracked
            & record.keys["channel"].isin(untagged)
            & (record.keys["campaign"] != "")
        )
        for channel, campaign in record.keys[blind].to_numpy():
            raise InputError(
                f"{campaign} cannot be planned by itself: the touches of {channel} name no "
                "campaign, so what it earns there cannot be told from the rest."
            )
        tracked, (conversions, value) = record.paid & ~record.untracked, record.earnings.amounts
        earned = (value if self.has_values else conversions)[tracked]
        if not (earned.sum(axis=1) > 1e-9 * np.abs(earned).sum()).any():
            paid, touched = (
                ", ".join(record.keys["channel"][own].unique()[:10]) or "none"
                for own in (record.paid, record.touches.sum(axis=1) > 0)
            )
            raise InputError(
                f"No paid channel shows any return by {self.rules.model}, so there is nothing to "
                f"plan by. Spend is on: {paid}. Touches are from: {touched}. See that those names "
                "agree, and user ids too; a small log may need more conversions."
            )

    def _pot(self, campaign: str, method: Method, least: int, most: int | None) -> Pot:
        """Its plans must be able to spend `least`, and no more than `most`."""
        rows, change = self._rows(campaign), self.rules.max_change
        channels = list(self.record.keys["channel"][rows])
        current = cents(self.record.current[rows])
        held = self.record.untracked[rows] | np.isin(channels, list(self.unjudged))
        curves = self._curves.take(rows)
        curves = replace(curves, conversions=curves.conversions * ~held, value=curves.value * ~held)
        before, share = (own[rows] for own in self._shares)
        bounds = Limits.around(channels, current, change, held).obeying(
            self._channel_limits, before, share
        )
        if most is not None:
            others = "what the campaigns' totals leave" if self._campaign_totals else "the total"
            bounds.refuse_if_over(most, f"the total of {campaign}" if campaign else others)
        if method == "curves":
            cautious = Limits.around(channels, current, CAUTION * change, held)
            bounds = bounds.narrowed(cautious, curves.assumed, "assumed curve").eased(
                bounds, least, most
            )
        counting = self.rules.scenario == "target_cpa" or not self.has_values
        return Pot(campaign, method, current, curves, held, bounds, counting)

    @cached_property
    def _shares(self) -> tuple[Floats, Floats]:
        """Of each row's channel, by current spend: what its earlier rows have, and its own."""
        spend = pd.Series((self.record.current + 1e-9) * self.record.paid)
        channel = self.record.keys["channel"]
        share = (spend / spend.groupby(channel).transform("sum")).fillna(0)
        return (share.groupby(channel).cumsum() - share).to_numpy(), share.to_numpy()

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
