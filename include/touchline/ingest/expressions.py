"""A user's DuckDB expression, from `select` or `where`, over a file's columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import duckdb

from touchline import sql
from touchline.errors import InputError
from touchline.ingest import numbers
from touchline.ingest.raw import Raw
from touchline.settings import Layout

# A string, which is passed over, or a name that is neither a function nor a struct's field.
TOKEN = re.compile(r"""'(?:[^']|'')*'|(?<![.\w])(?:"((?:[^"]|"")+)"|([^\W\d]\w*+)(?!\s*\())""")
BEFORE_A_TYPE = re.compile(r"(::|\bas\s)\s*$", re.IGNORECASE)
AGAINST_TEXT = re.compile(r"\s*(=|<>|!=|(not\s+)?in\s*\()\s*'", re.IGNORECASE)


@dataclass(frozen=True)
class Expression:
    text: str

    @property
    def words(self) -> list[str]:
        """The names in it that could be columns."""
        return [quoted or bare for quoted, bare in TOKEN.findall(self.text) if quoted or bare]

    def bind(
        self, db: sql.Connection, raw: Raw, layout: Layout, as_text: bool, blank: str = "NULL"
    ) -> tuple[str, str]:
        """SQL for its value, and for whether it fails on a row.

        A text file has no types. An expression `as_text` sees text, so that `007` stays whole; any
        other sees numbers in the columns that mostly hold them. If it makes no sense that way, it
        gets the other.
        """
        types = sql.columns(db, raw.rows)

        def text(column: str) -> str:
            return (
                f"coalesce(nullif({column}, ''), {blank})" if types[column] == "VARCHAR" else column
            )

        @cache
        def number(column: str) -> str:
            return (types[column] == "VARCHAR" and _number(db, raw, column, layout)) or text(column)

        alone = TOKEN.fullmatch(self.text.strip())
        complaint = ""
        for guarded in (True, False):  # TRY refuses subqueries
            for view in (text, number) if as_text or alone else (number, text):
                bound = self._over(raw, view, text)
                value = f"TRY(({bound}))" if guarded else f"({bound})"
                try:
                    sql.columns(db, f"(SELECT {value} FROM {raw.rows})")
                except duckdb.Error as error:
                    complaint = complaint or str(error).splitlines()[0]
                else:
                    return value, f"TRY({{'value': ({bound})}}) IS NULL" if guarded else "false"
        raise InputError(f"cannot use the expression {self.text!r}: {complaint} {raw.contents}")

    def _over(self, raw: Raw, view: Callable[[str], str], text: Callable[[str], str]) -> str:
        def swap(token: re.Match[str]) -> str:
            word = token[1] or token[2]
            if not word or BEFORE_A_TYPE.search(self.text[: token.start()]):
                return token[0]
            if not (column := raw.column(word)):
                return token[0]
            return f"({(text if AGAINST_TEXT.match(self.text, token.end()) else view)(column)})"

        return TOKEN.sub(swap, self.text)


def _number(db: sql.Connection, raw: Raw, column: str, layout: Layout) -> str | None:
    """SQL that reads a text column as numbers, and fails on a cell that is none."""
    cell = f"nullif(trim({column}), '')"
    given, integers, amounts = sql.row(
        db,
        f"""SELECT count({cell}), count(*) FILTER (regexp_full_match({cell}, '-?[0-9]{{1,18}}')),
            count(*) FILTER ({numbers.is_amount(cell)})
        FROM {raw.rows}""",
    )
    if 2 * amounts < given:
        return None
    if not given:
        return "NULL"  # which suits a number and a text alike
    if integers == amounts:
        return f"{cell}::BIGINT"
    amount = numbers.parse_amount(
        db, raw.rows, cell, raw.header[column], layout.decimal, raw.delimiter
    )
    return f"coalesce({amount}, ('not ' || {cell})::DOUBLE)"
