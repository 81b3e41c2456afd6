"""A check, and the checks that follow from a table's declaration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from touchline.tables.schema import Kind, Table

ASPECTS = ("schema", "nulls", "ranges", "keys")


@dataclass(frozen=True)
class Check:
    name: str  # several expectations may share one
    type: str
    arguments: dict[str, Any]
    why: str
    advice: str = ""
    blocks: bool = True


def within(column: str, low: float | None, high: float | None) -> tuple[str, dict[str, Any]]:
    bounds = {"column": column, "min_value": low, "max_value": high}
    return "expect_column_values_to_be_between", bounds


def empty(column: str) -> tuple[str, dict[str, Any]]:
    return "expect_column_values_to_be_null", {"column": column}


def declared_checks(table: Table, key: Sequence[str], advice: str) -> list[Check]:
    def check(aspect: str, type_: str, arguments: dict[str, Any], why: str) -> Check:
        return Check(f"{table.name}.{aspect}", type_, arguments, why, advice)

    checks = []
    for column in table.columns:
        name, low, high = column.name, column.low, column.high
        if column.required:
            filled = "expect_column_values_to_not_be_null", {"column": name}
            checks.append(check("nulls", *filled, f"{name} is empty"))
        if column.kind == Kind.NUMBER:
            why = f"{name} is not between {low:g} and {high:g}"
            checks.append(check("ranges", *within(name, low, high), why))
    if key:
        unique = {"column_list": list(key), "ignore_row_if": "any_value_is_missing"}
        why = f"rows share their {', '.join(key)}"
        checks.append(check("keys", "expect_compound_columns_to_be_unique", unique, why))
    return checks
