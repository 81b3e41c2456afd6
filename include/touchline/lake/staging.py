"""Where a run's output waits for its checks."""

import hashlib
import shutil
import time
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

from touchline import sql
from touchline.errors import RunError
from touchline.lake.store import Lake
from touchline.lake.stored import Stored
from touchline.saved import replacing
from touchline.tables.schema import Table

KEPT_SECONDS = 7 * 86_400


class Staging:
    def __init__(self, lake: Lake, run_id: str) -> None:
        self.folder = lake.root / "_staging" / hashlib.sha256(run_id.encode()).hexdigest()[:16]

    def begin(self) -> None:
        """Start empty, and clear away what failed runs left long ago."""
        self.discard()
        self.folder.mkdir(parents=True)
        for other in self.folder.parent.iterdir():
            if other.exists() and other.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(other, ignore_errors=True)

    def add(self, table: Table, rows: pa.Table, part: str = "") -> None:
        """Rows that are added again as the same `part` replace the earlier ones."""
        path = self.folder / f"{table.name}-{part or uuid.uuid4().hex}.parquet"
        with replacing(path) as unfinished:
            pq.write_table(table.conform(rows), unfinished)

    def view(self, db: sql.Connection, table: Table) -> str:
        if not (files := sorted(self.folder.glob(f"{table.name}-*.parquet"))):
            raise RunError("This run's staged results are gone. Run it again from its first task.")
        schemas = map(pq.read_schema, files) if table.further else [table.schema]
        return Stored(table, pa.unify_schemas(list(schemas)), list(map(str, files))).view(db)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
