"""The settings of the inbox: which files are of which source, and how to read them."""

import codecs
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator

from touchline.settings.section import Section, Share, Zone

Source = Literal[
    "touchpoints",
    "conversions",
    "identities",
    "spend",
    "holdouts",
    "lift_tests",
    "activity",
    "campaigns",
    "campaign_events",
    "user_tags",
    "ad_logs",
    "ad_tokens",
    "ad_profiles",
]


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as 'utf-8' or 'gbk'") from None


class Layout(Section):
    """How to read one kind of file."""

    columns: dict[str, str] = {}
    select: dict[str, str] = {}
    where: str | None = None
    timezone: Zone | None = None
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None
    max_bad_share: Share | None = None


class SourceFolder(Layout):
    until: date | None = None


class Feed(SourceFolder):
    source: Source
    files: str
