"""Identity stitching: whose an anonymous id's events are."""

from touchline import sql

# What trackers log for a missing id. A link through one would join strangers.
NOBODY = "('null', 'none', 'undefined', '(not set)')"


def owners(db: sql.Connection, identities: str) -> str:
    """A table of (anonymous_id, person, after, until): the id is the person's in (after, until].

    An id that several users logged in from belongs to the next login, else to the last. With no
    times, or with two logins at one instant, it stays apart.
    """
    return sql.table(
        db,
        f"""
        WITH links AS (
            SELECT anonymous_id::VARCHAR AS anonymous_id, user_id::VARCHAR AS person, timestamp
            FROM {identities}
            WHERE lower(person) NOT IN {NOBODY} AND lower(anonymous_id::VARCHAR) NOT IN {NOBODY}
        ),
        anonymous AS (
            SELECT *, min(person) OVER id <> max(person) OVER id AS shared
            FROM links WHERE anonymous_id NOT IN (SELECT person FROM links)
            WINDOW id AS (PARTITION BY anonymous_id)
        ),
        logins AS (
            SELECT anonymous_id, if(shared, epoch_us(timestamp), 0) AS login,
                CASE WHEN min(person) = max(person) THEN min(person) END AS person
            FROM anonymous GROUP BY 1, 2 HAVING login IS NOT NULL
        )
        SELECT anonymous_id, person,
            coalesce(lag(login) OVER in_turn, 0) AS after,
            if(lead(login) OVER in_turn IS NULL, {2**62}, login) AS until
        FROM logins WINDOW in_turn AS (PARTITION BY anonymous_id ORDER BY login)
        """,
    )


def with_person(events: str, owners: str | None, id_type: str) -> str:
    """A query of `events` with `person`, and with `time` in microseconds."""
    timed = f"SELECT *, epoch_us(timestamp) AS time FROM {events}"
    if not owners:
        return f"SELECT *, user_id::{id_type} AS person FROM ({timed})"
    return f"""
        SELECT e.*, coalesce(o.person, e.user_id::VARCHAR) AS person
        FROM ({timed}) e LEFT JOIN {owners} o
            ON e.user_id::VARCHAR = o.anonymous_id AND e.time > o.after AND e.time <= o.until"""
