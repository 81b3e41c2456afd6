"""Diminishing returns: what a channel earns in a week, for any spend.

Its elasticity, the slope of log value in log spend, falls in a straight line as log spend rises.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from touchline.arrays import Flags, Floats
from touchline.budget import elasticity
from touchline.budget.record import Record
from touchline.calendar import Calendar

# What is assumed of the touches' elasticity and of its bend; and of what it adds to both that
# each touch does less when there are more.
REACH, REACH_DOUBT = np.array([0.7, -0.15]), np.array([0.2, 0.15])
DULLING, DULLING_DOUBT = np.array([-0.07, -0.04]), np.array([0.1, 0.05])
FLATTEST, STEEPEST = 0.03, 0.95
LEAST_VARIATION = 0.08  # in log spend; less is the noise of a steady budget
LEARNED_SHARE = 0.75  # of the assumed deviation, under which a curve counts as fitted
PRIOR_CONVERSIONS = 10  # by which a channel's value for a conversion leans to everyone's


@dataclass(frozen=True)
class Curves:
    reference: Floats
    conversions: Floats  # at that spend
    value: Floats
    elasticity: Floats
    bend: Floats  # under 0
    reach_elasticity: Floats
    doubt: Floats  # the deviation of the elasticity
    level_doubt: Floats  # and of the level, as a share of it
    assumed: Flags

    def take(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def growth(self, spend: Floats, error: Floats | float = 0) -> Floats:
        """What each earns against its reference. `error` is added to the elasticity there."""
        start = (self.elasticity + error).clip(FLATTEST, STEEPEST)
        size = np.log(np.maximum(spend / self.reference, 1e-300))
        bent = size.clip((STEEPEST - start) / self.bend, (FLATTEST - start) / self.bend)
        rise = (start + self.bend * bent / 2) * bent + (start + self.bend * bent) * (size - bent)
        return np.exp(rise) * (spend > 0)

    def slope(self, spend: Floats) -> Floats:
        """Of `growth`, for one more unit of money."""
        spend = np.where(spend > 0, spend, np.nan)
        local = self.elasticity + self.bend * np.log(spend / self.reference)
        return local.clip(FLATTEST, STEEPEST) * self.growth(spend) / spend

    @classmethod
    def of(cls, record: Record, calendar: Calendar) -> Self:
        """A row with no spend has a curve that means nothing."""
        earned, rows = record.earnings, len(record.keys)
        # An unpaid channel still shows each day's demand.
        spend = np.where(record.paid[:, None], record.spend, 1)
        spent = record.usable & (spend > 0)
        logs = np.ma.log(np.ma.masked_array(spend, ~spent))
        steady = logs.std(axis=1).filled(0) < LEAST_VARIATION
        shown = np.where(steady[:, None] & spent, 1, spend)

        demand, ones = elasticity.demand_precision(record.days, calendar), np.ones((rows, 1))
        reach = elasticity.fit(
            record.touches, spent * 1.0, shown, REACH * ones, REACH_DOUBT * ones, demand
        )
        prior_doubt = np.hypot(DULLING_DOUBT, reach.deviation)
        credit = elasticity.fit(
            np.vstack([earned.amounts[0], np.nan_to_num(earned.unearned)]),
            np.vstack([earned.matured * spent, ~np.isnan(earned.unearned)]),
            np.vstack([shown, np.ones(len(record.days))]),
            np.vstack([reach.mean + DULLING, REACH]),
            np.vstack([prior_doubt, REACH_DOUBT]),
            demand,
        )

        def usual_week(values: Floats) -> Floats:
            """Lately; or for a channel that is paused, when it last ran."""
            ever = 7 * (values * spent).sum(axis=1) / np.maximum(spent.sum(axis=1), 1)
            return np.where(record.weekly(spend) > 0, record.weekly(values), ever)

        def usual_slope(found: elasticity.Elasticities) -> Floats:
            weight = found.expected[:rows] + 1e-12
            return usual_week(weight * found.local[:rows]) / usual_week(weight).clip(1e-15)

        conversions, value = (earned.amounts * spent).sum(axis=2)
        usual_worth = value.sum() / max(conversions.sum(), 1e-9)
        worth = (value + PRIOR_CONVERSIONS * usual_worth) / (conversions + PRIOR_CONVERSIONS)
        level = usual_week(credit.expected[:rows]) * (conversions > 0)
        draws = earned.draws.sum(axis=2)
        draws = draws[int(draws[1].any())]
        return cls(
            reference=np.maximum(usual_week(spend), 1e-9),
            conversions=level,
            value=level * worth.clip(0),
            elasticity=usual_slope(credit).clip(FLATTEST, STEEPEST),
            bend=credit.mean[:rows, 1].clip(max=-1e-6),
            reach_elasticity=usual_slope(reach).clip(FLATTEST, 1),
            doubt=credit.deviation[:rows, 0],
            level_doubt=draws.std(axis=1, ddof=1) / np.maximum(np.abs(draws.mean(axis=1)), 1e-9),
            assumed=steady | (reach.deviation[:, 0] > LEARNED_SHARE * REACH_DOUBT[0]),
        )
