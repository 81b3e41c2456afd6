"""What touchline.toml may say. Every setting has a default, and an unknown key is an error."""

from touchline.settings.jobs import (
    DEFAULT_RATIOS,
    Attribution,
    Budget,
    ChannelLimits,
    Channels,
    Ctr,
    Custom,
    Retention,
    Role,
    Scenario,
)
from touchline.settings.root import Settings
from touchline.settings.sources import Feed, Layout, Source

__all__ = [
    "DEFAULT_RATIOS",
    "Attribution",
    "Budget",
    "ChannelLimits",
    "Channels",
    "Ctr",
    "Custom",
    "Feed",
    "Layout",
    "Retention",
    "Role",
    "Scenario",
    "Settings",
    "Source",
]
