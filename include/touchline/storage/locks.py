"""Locks between processes, which a holder's death lets go of."""

import os
import random
import threading
import time
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from filelock import FileLock

from touchline.storage import s3
from touchline.storage.files import Place

if TYPE_CHECKING:
    from upath import UPath

LEASE_SECONDS = 60.0
BEATEN = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "404"}


class Lock(Protocol):
    """Re-entrant. Entering it again raises OSError if it has been lost meanwhile."""

    def __enter__(self) -> object: ...

    def __exit__(self, *raised: Any) -> object: ...


def lock(path: Place) -> Lock:
    return (
        FileLock(path, is_singleton=True) if isinstance(path, Path) else _lease(path, os.getpid())
    )


@cache
def _lease(path: UPath, process: int) -> Lease:
    return Lease(path)


class Lease:
    """An object that its holder keeps rewriting. Whoever sees it stand still may take it over.

    Every write is conditional, and each party reads only its own clock.
    """

    def __init__(self, path: UPath) -> None:
        self._path, self._threads, self._depth = path, threading.RLock(), 0

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            if not self._depth:
                self._take()
            elif time.monotonic() > self._renewed + LEASE_SECONDS * 3 / 4:
                raise OSError(f"The lock {self._path} could not be renewed, and may be lost.")
        except BaseException:
            self._threads.release()
            raise
        self._depth += 1

    def __exit__(self, *raised: Any) -> None:
        try:
            self._depth -= 1
            if not self._depth:
                self._done.set()
                self._keeper.join()
                self._write(b"", IfMatch=self._tag)
        finally:
            self._threads.release()

    def _take(self) -> None:
        seen, since = None, time.monotonic()
        while True:
            if not (found := self._call("head_object")):
                taken = self._claim(IfNoneMatch="*")
            else:
                if found["ETag"] != seen:
                    seen, since = found["ETag"], time.monotonic()
                free = not found["ContentLength"] or time.monotonic() > since + LEASE_SECONDS
                taken = free and self._claim(IfMatch=seen)
            if taken:
                break
            time.sleep(random.uniform(0.05, 0.3))
        self._done = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def _keep(self) -> None:
        while not self._done.wait(LEASE_SECONDS / 6):
            try:
                if not self._claim(IfMatch=self._tag):
                    self._renewed = -LEASE_SECONDS
                    return
            except OSError:  # the next turn may get through
                continue

    def _claim(self, **condition: str | None) -> bool:
        began = time.monotonic()
        if written := self._write(uuid.uuid4().bytes, **condition):
            self._tag, self._renewed = written["ETag"], began
        return bool(written)

    def _write(self, body: bytes, **condition: str | None) -> Any:
        return self._call("put_object", Body=body, **condition)

    def _call(self, method: str, **arguments: Any) -> Any:
        """None if the object is not as the call supposes."""
        client = s3.client(self._path)
        with s3.explained(self._path):
            try:
                return getattr(client, method)(**s3.named(self._path), **arguments)
            except client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] not in BEATEN:
                    raise
        return None
