"""The linear programme on one table of returns, with no workspace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from touchline import sql
from touchline.budget import solve
from touchline.budget.limits import Limits
from touchline.errors import InputError
from touchline.labels import fold
from touchline.pipelines import given
from touchline.pipelines.options import lone_layout, present
from touchline.settings import Budget
from touchline.tables.sources import RETURNS


def allocate_budget(
    table: Any,
    total: float,
    *,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Share out a total so that the sum of roi x budget is greatest, in whole cents.

    Args:
        table: A file, a pandas frame or an Arrow table, with channel, roi, max_spend, and
            optionally min_spend.
        total: The most to spend.
        columns, decimal, encoding: As in `attribute`.

    Returns:
        channel, budget and expected_value, in the table's order.

    Raises:
        InputError: The table cannot be used, or no plan fits its limits.
    """
    Budget.parse({"total": total}, "the options")
    # A row that was left out would silently get nothing.
    layout = lone_layout(
        present(columns=columns, decimal=decimal, encoding=encoding, max_bad_share=0)
    )
    with sql.connect() as db:
        rows = given.read_all(db, table, RETURNS, layout, (), located=True).rows
        frame = sql.frame(db, f"FROM {rows} ORDER BY file, line").fillna({"min_spend": 0})
    if frame.empty:
        raise InputError("The table has no channel.")
    names = frame["channel"].map(fold)
    for channel in frame["channel"][names.duplicated()]:
        raise InputError(f"{channel} has more than one row. Keep one.")
    for row in frame.query("min_spend > max_spend").to_dict("records"):
        floor, cap = row["min_spend"], row["max_spend"]
        raise InputError(
            f"{row['channel']}: its min_spend, {floor:,.2f}, is over its max_spend, {cap:,.2f}."
        )

    ordered = frame.loc[names.sort_values().index]  # so that ties do not go by position
    high = _down(ordered["max_spend"].to_numpy())
    low = np.minimum(-_down(-ordered["min_spend"].to_numpy()), high)
    why = ["min_spend"] * len(low)
    Limits(list(ordered["channel"]), low, high, why, why).refuse_if_over(most := int(_down(total)))
    budget = solve.linear(ordered["roi"].to_numpy(), low, high, most) / 100
    frame["budget"] = pd.Series(budget, ordered.index)
    return frame[["channel", "budget"]].assign(expected_value=frame["roi"] * frame["budget"] + 0)


def _down(amounts: Any) -> Any:
    """To whole cents."""
    return np.floor(np.round(np.multiply(amounts, 100), 4)).astype(np.int64)
