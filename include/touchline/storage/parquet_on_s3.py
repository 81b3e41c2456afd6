"""How DuckDB reads Parquet on S3. It asks about each file many times, and requests are slow."""

import io
from datetime import datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem
from upath import UPath

from touchline import clock
from touchline.storage import s3

TAIL_BYTES = 1 << 17  # which hold the footer, and all of a small file
TAILS_KEPT = 2048


class ParquetOnS3(AbstractFileSystem):  # type: ignore[misc]
    """For one connection, in whose life no file that it names changes."""

    protocol, cachable = "s3", False

    def __init__(self, root: UPath) -> None:
        super().__init__()
        self._client, self._own_tail = s3.client(root), lru_cache(TAILS_KEPT)(_tail)

    def glob(self, path: str, **_: Any) -> list[str]:
        return [self._strip_protocol(path)]

    def modified(self, path: str) -> datetime:
        return clock.EPOCH

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._tail(path)[0]}

    def _open(self, path: str, *_: Any, **__: Any) -> io.RawIOBase:
        return _File(self._client, path, *self._tail(path))

    def _tail(self, path: str) -> tuple[int, bytes]:
        # Delta never uses a name twice.
        known = _lasting_tail if path.rpartition("/")[2].startswith("part-") else self._own_tail
        return known(self._client, self._strip_protocol(path))


class _File(io.RawIOBase):
    def __init__(self, client: Any, path: str, size: int, tail: bytes) -> None:
        self._client, self._path, self._size, self._tail, self._at = client, path, size, tail, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._size if size < 0 else min(self._at + size, self._size)
        self._at, in_tail = end, start - (self._size - len(self._tail))
        if in_tail >= 0 or start >= end:
            return self._tail[in_tail : in_tail + end - start]
        return _fetch(self._client, self._path, f"{start}-{end - 1}")[1]


def _fetch(client: Any, path: str, span: str) -> tuple[int, bytes]:
    """The object's size, and some of its bytes."""
    bucket, _, key = path.partition("/")
    with s3.explained(s3.SCHEME + path):
        answer = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={span}")
        content = answer["Body"].read()
    return int(answer.get("ContentRange", f"/{len(content)}").rpartition("/")[2]), content


def _tail(client: Any, path: str) -> tuple[int, bytes]:
    return _fetch(client, path, f"-{TAIL_BYTES}")


_lasting_tail = lru_cache(TAILS_KEPT)(_tail)
