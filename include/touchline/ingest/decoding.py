"""Turning a text file, compressed or not, into UTF-8."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import chardet
import pyarrow as pa

from touchline import limits
from touchline.errors import InputError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
SAMPLE_BYTES = 1 << 20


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


class TextFile:
    """Line ends become plain, and a byte that does not decode becomes U+FFFD."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        unpack = DECOMPRESSORS.get(path.suffix.lower(), partial(open, mode="rb"))
        self._bytes = partial(unpack, path)
        with self._bytes() as stream:
            sample = stream.read(SAMPLE_BYTES)
        self.empty = not sample
        self._encoding = encoding or _detect(sample)

    def head(self, lines: int) -> list[str]:
        """The first lines, with no mark or line end."""
        with self._text() as text:
            found = list(islice(iter(lambda: text.readline(limits.LINE.most + 2), ""), lines))
        limits.LINE.check(max((len(line.rstrip("\n")) for line in found), default=0))
        return [line.strip("\ufeff\n") for line in found]

    def _text(self) -> TextIO:
        return io.TextIOWrapper(self._bytes(), self._encoding, errors="replace")

    @contextmanager
    def utf8(self) -> Iterator[io.RawIOBase]:
        with self._text() as text:
            yield _Utf8(text)


class _Utf8(io.RawIOBase):
    def __init__(self, text: TextIO) -> None:
        self._text, self._unended = text, 0  # how long the last line is so far

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        chunk = self._text.read(size // 4)  # a character takes up to 4 bytes
        start, most = -self._unended, limits.LINE.most
        while (end := chunk.rfind("\n", max(start, 0), start + most + 1)) >= 0:
            start = end + 1
        self._unended = len(chunk) - start
        limits.LINE.check(self._unended)
        return chunk.encode()


def _detect(sample: bytes) -> str:
    found = chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"]
    if found is None:
        raise InputError("it is not text. If it is, name its `encoding`.")
    return found
