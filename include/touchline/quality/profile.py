"""Making a large batch small enough for Great Expectations, without hiding a fault."""

from collections.abc import Sequence

import pandas as pd

from touchline import sql

REPEATS_SHOWN = 100


def profile(db: sql.Connection, rows: str, key: Sequence[str], sample_rows: int) -> pd.DataFrame:
    """All of a small batch. Of a large one, an even sample and a profile of every row.

    The profile is made of real rows: for each date, those that hold each number's least and
    greatest value, a null of each column, and keys that repeat. So an expectation on nulls, ranges
    or keys fails on this frame just when it fails on the whole batch.
    """
    [count] = sql.row(db, f"SELECT count(*) FROM {rows}")
    if count <= sample_rows:
        return _frame(db, f"FROM {rows}")
    with_ids = sql.table(db, f"FROM {rows}")
    picks = []
    for column, stored in sql.columns(db, with_ids).items():
        picks.append(f"min(rowid) FILTER ({sql.name(column)} IS NULL)")
        if stored == "DOUBLE":
            picks += [f"arg_{end}(rowid, {sql.name(column)})" for end in ("min", "max")]
    chosen = [f"SELECT unnest([{', '.join(picks)}]) FROM {with_ids} GROUP BY date"]
    if key:
        chosen.append(
            f"""SELECT unnest(pair) FROM (
                SELECT [min(rowid), max(rowid)] AS pair FROM {with_ids}
                WHERE {" AND ".join(f"{column} IS NOT NULL" for column in key)}
                GROUP BY date, hash({", ".join(key)}) HAVING count(*) > 1
                QUALIFY row_number() OVER (PARTITION BY date) <= {REPEATS_SHOWN})"""
        )
    frame = _frame(
        db,
        f"""FROM {with_ids}
        WHERE rowid % {-(-count // sample_rows)} = 0 OR rowid IN ({" UNION ALL ".join(chosen)})""",
    )
    db.execute(f"DROP TABLE {with_ids}")
    return frame


def _frame(db: sql.Connection, query: str) -> pd.DataFrame:
    frame: pd.DataFrame = sql.arrow(db, query).to_pandas()
    return frame
