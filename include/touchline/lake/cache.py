"""Parquet files that save work, and that can always be made again from the tables.

Whoever uses one touches it, or it is swept away.
"""

import hashlib
from datetime import timedelta

from touchline import storage
from touchline.lake.store import Lake
from touchline.storage import Place

UNUSED = timedelta(hours=6)


class Cache:
    def __init__(self, lake: Lake) -> None:
        self.folder = lake.root / "_cache"

    def path(self, *key: object) -> Place:
        """`key` must name everything that the file's rows follow from."""
        return self.folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.parquet"

    def sweep(self) -> None:
        for name, stat in storage.files_under(self.folder).items():
            if stat.older_than(UNUSED):
                (self.folder / name).unlink(missing_ok=True)
