"""The people who are kept out of the lake. It knows them only by digests of their ids."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from touchline import sql
from touchline.lake import Lake
from touchline.tables.records import FORGOTTEN

ID_COLUMNS = ("user_id", "anonymous_id")
REDACTED = "(forgotten)"
# An id may hold any of these but the one that delimits its row.
DELIMITERS = (r",", r";", r"\t", r"|", r",;\t| :={}@")


def digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()


@dataclass(frozen=True)
class Forgotten:
    digests: frozenset[str]

    @classmethod
    def read(cls, lake: Lake) -> Self:
        return cls(frozenset(row["digest"] for row in lake.read(FORGOTTEN)))

    def others(self, db: sql.Connection, names: Iterable[str]) -> str:
        """A condition for the rows of everyone else, in a relation with these columns."""
        if not self.digests or not (columns := [name for name in names if name in ID_COLUMNS]):
            return "true"
        listed = sql.register(db, pa.table({"digest": list(self.digests)}))
        return " AND ".join(
            f"({name} IS NULL OR sha256({name}::VARCHAR) NOT IN (FROM {listed}))"
            for name in columns
        )

    def are_in(self, text: str | None) -> bool:
        """Whether any word of a row or a message is one of their ids."""
        if not self.digests or not text:
            return False
        words = (word for marks in DELIMITERS for word in re.split(f"[{marks}\"'\n]", text))
        return any(digest(word.strip().strip("\\")) in self.digests for word in words)

    def redacted(self, bad_rows: pa.Table) -> pa.Table:
        """Rows that cannot be used still count, but say nothing of these people."""
        if not self.digests:
            return bad_rows
        hidden = {"reason": REDACTED, "content": REDACTED}
        rows = (
            row | hidden if self.are_in(row["content"]) else row for row in bad_rows.to_pylist()
        )
        return pa.Table.from_pylist(list(rows), bad_rows.schema)
