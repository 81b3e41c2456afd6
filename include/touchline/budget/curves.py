"""Diminishing returns: what a channel earns in a week is level x (spend / reference)^elasticity."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from touchline.arrays import Flags, Floats
from touchline.budget import elasticity, gaps
from touchline.budget.record import Record
from touchline.calendar import Calendar

# Assumed elasticities and their deviations: of touches in spend, and of credit in touches.
REACH, RESPONSE = (0.7, 0.2), (0.9, 0.12)
FLATTEST, STEEPEST = 0.1, 0.95
LEAST_VARIATION = 0.08  # in log spend; less is the noise of a steady budget
LEARNED_SHARE = 0.75  # of the assumed deviation, under which a curve counts as fitted
PRIOR_CONVERSIONS = 10  # by which a channel's value for a conversion leans to everyone's


@dataclass(frozen=True)
class Curves:
    reference: Floats
    conversions: Floats  # at that spend
    value: Floats
    elasticity: Floats
    reach_elasticity: Floats
    doubt: Floats  # the deviation of the elasticity
    level_doubt: Floats  # and of the level, as a share of it
    assumed: Flags

    def take(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def growth(self, spend: Floats, elasticity: Floats | None = None) -> Floats:
        return (spend / self.reference) ** (self.elasticity if elasticity is None else elasticity)

    def marginal_roi(self, spend: Floats) -> Floats:
        return (
            self.elasticity * self.value * self.growth(spend) / np.where(spend > 0, spend, np.nan)
        )

    @classmethod
    def of(cls, record: Record, calendar: Calendar) -> Self:
        """A row with no spend has a curve that means nothing."""
        earned, rows = record.earnings, len(record.keys)
        spend, lumps = record.spend.clip(0), gaps.billed_in_lumps(record.spend, record.touches)
        # An unpaid channel still shows each day's demand.
        spend = np.where(lumps[:, None], spend.mean(axis=1, keepdims=True), spend)
        spend = np.where(record.paid[:, None], spend, 1)
        spent = record.usable & (spend > 0)
        logs = np.ma.log(np.ma.masked_array(spend, ~spent))
        steady = logs.std(axis=1).filled(0) < LEAST_VARIATION
        shown = np.where(steady[:, None] & spent, 1, spend)

        demand, ones = elasticity.demand_precision(record.days, calendar), np.ones(rows)
        reach = elasticity.fit(
            record.touches, spent * 1.0, shown, REACH[0] * ones, REACH[1] * ones, demand
        )
        prior_doubt = np.hypot(RESPONSE[1] * reach.mean, RESPONSE[0] * reach.deviation)
        credit = elasticity.fit(
            np.vstack([earned.amounts[0], np.nan_to_num(earned.unearned)]),
            np.vstack([earned.matured * spent, ~np.isnan(earned.unearned)]),
            np.vstack([shown, np.ones(len(record.days))]),
            np.append(RESPONSE[0] * reach.mean, 0),
            np.append(prior_doubt, 1),
            demand,
        )

        def usual_week(values: Floats) -> Floats:
            """Lately; or for a channel that is paused, when it last ran."""
            ever = 7 * (values * spent).sum(axis=1) / np.maximum(spent.sum(axis=1), 1)
            return np.where(record.weekly(spend) > 0, record.weekly(values), ever)

        conversions, value = (earned.amounts * spent).sum(axis=2)
        usual_worth = value.sum() / max(conversions.sum(), 1e-9)
        worth = (value + PRIOR_CONVERSIONS * usual_worth) / (conversions + PRIOR_CONVERSIONS)
        level, draws = (
            usual_week(credit.expected[:rows]) * (conversions > 0),
            earned.draws.sum(axis=2),
        )
        draws = draws[int(draws[1].any())]
        return cls(
            reference=np.maximum(usual_week(spend), 1e-9),
            conversions=level,
            value=level * worth.clip(0),
            elasticity=credit.mean[:rows].clip(FLATTEST, STEEPEST),
            reach_elasticity=reach.mean.clip(FLATTEST, 1),
            doubt=credit.deviation[:rows],
            level_doubt=draws.std(axis=1, ddof=1) / np.maximum(np.abs(draws.mean(axis=1)), 1e-9),
            assumed=steady | (reach.deviation > LEARNED_SHARE * REACH[1]),
        )
