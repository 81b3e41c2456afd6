"""What is known of public click logs: KDD Cup 2012's files, which have no header, and Avazu's."""

import re
from pathlib import PurePath

from touchline import sql
from touchline.ingest.decoding import TextFile
from touchline.ingest.lines import broken_lines, numbered_lines
from touchline.ingest.raw import Raw, by_position, plain
from touchline.settings import Layout
from touchline.tables.ads import AD_LOGS, AD_PROFILES, AD_TOKENS, TOKEN_FILES
from touchline.tables.source import Source

TRAINING = [
    *("click", "impression", "display_url", "ad_id", "advertiser_id", "depth", "position"),
    *("query_id", "keyword_id", "title_id", "description_id", "user_id"),
]
COMPANIONS = dict.fromkeys(TOKEN_FILES, AD_TOKENS) | {"userid_profile": AD_PROFILES}
OTHER_TITLES = {
    "click": ["clicks", "clicked", "is_click", "is_clicked"],
    "impression": ["impressions"],
    "timestamp": ["datetime", "event_time", "date"],
}
# These name a time only if their values look like one.
UNSURE_TIMES = {"hour": r"\d{8}", "time": r"\d{4}-\d\d-\d\d.*|1\d{9}(\d{3})?"}


def stem(file: str | PurePath) -> str:
    return PurePath(file).name.lower().partition(".")[0]


def open_headless(db: sql.Connection, file: TextFile, name: str, source: Source) -> Raw | None:
    """None unless it is one of the contest's. It is streamed, for it may not fit in memory."""
    forms = {
        AD_LOGS.name: [TRAINING, TRAINING[2:]],
        AD_TOKENS.name: [AD_TOKENS.names[1:]] * (name in TOKEN_FILES),
        AD_PROFILES.name: [AD_PROFILES.names],
    }
    if source.name not in forms:
        return None
    first = "".join(file.head(1))
    titles = next((own for own in forms[source.name] if len(own) == first.count("\t") + 1), None)
    if not titles or not re.fullmatch(r"[\d|\t]+", first):
        return None
    # Every cell is a whole number, except that a token file's last is a list.
    listed, lines = source is AD_TOKENS, numbered_lines(db, file)
    cells = {t: f"try_cast(cells[{n}] AS UBIGINT)" for n, t in enumerate(titles, 1)}
    cells |= {"tokens": "cells[2]"} if listed else {}
    form = r"\d+\t[\d|]*" if listed else rf"\d+(\t\d+){{{len(titles) - 1}}}"
    cells |= {"field": sql.text(TOKEN_FILES[name])} if listed else {}
    header = by_position(list(cells))
    typed = sql.table(
        db,
        f"""SELECT {", ".join(f"{cells[title]} AS {column}" for column, title in header.items())},
            _line, regexp_full_match(text, '{form}') AS _fits
        FROM (SELECT *, string_split(text, chr(9)) AS cells FROM {lines})""",
    )
    fits = " AND ".join(["_fits", *(f"{column} IS NOT NULL" for column in header)])
    misfits = (
        f"SELECT _line, text FROM {lines} SEMI JOIN (FROM {typed} WHERE NOT ({fits})) USING (_line)"
    )
    reason = f"is not {len(titles)} fields of digits, as the first line is"
    broken = broken_lines(db, misfits, reason)
    db.execute(f"DROP TABLE {lines}")
    rows = sql.view(db, f"SELECT * EXCLUDE (_fits) FROM {typed} WHERE {fits if broken else 'true'}")
    return Raw(rows, header, broken, "\t", typed=True)


def with_usual_titles(db: sql.Connection, raw: Raw, layout: Layout) -> Layout:
    """Else `clicks` would be no label, and `impressions` a feature."""
    columns, used = dict(layout.columns), set(map(plain, layout.columns.values()))
    lacking = [n for n in OTHER_TITLES if not (n in columns or n in layout.select or raw.column(n))]
    for name in lacking:
        if titles := [t for t in OTHER_TITLES[name] if raw.column(t) and plain(t) not in used]:
            columns[name] = titles[0]
    for title, form in UNSURE_TIMES.items() if "timestamp" in {*lacking} - {*columns} else ():
        if plain(title) not in used and (column := raw.column(title)):
            fits = f"regexp_full_match({column}::VARCHAR, '{form}')"
            if sql.row(db, f"SELECT bool_and({fits}) FROM (FROM {raw.rows} LIMIT 1)")[0]:
                avazus = {"date_format": "%y%m%d%H"} if title == "hour" else {}
                return layout.model_copy(
                    update={"columns": columns | {"timestamp": title}} | avazus
                )
    return layout.model_copy(update={"columns": columns})
