"""Times as logs and people write them. One that names no zone is in the given zone."""

from itertools import product

import duckdb

from touchline import clock, sql
from touchline.errors import InputError

ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?|[A-Z]\w+/[\w/-]+)"
DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"

CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
UNMISTAKABLE = [
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y", "%a %d %b %Y"),
    *("%Y年%m月%d日", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
]


def from_local(timestamp: str, zone: str) -> str:
    if zone == "UTC":  # far quicker than asking the time zone database
        return sql.instant(f"epoch_us({timestamp})")
    return f"timezone({sql.text(zone)}, ({timestamp})::TIMESTAMP)"


def from_number(number: str, zone: str) -> str:
    """Each way of counting time has its own range of plausible values."""
    excel = f"make_timestamp((round(({number} - 25569) * 86400) * 1e6)::BIGINT)"
    compact = f"try_strptime({number}::BIGINT::VARCHAR, ['%Y%m%d', '%Y%m%d%H%M%S'])"
    epochs = " ".join(
        f"WHEN {number} BETWEEN 6e{8 + digits} AND 5e{9 + digits} "
        f"THEN {sql.instant(f'({number} * 1e{6 - digits})')}"
        for digits in (0, 3, 6, 9)
    )
    return f"""CASE {epochs}
        WHEN {number} BETWEEN 3e4 AND 8e4 THEN {from_local(excel, zone)}
        WHEN {number} BETWEEN 1e7 AND 1e14 THEN {from_local(compact, zone)} END"""


def from_text(
    db: sql.Connection, rows: str, text: str, field: str, zone: str, date_format: str | None
) -> str:
    """SQL that reads `text` as an instant, in the order of day and month that its column shows."""
    plain_iso = f"({text} LIKE '____-__-_____:__:__' OR regexp_full_match({text}, '{ISO}'))"
    zoned_iso = f"regexp_full_match({text}, '{ISO}{ZONE}')"
    joined = f"replace(replace({text}, ' +', '+'), ' -', '-')"
    iso = f"""CASE
        WHEN {plain_iso} THEN {from_local(f"try_cast({text} AS TIMESTAMP)", zone)}
        WHEN {zoned_iso} THEN try_cast({joined} AS TIMESTAMPTZ) END"""
    if date_format:
        _check_format(db, date_format)
        stated = _strptime(text, [date_format + time for time in _clocks(date_format)], zone)
        return f"coalesce({stated}, {iso})"
    others = f"(FROM {rows} WHERE NOT {plain_iso} AND NOT {zoned_iso})"
    if not sql.row(db, f"SELECT EXISTS {others}")[0]:
        return iso
    dates = [*_numeric_dates(db, others, text, field), *UNMISTAKABLE]
    spaced = rf"regexp_replace({text}, '[,\s\p{{Zs}}]+', ' ', 'g')"
    return f"""coalesce({iso},
        {from_number(f"try_cast(replace({text}, ',', '.') AS DOUBLE)", zone)},
        {_strptime(spaced, [day + time for day, time in product(dates, CLOCKS)], zone)},
        {_strptime(spaced, [f"{day} %H:%M:%S %z" for day in dates], zone)})"""


def plausible(instant: str) -> str:
    """Zero, a year of two digits and 9999-12-31 are placeholders, not times."""
    first, last = (sql.instant(days * clock.MICROS_PER_DAY) for days in (7305, 47482))
    return f"{instant} BETWEEN {first} AND {last}"  # 1990 to 2099


def _clocks(date_format: str) -> list[str]:
    return [""] if any(code in date_format for code in ("%H", "%I", "%-H", "%-I")) else CLOCKS


def _check_format(db: sql.Connection, date_format: str) -> None:
    try:
        db.execute(f"SELECT try_strptime('', {sql.text(date_format)})")
    except duckdb.Error as error:
        raise InputError(f"cannot use date_format {date_format!r}: {error}") from None


def _strptime(text: str, formats: list[str], zone: str) -> str:
    parsed = f"try_strptime({text}, {sql.texts(formats)})"
    return parsed if "%z" in formats[0].lower() else from_local(parsed, zone)


def _numeric_dates(db: sql.Connection, rows: str, text: str, field: str) -> list[str]:
    """The formats of dates such as 2/10/2025, if the column settles which number is the day."""
    day_first, month_first, doubtful = sql.row(
        db,
        f"""SELECT
            arg_min((_line, text), _line) FILTER (a BETWEEN 13 AND 31 AND b <= 12),
            arg_min((_line, text), _line) FILTER (b BETWEEN 13 AND 31 AND a <= 12),
            arg_min((_line, text), _line) FILTER (a <> b AND a <= 12 AND b <= 12)
        FROM (
            SELECT _line, {text} AS text,
                try_cast(regexp_extract(text, '{DAY_AND_MONTH}', 1) AS INT) AS a,
                try_cast(regexp_extract(text, '{DAY_AND_MONTH}', 3) AS INT) AS b
            FROM {rows}
        )""",
    )
    advice = 'Set date_format (--date-format) to "%d/%m/%Y" or "%m/%d/%Y", or the like.'
    if day_first and month_first:
        raise InputError(
            f"{field} has the day first on line {day_first[0]} ({day_first[1]!r}) and the month "
            f"first on line {month_first[0]} ({month_first[1]!r}). {advice}"
        )
    if doubtful and not day_first and not month_first:
        raise InputError(
            f"line {doubtful[0]}: nothing in the file says which is the day and which the month "
            f"in {field} {doubtful[1]!r}. {advice}"
        )
    order = ("%m", "%d") if month_first else ("%d", "%m")
    return [mark.join((*order, year)) for mark in "/.-" for year in ("%y", "%Y")]
