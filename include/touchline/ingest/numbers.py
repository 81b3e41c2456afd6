"""Amounts as people write them: 1234.5, 1,234.50, 1.234,50, $ 1 234, (12.00)."""

from touchline import sql
from touchline.errors import InputError

SIGNS = r"[A-Z]{0,2}\p{Sc}|\b[A-Z]{3}\b|元"
SPACING = r"[\s\p{Zs}\x27\x{2019}]"
# Could be a thousand and more, or one and a bit.
EITHER = r"-?[1-9]\d{0,2}[.,]\d{3}"


def parse_amount(
    db: sql.Connection,
    rows: str,
    cell: str,
    field: str,
    decimal: str | None,
    delimiter: str | None,
) -> str:
    """SQL that reads a text cell as a number, by the decimal mark that its column shows."""
    dot, comma = _matches("bare", "."), _matches("bare", ",")
    dots, commas, doubtful = sql.row(
        db,
        f"""SELECT
            count(*) FILTER ({dot} AND NOT {comma}),
            count(*) FILTER ({comma} AND NOT {dot}),
            arg_min((line, text), line) FILTER (
                regexp_full_match(bare, '{EITHER}') AND ({delimiter == ";"} OR bare LIKE '%,%'))
        FROM (
            SELECT min(_line) AS line, text, {_bare("text")} AS bare
            FROM (SELECT _line, {cell} AS text FROM {rows}) GROUP BY text
        )""",
    )
    if not decimal and doubtful and not dots and not commas:
        raise InputError(
            f"line {doubtful[0]}: nothing in the file says whether {field} {doubtful[1]!r} has a "
            'decimal mark or a thousands separator. Set decimal = "." or "," (--decimal).'
        )
    bare = _bare(cell)
    mark = decimal or ("," if commas > dots else ".")
    digits = f"replace(replace({bare}, '{_grouping(mark)}', ''), '{mark}', '.')"
    return f"""CASE WHEN {cell} = '0' THEN 0
        WHEN {_matches(bare, mark)} THEN try_cast({digits} AS DOUBLE) END"""


def is_amount(cell: str) -> str:
    return (
        f"({_matches(_bare(cell), '.')} OR {_matches(_bare(cell), ',')}) AND {cell} ~ '.*[0-9].*'"
    )


def currency_in(cell: str) -> str:
    """SQL for the code or the sign that is written with an amount, if any."""
    return f"nullif(regexp_extract({cell}, '{SIGNS}'), '')"


def _bare(cell: str) -> str:
    """Without currency or spacing, and with a leading minus for (1) and 1-."""
    return rf"""regexp_replace(
        regexp_replace(replace({cell}, chr(8722), '-'), '{SIGNS}|{SPACING}', '', 'g'),
        '^\((.*)\)$|^([^-]*)-$', '-\1\2')"""


def _grouping(mark: str) -> str:
    return "," if mark == "." else "."


def _matches(bare: str, mark: str) -> str:
    group = f"[{_grouping(mark)}]"
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return rf"regexp_full_match({bare}, '[-+]?{whole}([{mark}]\d*)?([eE][-+]?\d+)?')"
