"""Coding people as small integers, in the order of their ids."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from touchline import sql
from touchline.arrays import Ints
from touchline.attribution.resampling import GROUPS

GROUP = f"(md5_number(person::VARCHAR) % {GROUPS})::SMALLINT"


@dataclass(frozen=True)
class People:
    db: sql.Connection
    codes: str  # a relation of person and user
    count: int
    offset: int | None = None  # if set, every person's code is their id less this

    @classmethod
    def among(cls, db: sql.Connection, *relations: str) -> Self:
        persons = " UNION ALL ".join(f"SELECT person FROM {rows}" for rows in relations)
        if len(relations) > 1 and sql.columns(db, f"({persons})")["person"] == "BIGINT":
            spans = [
                sql.row(db, f"SELECT min(person), max(person), count(*) FROM {rows}")
                for rows in relations
            ]
            lows, highs, sizes = zip(
                *[span for span in spans if span[2]] or [(0, 0, 0)], strict=True
            )
            low, count = min(lows), max(highs) - min(lows) + 1
            if count <= 2 * sum(sizes):  # ids that are already dense need no look-up
                codes = f"(SELECT range + {low} AS person, range AS user FROM range({count}))"
                return cls(db, codes, count, low)
        codes = sql.table(
            db,
            f"""SELECT person, (row_number() OVER (ORDER BY person) - 1)::INTEGER AS user
            FROM (SELECT DISTINCT person FROM ({persons}))""",
        )
        return cls(db, codes, sql.row(db, f"SELECT count(*) FROM {codes}")[0])

    def coded(self, rows: str) -> str:
        """The rows of these people, with `user`."""
        if self.offset is None:
            return f"{rows} JOIN {self.codes} USING (person)"
        return f"(SELECT *, (person - {self.offset})::INTEGER AS user FROM {rows})"

    @cached_property
    def group(self) -> Ints:
        """Each user's resampling group."""
        rows = sql.arrow(self.db, f"SELECT user, {GROUP} AS g FROM {self.codes}")
        group = np.empty(self.count, np.int16)
        group[rows["user"].to_numpy()] = rows["g"].to_numpy()
        return group
