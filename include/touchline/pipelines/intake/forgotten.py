"""The people who are kept out of the lake. It knows them only by digests of their ids."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from touchline import sql
from touchline.ingest import keys
from touchline.lake import Lake
from touchline.tables.records import FORGOTTEN

ID_COLUMNS = ("user_id", "anonymous_id")
REDACTED = "(forgotten)"
# An id may hold any of these but the one that delimits its row.
DELIMITERS = (r",", r";", r"\t", r"|", r",;\t| :={}@")
QUOTING = ("message", "failing_rows", "reason")  # the columns that may quote a row
QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\\n])*)\1""")
TELLING_LENGTH = 5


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

    def hidden_in_row(self, row: str) -> str:
        """A short id may be some other cell's value by chance, so only that word goes."""
        for marks in DELIMITERS:
            escapes = r"\\[tn]|" * ("t" in marks)  # as a message spells a tab
            parts = re.split(rf"((?:{escapes}[{marks}\"'\n])+)", row)
            found = [n for n, part in enumerate(parts) if digest(part.strip(" \\")) in self.digests]
            if any(len(keys.spellings(parts[n])[0]) >= TELLING_LENGTH for n in found):
                return REDACTED
            row = "".join(REDACTED if n in found else part for n, part in enumerate(parts))
        return row

    def hidden_in_quotes(self, message: str) -> str:
        """Messages and JSON put a row or a cell in quotes."""
        return QUOTED.sub(lambda m: m[1] + self.hidden_in_row(m[2]) + m[1], message)

    def redacted(self, record: dict[str, Any]) -> dict[str, Any]:
        """A bad row, or a row of any record table."""
        hide = dict.fromkeys(QUOTING, self.hidden_in_quotes) | {"content": self.hidden_in_row}
        return record | {name: how(record[name]) for name, how in hide.items() if record.get(name)}

    def all_redacted(self, rows: pa.Table) -> pa.Table:
        if not self.digests:
            return rows
        return pa.Table.from_pylist(list(map(self.redacted, rows.to_pylist())), rows.schema)
