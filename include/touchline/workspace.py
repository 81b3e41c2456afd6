"""A workspace: touchline.toml, inbox/, lake/ and reports/ in one folder."""

import os
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self, get_args

from touchline.errors import InputError
from touchline.settings import Settings, Source
from touchline.storage import Place, locate, s3

SETTINGS_FILE = "touchline.toml"
ENVIRONMENT_VARIABLE = "TOUCHLINE_WORKSPACE"


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: Settings
    # Gives credentials for S3, in place of the usual AWS chain.
    access: Callable[[], Mapping[str, str]] = dict

    @classmethod
    def open(cls, folder: Path | str | None = None) -> Self:
        """The workspace in `folder`, else in TOUCHLINE_WORKSPACE, else in the current folder."""
        root = _locate(folder)
        path = root / SETTINGS_FILE
        if not path.is_file():
            raise InputError(
                f"{root} is not a workspace: it has no {SETTINGS_FILE}. "
                "Name one with --workspace, or make one with `touchline init DIR`."
            )
        return cls(root, read_settings(path))

    @classmethod
    def found(cls, folder: str | os.PathLike[str]) -> Self | None:
        """None for a folder of another kind."""
        path = Path(folder).expanduser()
        return cls.open(path) if (path / SETTINGS_FILE).exists() else None

    @classmethod
    def create(cls, folder: Path) -> Self:
        """Lay out a workspace, leaving whatever is already there."""
        (folder / "reports").mkdir(parents=True, exist_ok=True)
        if not (folder / SETTINGS_FILE).exists():
            (folder / SETTINGS_FILE).write_bytes((files("touchline") / SETTINGS_FILE).read_bytes())
        workspace = cls.open(folder)
        settings = workspace.settings
        for address in (settings.lake, *(f"{settings.inbox}/{name}" for name in get_args(Source))):
            if not address.startswith(s3.SCHEME):  # S3 has no folders
                locate(workspace.root, address, dict).mkdir(parents=True, exist_ok=True)
        return workspace

    @cached_property
    def inbox(self) -> Place:
        return locate(self.root, self.settings.inbox, self.access)

    @cached_property
    def lake(self) -> Place:
        return locate(self.root, self.settings.lake, self.access)

    def command(self, *words: object) -> str:
        """A command on this workspace, ready to paste."""
        place = [] if self.root == Path.cwd() == _locate(None) else ["--workspace", self.root]
        return shlex.join(map(str, ["touchline", *words, *place]))


def read_settings(path: Path) -> Settings:
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    return Settings.parse(given, str(path))


def _locate(folder: Path | str | None) -> Path:
    return Path(folder or os.environ.get(ENVIRONMENT_VARIABLE) or ".").resolve()
