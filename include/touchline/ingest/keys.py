"""One spelling for the ids and campaigns by which rows of different files are matched."""

import re

from touchline import sql
from touchline.tables.schema import Column, Kind

# pandas saves whole numbers so once their column has a blank. A longer one may have lost digits.
AS_FLOAT = r"-?(0|[1-9]\d{0,14}|[1-8]\d{15})\.0"
AS_INEXACT_FLOAT = r"-?9\d{15}\.0"


def is_key(field: Column) -> bool:
    return field.kind == Kind.ID or field.name == "campaign"


def is_float(cell: str, pattern: str = AS_FLOAT) -> str:
    """SQL for whether the cell is a whole number with .0 after it."""
    return sql.matches(cell, pattern, f"suffix({cell}, '.0')")


def whole(cell: str) -> str:
    """SQL that makes 11 of 11.0."""
    return f"if({is_float(cell)}, {cell}[:-3], {cell})"


def spellings(key: str) -> list[str]:
    """How files may have it, the lake's spelling first."""
    own = key[:-2] if re.fullmatch(AS_FLOAT, key) else key
    return [own, f"{own}.0"] if re.fullmatch(AS_FLOAT, f"{own}.0") else [own]
