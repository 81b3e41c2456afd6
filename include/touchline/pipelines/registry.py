"""Versions of a model in a folder, and which of them is the champion."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
from pydantic import BaseModel

from touchline import clock, storage
from touchline.errors import InputError, unknown
from touchline.lake import Lake
from touchline.storage import Place, passing_folder, replacing
from touchline.workspace import Workspace

FORMAT = 1
KEPT_CHAMPIONS = 3
CARD = "card.json"  # written last, so that a version which has it is whole


class Event(BaseModel):
    version: str
    action: Literal["promoted", "rolled back"]
    at: datetime


class History(BaseModel):
    format: int = FORMAT
    events: list[Event] = []


class Registry:
    """A version is named for the last day of data that it uses, and never changes."""

    def __init__(self, folder: Place, lake: Lake | None = None) -> None:
        self.folder, self.lake, self._history = folder, lake, folder / "champions.json"
        self.lock = storage.lock(folder / ".lock")

    @classmethod
    def of(cls, lake: Lake, model: str) -> Self:
        return cls(lake.root / "_models" / model, lake)

    @classmethod
    def at(cls, folder: str | os.PathLike[str], model: str) -> Self:
        """A workspace's, or else the one in the folder itself."""
        workspace = Workspace.found(folder)
        return cls.of(Lake(workspace), model) if workspace else cls(Path(folder).expanduser())

    @property
    def versions(self) -> list[str]:
        return [version for version, file in self._files() if file == CARD]

    @property
    def champions(self) -> list[str]:
        """The champion is last. Before it are those that `rollback` goes back to."""
        line: list[str] = []
        for event in self.history().events:
            line = [*line, event.version] if event.action == "promoted" else line[:-1]
        kept = self.versions if line else ()
        return [version for version in line if version in kept or version == line[-1]]

    @property
    def champion(self) -> str | None:
        return next(reversed(self.champions), None)

    def history(self) -> History:
        if not self._history.exists():
            return History()
        history = History.model_validate_json(self._history.read_bytes())
        if history.format > FORMAT:
            raise InputError(f"A newer Touchline wrote {self.folder}. Upgrade to read it.")
        return history

    def path(self, version: str | None = None) -> Place:
        """By default the champion's."""
        if not (version := version or self.champion):
            raise InputError(f"{self.folder} holds no champion. Train a model first.")
        if version not in self.versions:
            raise unknown("version", version, self.versions)
        return self.folder / "versions" / version

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder, to fill and then `add`."""
        with passing_folder() as folder:
            yield folder

    def add(self, draft: Place, day: date) -> str:
        with self.lock:
            numbers = (int(name[11:]) for name, _ in self._files() if day_of(name) == day)
            version = f"{day}-{max(numbers, default=0) + 1:03}"
            for name in sorted(storage.files_under(draft), key=CARD.__eq__):
                target = self.folder / "versions" / version / name
                with storage.fetched(draft / name) as file, replacing(target) as unfinished:
                    shutil.copyfile(file, unfinished)
        return version

    def prune(self, before: date) -> list[str]:
        """Remove the versions of earlier days, but for the champion and its fallbacks."""
        with self.lock:
            old = {name for name, _ in self._files() if day_of(name) < before}
            old -= {*self.champions[-KEPT_CHAMPIONS:]}
            for name in old:
                (self.folder / "versions" / name / CARD).unlink(missing_ok=True)
                storage.remove(self.folder / "versions" / name)
        return sorted(old)

    def promote(self, version: str) -> None:
        self._note(Event(version=version, action="promoted", at=clock.now()))

    def rollback(self) -> tuple[str, str]:
        """The champion that steps down, and the one before it."""
        self.path()
        with self.lock:
            *earlier, champion = self.champions
            if not earlier:
                raise InputError(f"{champion} is the oldest champion: there is none to go back to.")
            self._note(Event(version=champion, action="rolled back", at=clock.now()))
        return champion, earlier[-1]

    def listing(self) -> pa.Table:
        last = {event.version: event.action for event in self.history().events}
        status = {"promoted": "earlier champion", "rolled back": "rolled back"}
        states = {v: status.get(last.get(v, ""), "not promoted") for v in self.versions}
        states |= {self.path().name: "champion"}
        return pa.table({"version": list(states), "status": list(states.values())})

    def _files(self) -> list[tuple[str, str]]:
        names = (name.partition("/") for name in storage.files_under(self.folder / "versions"))
        return [(version, file) for version, _, file in names if file and version[0].isdigit()]

    def _note(self, event: Event) -> None:
        with self.lock, replacing(self._history) as unfinished:
            history = History(events=[*self.history().events, event])
            unfinished.write_text(history.model_dump_json(indent=1))


def day_of(version: str) -> date:
    return date.fromisoformat(version[:10])
