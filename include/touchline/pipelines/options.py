"""Turning a call's options into settings, where there is no workspace."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from touchline.errors import unknown
from touchline.settings import Layout, Settings
from touchline.tables import SOURCES
from touchline.tables.sources import PATHS
from touchline.workspace import read_settings

READABLE = {**SOURCES, PATHS.name: PATHS}


def present(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def chosen_settings(base: Any, general: dict[str, Any], attribution: dict[str, Any]) -> Settings:
    if isinstance(base, str | os.PathLike):
        base = read_settings(Path(base)).model_dump(exclude_unset=True)
    merged = {**(base or {}), **general}
    merged["attribution"] = {**merged.get("attribution", {}), **attribution}
    return Settings.parse(merged, "the options")


def chosen_layouts(
    settings: Settings, columns: Mapping[str, str], options: dict[str, Any]
) -> dict[str, Layout]:
    known = {name: None for source in READABLE.values() for name in source.names}
    known |= {f"{s.name}.{name}": None for s in READABLE.values() for name in s.names}
    if strange := columns.keys() - known.keys():
        raise unknown("column", min(strange), (name for name in known if "." not in name))
    folders = {str(name): folder for name, folder in settings.sources.items()}
    layouts = {}
    for name, source in READABLE.items():
        layout = folders.get(name, Layout()).model_dump(exclude={"until"}) | options
        for field in source.names:
            if theirs := columns.get(f"{name}.{field}") or columns.get(field):
                layout["columns"][field] = theirs
        layouts[name] = settings.completed(Layout.parse(layout, "the options"))
    return layouts


def lone_layout(options: dict[str, Any]) -> Layout:
    return Settings().completed(Layout.parse(options, "the options"))
