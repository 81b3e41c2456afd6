"""Local folders for passing files. Those that a killed process left go at the next use."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX, IN_USE = "touchline-", ".scratch"


@contextmanager
def passing_folder() -> Iterator[Path]:
    """Private, and empty."""
    for other in Path(tempfile.gettempdir()).glob(f"{PREFIX}*{IN_USE}"):
        with suppress(OSError), _held(other):
            shutil.rmtree(other)
    with _held(made := Path(tempfile.mkdtemp(prefix=PREFIX))):
        folder = made.rename(f"{made}{IN_USE}")  # only now, or another might sweep it away
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Raises OSError if a living process holds it."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
