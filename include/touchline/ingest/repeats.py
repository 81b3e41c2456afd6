"""Which rows stand when data is delivered more than once."""

from touchline import sql
from touchline.tables.ads import AD_LOGS
from touchline.tables.source import Source
from touchline.tables.sources import CAMPAIGNS, LIFT_TESTS, SPEND, USER_TAGS


def standing(source: Source, rows: str) -> str:
    """A query of the `rows` that count.

    They have the source's fields, `feed`, `file`, `line`, and `recency`, which is the same for all
    rows of one file and greater for a newer one.
    """
    if source.name == LIFT_TESTS.name:  # a platform may revise a test's result
        test = 'lower(channel), start, "end", lower(conversion_type)'
        return f"FROM {rows} QUALIFY recency = max(recency) OVER (PARTITION BY {test})"
    if source.name == CAMPAIGNS.name:
        return f"FROM {rows} QUALIFY recency = max(recency) OVER (PARTITION BY lower(campaign))"
    if source.newest_by:
        newest = f"PARTITION BY {', '.join(source.newest_by)} ORDER BY recency DESC, line DESC"
        return f"FROM {rows} QUALIFY row_number() OVER ({newest}) = 1"
    if source.name == AD_LOGS.name:  # with no time, equal rows need not be the same impression
        timed = _without_repeats(source, f"(FROM {rows} WHERE timestamp IS NOT NULL)")
        kept = ", ".join(map(sql.name, [*source.names, "feed", "file", "line"]))
        return f"FROM ({timed}) UNION ALL SELECT {kept} FROM {rows} WHERE timestamp IS NULL"
    if source.name == USER_TAGS.name:
        return _newest_tags(source, rows)
    return _newest_figures(rows) if source.name == SPEND.name else _without_repeats(source, rows)


def _newest_figures(rows: str) -> str:
    return f"""
        SELECT date, channel, fsum(cost) AS cost, campaign, currency, feed, file, min(line) AS line
        FROM (
            FROM {rows}
            QUALIFY recency = max(recency) OVER (PARTITION BY feed, date, lower(channel), campaign)
        )
        GROUP BY ALL"""


def _newest_tags(source: Source, rows: str) -> str:
    """Tag by tag, since one file may give a user's age and another their city."""
    kept = [*source.names[len(USER_TAGS.names) :], "feed", "file", "line"]
    newest = ", ".join(f"arg_max({c}, recency << 40 | line) AS {c}" for c in map(sql.name, kept))
    return f"SELECT user_id, date, {newest} FROM {rows} GROUP BY ALL"


def _without_repeats(source: Source, rows: str) -> str:
    fields = ", ".join(map(sql.name, source.names))
    id_ = source.id or "NULL"
    newest = f"recency DESC, {f'{source.time} DESC,' if source.time else ''} line DESC"
    hashed = f"CASE WHEN {id_} IS NULL THEN hash({fields}) ELSE hash({id_}) END"
    # Window functions are slow, so they see only the rows whose hash comes up twice.
    return f"""
        WITH suspect AS MATERIALIZED (
            SELECT {hashed} AS h FROM {rows} GROUP BY h HAVING count(*) > 1
        ),
        repeated AS MATERIALIZED (FROM {rows} SEMI JOIN suspect ON {hashed} = h)
        SELECT {fields}, feed, file, line FROM (
            FROM {rows} ANTI JOIN suspect ON {hashed} = h
            UNION ALL
            FROM repeated WHERE {id_} IS NOT NULL
            QUALIFY row_number() OVER (PARTITION BY {source.identity} ORDER BY {newest}) = 1
            UNION ALL
            SELECT * EXCLUDE (nth) FROM (
                SELECT *, row_number() OVER (PARTITION BY {fields}, recency ORDER BY line) AS nth
                FROM repeated WHERE {id_} IS NULL
            )
            QUALIFY row_number() OVER (PARTITION BY {fields}, nth ORDER BY recency DESC) = 1
        )"""
