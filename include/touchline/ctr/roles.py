"""What each column of a click log is, judged from its values."""

from collections.abc import Collection, Mapping
from functools import partial

from touchline import sql
from touchline.errors import InputError, unknown
from touchline.saved import Saved
from touchline.settings import Role
from touchline.tables.schema import further_name

MOST_COLUMNS = 200
MOSTLY = 0.95
FEW_VALUES = 30
# What a spreadsheet or a float leaves of a long whole number.
ROUNDED = r"\d(\.\d+)?[eE]\+1\d|\d\.\d+[eE]1[6-9]|\d{17,}\.0"


class Column(Saved):
    name: str
    role: Role
    why: str
    numeric: bool = False  # so its size is a feature too
    tokens: bool = False  # a token file gives its text
    given: bool = False  # the user chose the role
    long_ids: bool = False  # whole numbers with all their digits, which a rounded copy would miss


def infer(
    db: sql.Connection,
    sample: str,
    names: list[str],
    chosen: Mapping[str, Role],
    with_tokens: Collection[str],
) -> list[Column]:
    chosen = {further_name(name): role for name, role in chosen.items()}
    if strange := chosen.keys() - {*names}:
        raise unknown("column to give a role", min(strange), names)
    columns = [_judged(db, sample, name, chosen.get(name), name in with_tokens) for name in names]
    used = sum(column.role != "ignore" for column in columns)
    if not used:
        raise InputError("The log has no column to learn from: none both varies and repeats.")
    if used > MOST_COLUMNS:
        raise InputError(f"The log has {used} columns to learn from; the limit is {MOST_COLUMNS}.")
    return columns


def _judged(db: sql.Connection, sample: str, name: str, role: Role | None, tokens: bool) -> Column:
    rows, values, filled, numbers, fractions, phrases, is_measure, is_long = sql.row(
        db,
        rf"""SELECT sum(n), count(*), count_if(cell <> ''), count(number),
            count_if(number <> floor(number)), count_if(regexp_matches(cell, '\S[ |]+\S')),
            max(abs(number)) < 1e13 AND abs(corr(least(abs(number), 1e13), line)) < 0.9,
            bool_or(regexp_full_match(cell, '\d{{12,}}')) AND NOT bool_or(contains(cell, '.'))
        FROM (
            SELECT cell, count(*) AS n, {number("cell")} AS number,
                min(line) AS line
            FROM (SELECT coalesce({sql.name(name)}, '') AS cell, line FROM {sample}) GROUP BY 1
        )""",
    )
    # A word or two, such as "unknown", may stand among numbers.
    numeric = numbers > 1 and numbers >= min(MOSTLY * filled, max(filled - 2, 3))
    column = partial(Column, name=name, tokens=tokens, long_ids=bool(is_long))
    if role:
        if role == "number" and not numbers:
            raise InputError(f"{name} cannot have the role number: it holds none.")
        numeric = role == "number" or (numeric and role == "id")
        return column(role=role, why="given", numeric=numeric, given=True)
    guess: tuple[Role, str] = "id", f"{values:,} values"
    if values == 1:
        guess = "ignore", "the same in every row"
    elif numeric and fractions and values > FEW_VALUES:
        guess = "number", "has fractions"
    elif phrases > filled / 2 and values > FEW_VALUES and not _are_times(db, sample, name):
        guess = "text", "has several words"
    elif values == rows and not tokens:
        guess = ("number" if numeric and is_measure else "ignore"), "different in every row"
    return column(role=guess[0], why=guess[1], numeric=numeric)


def _are_times(db: sql.Connection, sample: str, name: str) -> bool:
    parsed = f"try_cast({sql.name(name)} AS TIMESTAMP)"
    return bool(sql.row(db, f"SELECT count({parsed}) > count(*) / 2 FROM {sample}")[0])


def refuse_rounded_ids(db: sql.Connection, rows: str, columns: list[Column]) -> None:
    """Else each would pass for an id that the model has never seen."""
    names = sql.columns(db, rows)
    for name in (c.name for c in columns if c.role == "id" and c.long_ids and c.name in names):
        cell = sql.name(name)
        rounded = sql.matches(cell, ROUNDED, f"contains({cell}, '.') OR contains({cell}, '+')")
        if found := db.execute(f"SELECT {cell} FROM {rows} WHERE {rounded} LIMIT 1").fetchone():
            raise InputError(
                f"{name} has ids that lost their last digits, such as {found[0]}, and the model "
                "knows them in full. Read and save that column as text."
            )


def number(cell: str) -> str:
    """SQL for the cell's value, if it is a finite number."""
    value = f"try_cast(if(suffix({cell}, '%'), ({cell})[:-2], {cell}) AS DOUBLE)"
    return f"(nullif(0 * {value}, 'nan') + {value})"


def described(columns: list[Column]) -> str:
    width = max(len(column.name) for column in columns)
    return "\n".join(
        f"  {c.name:{width}}  {c.role:6}  {c.why}{', with tokens' * c.tokens}" for c in columns
    )
