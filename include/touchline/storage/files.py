"""Whole files. Libraries get a local one to read or write, and S3 gets a transfer."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from touchline import clock
from touchline.storage import s3
from touchline.storage.passing import passing_folder

if TYPE_CHECKING:
    from upath import UPath

type Place = Path | UPath


class Stat(NamedTuple):
    size: int
    modified_at: datetime

    @classmethod
    def of(cls, path: Place) -> Self:
        if not isinstance(path, Path):
            found = path.fs.info(path.path)
            return cls(found["size"], found["LastModified"])
        stat = path.stat()
        return cls(stat.st_size, clock.EPOCH + timedelta(microseconds=stat.st_mtime_ns // 1000))

    def older_than(self, age: timedelta) -> bool:
        return self.modified_at < clock.now() - age


def locate(root: Path, address: str, access: Callable[[], Mapping[str, str]]) -> Place:
    """A folder from `root`, or on S3."""
    if address.startswith(s3.SCHEME):
        return s3.folder(address, access())
    return root / Path(address).expanduser()


def files_under(folder: Place) -> dict[str, Stat]:
    """At any depth, by their sorted paths from the folder."""
    found = {}
    if isinstance(folder, Path):
        for top, _, names in os.walk(folder, followlinks=True):
            for path in (Path(top, name) for name in names):
                with suppress(FileNotFoundError):
                    found[path.relative_to(folder).as_posix()] = Stat.of(path)
    else:
        found = {name: Stat(*facts) for name, facts in s3.listing(folder).items()}
    return dict(sorted(found.items()))


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only once it is whole."""
    if not isinstance(path, Path):
        with passing_folder() as folder:
            yield (unfinished := Path(folder, path.name))
            path.fs.put_file(str(unfinished), path.path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def fetched(path: Place) -> Iterator[Path]:
    """A local file to read."""
    if isinstance(path, Path):
        yield path
        return
    with passing_folder() as folder:
        # Folders such as `channel=search` are columns of a Parquet file.
        copy = Path(folder, *(part for part in path.parts[1:-1] if "=" in part), path.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        path.fs.get_file(path.path, str(copy))
        yield copy


def remove(folder: Place) -> None:
    """With all that it holds, if it is there."""
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        s3.remove(folder)


def touch(path: Place) -> bool:
    """Mark a file as used just now. False if it is not there."""
    try:
        if isinstance(path, Path):
            os.utime(path)
        elif Stat.of(path).older_than(timedelta(minutes=30)):  # on S3 it takes a copy
            path.fs.setxattr(path.path, used=clock.now().isoformat())
    except FileNotFoundError:
        return False
    return True
