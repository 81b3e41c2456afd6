"""Which files the inbox holds, whose they are, and whether they are finished."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import get_args

import psutil

from touchline import clock
from touchline.errors import InputError
from touchline.ingest import click_logs, formats, mapping
from touchline.settings import Feed, Settings, Source
from touchline.storage import Place, Stat, files_under
from touchline.tables import SOURCES
from touchline.tables.ads import AD_LOGS

# What editors, browsers and copying tools call a file that is not the user's or not yet whole.
HIDDEN = re.compile(r"(^|/)(\.|~\$|_SUCCESS$|_temporary/|__MACOSX/|(?i:readme)[^/]*$)")
UNFINISHED = re.compile(r"\.(part|partial|filepart|tmp|temp|crdownload|download)$", re.IGNORECASE)
SETTLING_SECONDS = 2.0


@dataclass(frozen=True)
class InboxFile:
    name: str
    path: Place
    size: int
    modified_at: datetime

    def changed(self) -> bool:
        return not self.path.exists() or Stat.of(self.path) != (self.size, self.modified_at)


def readable(path: Place) -> bool:
    return path.suffix.lower() in formats.SUFFIXES


def list_files(folder: Place) -> list[InboxFile]:
    return [
        InboxFile(name, folder / name, *stat)
        for name, stat in files_under(folder).items()
        if not HIDDEN.search(name) and not UNFINISHED.search(name)
    ]


class Feeds(dict[str, Feed]):
    """The feeds in the settings, and one named after each source for the rest of its folder."""

    def __init__(self, settings: Settings) -> None:
        for source in get_args(Source):
            layout = settings.sources[source].model_dump() if source in settings.sources else {}
            self[source] = Feed(source=source, files=source, **layout)
        if clash := self.keys() & settings.feeds.keys():
            raise InputError(f"Rename [feeds.{min(clash)}]: a source has that name.")
        self.update(settings.feeds)
        for name, feed in self.items():
            mapping.check_layout(SOURCES[feed.source], feed)
            self[name] = settings.completed(feed)

    def claiming(self, file: str) -> list[str]:
        names = [name for name, feed in self.items() if _matches(feed.files, file)]
        if any(self[name].source == AD_LOGS.name for name in names):
            if companion := click_logs.COMPANIONS.get(click_logs.stem(file)):
                return [companion.name]
            if (
                file.lower().rpartition("/")[2].startswith("test.txt")
            ):  # the contest's has no clicks
                return []
        served = {self[name].source for name in names if name not in SOURCES}
        return [name for name in names if name not in served]


def _matches(pattern: str, file: str) -> bool:
    """A glob, in which `**` crosses folders; a folder stands for everything under it."""
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|\*|\?)", pattern.removeprefix("./").rstrip("/"))
    regex = "".join(wildcards.get(part) or re.escape(part) for part in parts)
    return bool(re.fullmatch(regex + "(/.*)?", file, re.IGNORECASE))


def unfinished(files: Iterable[InboxFile]) -> set[str]:
    """The files that a process has open for writing, or that are still growing."""
    files = [file for file in files if isinstance(file.path, Path)]  # S3 shows only whole ones
    if not files:
        return set()
    # A writer that reopens the file for each chunk shows only in a last line that is cut short.
    if cut := [file.modified_at for file in files if _ends_mid_line(file)]:
        age = (clock.now() - max(cut)).total_seconds()
        time.sleep(min(max(SETTLING_SECONDS - age, 0), SETTLING_SECONDS))
    being_written = {
        opened.path
        for process in psutil.process_iter(["open_files"])
        for opened in process.info["open_files"] or ()
        if getattr(opened, "mode", "w") != "r"
    }
    return {f.name for f in files if str(f.path.resolve()) in being_written or f.changed()}


def _ends_mid_line(file: InboxFile) -> bool:
    if file.path.suffix.lower() not in formats.DELIMITED | formats.JSON_LINES:
        return False
    with file.path.open("rb") as stream:
        stream.seek(max(file.size - 2, 0))
        return b"\n" not in stream.read()
