"""Making a large batch small enough for Great Expectations, without hiding a fault."""

from collections.abc import Collection, Sequence

import pandas as pd

from touchline import sql

REPEATS_SHOWN = 100


def profile(
    db: sql.Connection,
    rows: str,
    key: Sequence[str],
    sample_rows: int,
    optional: Collection[str] = (),
) -> pd.DataFrame:
    """All of a small batch. Of a large one, an even sample and a profile of every row.

    The profile is made of real rows: for each date, those that hold each number's least and
    greatest value, a null of each column that is not `optional`, and keys that repeat. So an
    expectation on nulls, ranges or keys fails on this frame just when it fails on the whole batch.
    """
    count = sql.count(db, rows)
    if count <= sample_rows:
        return sql.frame(db, f"FROM {rows}")
    # A hash names a row with no copy of the batch. Rows that share one are shown together.
    named = sql.view(db, f"SELECT *, hash(*COLUMNS(*)) AS _row FROM {rows}")
    # Each part reads only the columns and rows that it needs.
    types = sql.columns(db, rows)
    chosen = [
        f"SELECT min(_row) FROM {named} WHERE {sql.name(column)} IS NULL GROUP BY date"
        for column in types.keys() - {*optional}
    ]
    numbers = [sql.name(column) for column, stored in types.items() if stored == "DOUBLE"]
    if picks := [f"arg_{end}(_row, {column})" for column in numbers for end in ("min", "max")]:
        chosen.append(f"SELECT unnest([{', '.join(picks)}]) FROM {named} GROUP BY date")
    if key:
        chosen.append(
            f"""SELECT unnest(pair) FROM (
                SELECT [min(_row), max(_row)] AS pair FROM {named}
                WHERE {" AND ".join(f"{column} IS NOT NULL" for column in key)}
                GROUP BY date, hash({", ".join(key)}) HAVING count(*) > 1
                QUALIFY row_number() OVER (PARTITION BY date) <= {REPEATS_SHOWN})"""
        )
    sampled = f"_row % {-(-count // sample_rows)} = 0"
    return sql.frame(
        db,
        f"""SELECT * EXCLUDE (_row) FROM {named}
        WHERE {sampled} OR _row IN ({" UNION ALL ".join(chosen)})""",
    )
