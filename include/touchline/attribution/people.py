"""Coding people as small integers, in the order of their ids."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from touchline import sql
from touchline.arrays import Ints
from touchline.attribution.resampling import GROUPS

# A hash of their id gives each person a lot. Shards and samples are ranges of lots.
LOT, LOTS = "(hash(person) >> 48)::INTEGER", range(2**16)
GROUP = f"(md5_number(person::VARCHAR) % {GROUPS})::SMALLINT"


@dataclass(frozen=True)
class Sample:
    """Converters are few and say most, so a sample may take a larger share of them."""

    buyers: range = LOTS
    others: range = LOTS  # among the lots of `buyers`
    type: str | None = None  # if set, only its converters, and those refunded, are buyers

    @property
    def scale(self) -> float:
        """How many buyers each one stands for."""
        return len(LOTS) / len(self.buyers)

    def remarks(self) -> list[str]:
        if self.others == LOTS:
            return []
        return [
            f"The window has more than fit_touches, so models learn from {1 / self.scale:.0%} of "
            f"the converters and a weighted {len(self.others) / len(LOTS):.1%} of the others."
        ]


EVERYONE = Sample()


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
        return cls(db, codes, sql.count(db, codes))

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
