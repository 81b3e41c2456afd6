"""Where a run's output waits for its checks."""

import hashlib
import uuid
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from touchline import sql, storage
from touchline.errors import RunError
from touchline.lake.store import Lake
from touchline.lake.stored import Stored
from touchline.tables.schema import Table

FOLDER = "_staging"
KEPT = timedelta(days=7)


class Staging:
    def __init__(self, lake: Lake, run_id: str) -> None:
        self.folder = lake.root / FOLDER / hashlib.sha256(run_id.encode()).hexdigest()[:16]

    def begin(self) -> None:
        """Start empty, and clear away what failed runs left long ago."""
        self.discard()
        left = storage.files_under(self.folder.parent).items()
        for run in {name.partition("/")[0] for name, stat in left if stat.older_than(KEPT)}:
            storage.remove(self.folder.parent / run)

    def add(self, table: Table, rows: pa.Table, part: str = "") -> None:
        """Rows that are added again as the same `part` replace the earlier ones."""
        path = self.folder / f"{table.name}-{part or uuid.uuid4().hex}.parquet"
        with storage.replacing(path) as unfinished:
            pq.write_table(table.conform(rows), unfinished)

    def view(self, db: sql.Connection, table: Table) -> str:
        names = (n for n in storage.files_under(self.folder) if n.startswith(f"{table.name}-"))
        if not (files := [self.folder / name for name in names]):
            raise RunError("This run's staged results are gone. Run it again from its first task.")
        schemas = map(_schema, files) if table.further else [table.schema]
        return Stored(table, pa.unify_schemas(list(schemas)), list(map(str, files))).view(db)

    def discard(self) -> None:
        storage.remove(self.folder)


def _schema(file: storage.Place) -> pa.Schema:
    with file.open("rb") as stream:
        return pq.read_schema(stream)
