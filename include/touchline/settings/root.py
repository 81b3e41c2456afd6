"""The whole of touchline.toml: its top-level keys, and what follows from several sections."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from touchline.settings.jobs import (
    SAMPLE_ROWS,
    Attribution,
    Budget,
    Channels,
    Checks,
    Ctr,
    Daily,
    Hourly,
    Maintenance,
    Retention,
    Weekly,
)
from touchline.settings.section import Section, Share, Zone
from touchline.settings.sources import Feed, Layout, Source, SourceFolder

SHARD_ROWS_A_GB, FIT_TOUCHES_A_GB, SAMPLE_ROWS_A_GB = 2_500_000, 3_000_000, 250_000


def _folder(address: str) -> str:
    if "://" in address and not re.fullmatch(r"s3://[\w.-]+(/[^?*#%]*)?", address):
        raise ValueError("must be a folder, or an address such as 's3://bucket/lake'")
    return address


def _country(code: str) -> str:
    from holidays import country_holidays  # only workspaces that name a calendar pay for this

    country, _, region = code.upper().partition("-")
    try:
        country_holidays(country, region or None)
    except NotImplementedError:
        raise ValueError(f"{code!r} is not a calendar such as 'US', 'CN' or 'DE-BY'") from None
    return code.upper()


Folder = Annotated[str, AfterValidator(_folder)]
Currency = Annotated[str, AfterValidator(str.upper)]


class Spark(Section):
    master: str | None = None
    conf: dict[str, str | int | float | bool] = {}


class Notify(Section):
    notifier: str | None = None
    arguments: dict[str, Any] = {}


class Settings(Section):
    timezone: Zone = "UTC"
    holidays: Annotated[str, AfterValidator(_country)] | None = None
    special_days: dict[str, list[date]] = {}
    inbox: Folder = "inbox"
    lake: Folder = "lake"
    aws_connection: str | None = None
    engine: Literal["local", "spark"] = "local"
    spark: Spark = Spark()
    memory_gb: Annotated[float, Field(ge=1, le=4096)] = 4
    shard_rows: Annotated[int, Field(ge=1)] | None = None
    currency: Currency | None = None
    rates: dict[Currency, Annotated[float, Field(gt=0)]] = {}
    max_bad_share: Share = 0.01
    attribution: Attribution = Attribution()
    channels: Channels = Channels()
    sources: dict[Source, SourceFolder] = {}
    feeds: dict[str, Feed] = {}
    checks: Checks = Checks()
    daily: Daily = Daily()
    hourly: Hourly = Hourly()
    retention: Retention = Retention()
    weekly: Weekly = Weekly()
    ctr: Ctr = Ctr()
    budget: Budget = Budget()
    maintenance: Maintenance = Maintenance()
    notify: Notify = Notify()

    @property
    def rows_at_once(self) -> int:
        return self.shard_rows or round(self.memory_gb * SHARD_ROWS_A_GB)

    @property
    def touches_to_fit(self) -> int:
        return self.attribution.fit_touches or round(self.memory_gb * FIT_TOUCHES_A_GB)

    @property
    def ctr_within_memory(self) -> Ctr:
        rows = self.ctr.sample_rows or min(round(self.memory_gb * SAMPLE_ROWS_A_GB), SAMPLE_ROWS)
        return self.ctr.model_copy(update={"sample_rows": rows})

    def without_secrets(self) -> Self:
        """Fit to be shown and stored."""
        return self.model_copy(update={"notify": Notify(), "spark": Spark()})

    def completed[AnyLayout: Layout](self, layout: AnyLayout) -> AnyLayout:
        """The layout, with the workspace's values where it has none of its own."""
        shared = {"timezone": self.timezone, "max_bad_share": self.max_bad_share}
        return layout.model_copy(update=shared | layout.model_dump(exclude_none=True))

    def credit_digest(self) -> str:
        """Identifies the settings that shape a model's credit."""
        return self.digest(
            include={"timezone", "currency", "rates", "attribution", "channels"},
            exclude={"attribution": {"models", "fit_touches"}},
        )

    def cohort_digest(self) -> str:
        """Identifies the settings that shape roll-ups and actuals."""
        return self.digest(
            include={"timezone", "retention"},
            exclude={"retention": {"history_days", "max_crossover"}},
        )
