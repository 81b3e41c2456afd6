"""Parquet files that save work, and that can always be made again from the tables."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from touchline import sql
from touchline.lake.store import Lake
from touchline.saved import replacing

UNUSED_SECONDS = 6 * 3600


class Cache:
    def __init__(self, lake: Lake) -> None:
        self.folder = lake.root / "_cache"

    def path(self, *key: object) -> Path:
        """`key` must name everything that the file's rows follow from."""
        return self.folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.parquet"

    def has(self, path: Path) -> bool:
        if found := path.exists():
            path.touch()
        return found

    def put(self, db: sql.Connection, path: Path, query: str) -> None:
        with replacing(path) as unfinished:
            db.execute(f"COPY ({query}) TO {sql.text(unfinished)}")

    def sweep(self) -> None:
        for path in self.folder.glob("*.parquet"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - UNUSED_SECONDS:
                    path.unlink()
