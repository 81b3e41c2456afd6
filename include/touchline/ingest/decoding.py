"""Turning a text file, compressed or not, into UTF-8."""

import bz2
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import chardet
import pyarrow as pa

from touchline.errors import InputError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
SAMPLE_BYTES = 1 << 22


def _only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(members) != 1:
        raise InputError(f"the archive holds {len(members)} files, not one. Unpack it.")
    return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_member,
}


@contextmanager
def as_utf8(path: Path, encoding: str | None) -> Iterator[Path]:
    """A temporary copy with plain line ends. A byte that does not decode becomes U+FFFD."""
    unpack = DECOMPRESSORS.get(path.suffix.lower(), partial(open, mode="rb"))
    with unpack(path) as stream:
        encoding = encoding or _detect(stream.read(SAMPLE_BYTES))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="touchline-") as copy:
        with io.TextIOWrapper(unpack(path), encoding, errors="replace") as original:
            shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        yield Path(copy.name)


def _detect(sample: bytes) -> str:
    found = chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"]
    if found is None:
        raise InputError("it is not text. If it is, name its `encoding`.")
    return found
