"""A week's plans, as the tables that users see."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from touchline.budget.explain import Explained
from touchline.budget.next_test import next_test
from touchline.budget.planner import Decision, Planner
from touchline.budget.pot import METHODS
from touchline.errors import InputError
from touchline.tables import weekly
from touchline.tables.schema import Table


def planned(
    planner: Planner,
    rivals: Mapping[str, Planner],
    reach: pd.DataFrame,
    tested: Collection[str],
    clicks: Mapping[str, float],
    seed: int,
) -> dict[Table, pd.DataFrame]:
    """`rivals` plan by other attribution models. `clicks` are each channel's in a current week."""
    plans, summaries, frontiers, curves = [], [], [], []
    spent = pd.Series(planner.record.current).groupby(planner.record.keys["channel"]).sum()
    for method in METHODS:
        others = {name: _attempt(rival) for name, rival in rivals.items() if method == "curves"}
        for n, decision in enumerate(planner.decide(method)):
            if not len(decision.budget):
                continue
            explained, pot = Explained(decision, seed), decision.pot
            rows = explained.rows({name: own[n] for name, own in others.items() if own})
            now = rows["channel"].map(dict(clicks)) * rows["current"] / rows["channel"].map(spent)
            growth = (rows["budget"] / rows["current"]) ** pot.curves.reach_elasticity
            plans.append(rows.assign(expected_clicks=(now * growth).replace(np.inf, np.nan)))
            summaries.append(explained.summary())
            if method == "curves":
                summaries[-1] |= next_test(decision, reach, tested)
                frontiers.append(explained.frontier())
                curves.append(explained.points())
    returns = pd.concat(
        [planner.cells.merged([]).returns().assign(campaign=None), planner.cells.returns()]
    )
    plan = pd.concat(plans)
    if not planner.has_values:
        plan[["expected_value", "current_value", "curve_value", "marginal_roi"]] = np.nan
    return {
        weekly.BUDGET_PLAN: plan,
        weekly.BUDGET_SUMMARY: pd.DataFrame(summaries),
        weekly.BUDGET_FRONTIER: pd.concat(frontiers),
        weekly.BUDGET_CURVES: pd.concat(curves),
        weekly.BUDGET_RETURNS: returns,
    }


def _attempt(rival: Planner) -> list[Decision]:
    """A target may be out of reach by another model."""
    try:
        return rival.decide("curves")
    except InputError:
        return []
