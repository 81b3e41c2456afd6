"""Reading a published plan, and putting it in words."""

from datetime import date
from typing import Any

import pyarrow as pa

from touchline import sql
from touchline.errors import InputError
from touchline.pipelines.query import query
from touchline.workspace import Workspace

SHOWN = """channel, campaign, current, budget, expected_value, expected_conversions,
    expected_gain, gain_low, gain_high, marginal_roi, bound, curve, reversed_by, expected_clicks"""


def latest(workspace: Workspace, day: date | None = None, method: str = "curves") -> pa.Table:
    rows = _latest("budget_plan", day, method)
    plan = query(
        workspace, f"SELECT {SHOWN} FROM {rows} ORDER BY campaign NULLS FIRST, budget DESC"
    )
    if not len(plan):
        mend = workspace.command("run", "weekly", "--date", day or "YYYY-MM-DD")
        raise InputError(f"There is no such plan. Run `{mend}`.")
    return plan


def explanation(workspace: Workspace, day: date | None = None, method: str = "curves") -> list[str]:
    summaries = query(workspace, f"FROM {_latest('budget_summary', day, method)} ORDER BY campaign")
    rows = summaries.to_pylist()
    return [line for row in rows for line in sentences(row)] + (rows[0]["notes"] if rows else [])


def sentences(row: dict[str, Any]) -> list[str]:
    """Of a row of `budget_summary`."""
    whose = f"{row['campaign']}: s" if row["campaign"] else "S"
    gain, low, high = (
        _amount(row[name], "+") for name in ("expected_gain", "gain_low", "gain_high")
    )
    lines = [
        f"{whose}pend {row['budget']:,.2f} in the week after {row['date']}, against "
        f"{row['current']:,.2f} lately. The {row['model']} model expects {gain} in "
        f"{row['gain_in']} ({low} to {high}).",
        row["why_unspent"],
    ]
    if row["test_channel"]:
        lines.append(
            f"Test {row['test_channel']} next: hold out {row['test_users']:,.0f} of its users "
            f"({row['test_share']:.0%}) for {row['test_weeks']:,.0f} weeks. Knowing its effect is "
            f"worth about {_amount(row['test_worth'])} a week."
        )
    return list(filter(None, lines))


def _amount(number: float, sign: str = "") -> str:
    return f"{number:{sign},.{int(abs(number) < 100)}f}"


def _latest(table: str, day: date | None, method: str) -> str:
    chosen = f"'{day}'" if day else "(SELECT max(date) FROM budget_summary)"
    return f"""(FROM {table} WHERE date = {chosen} AND method = {sql.text(method)}
        QUALIFY replay = bool_or(replay) OVER ())"""
