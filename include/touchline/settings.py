"""What touchline.toml may say. Every setting has a default, and an unknown key is an error."""

import codecs
import hashlib
import json
import re
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from touchline.clock import MICROS_PER_DAY
from touchline.errors import InputError


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as 'Europe/Berlin'") from None


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as 'utf-8' or 'gbk'") from None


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


def _ratios(given: dict[str, str]) -> dict[str, str]:
    count = r"\s*\w+_(users|events)\s*"
    for name, formula in given.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]*(?<!_users)(?<!_events)", name) or name in COHORT_KEY:
            raise ValueError(f"{name!r} cannot name a ratio: use a name such as 'claim_rate'")
        if formula and not re.fullmatch(f"{count}/{count}", formula):
            raise ValueError(f"{formula!r} is not a ratio such as 'click_users / exposed_users'")
    return given


SHARD_ROWS_A_GB, FIT_TOUCHES_A_GB, SAMPLE_ROWS_A_GB = 2_500_000, 3_000_000, 250_000
SAMPLE_ROWS = 1_000_000
COHORT_KEY = ("date", "as_of", "campaign", "tag", "tag_value", "bucket")
DEFAULT_RATIOS = {
    "click_through": "click_users / exposed_users",
    "page_views_per_user": "page_view_events / exposed_users",
    "purchase_rate": "purchase_users / exposed_users",
    "publish_rate": "publish_users / exposed_users",
    "coupon_use_rate": "coupon_use_users / exposed_users",
}

Zone = Annotated[str, AfterValidator(_zone)]
Folder = Annotated[str, AfterValidator(_folder)]
Share = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[float, Field(gt=0, le=3650)]
Weight = Annotated[float, Field(ge=0)]
Money = Annotated[float, Field(ge=0, le=1e13)]
Scenario = Literal["total", "target_roi", "target_cpa"]
Currency = Annotated[str, AfterValidator(str.upper)]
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
Role = Literal["id", "number", "text", "ignore"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, given: dict[str, Any], origin: str) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [
                f"  {'.'.join(map(str, fault['loc']))}: "
                + (
                    "unknown setting"
                    if fault["type"] == "extra_forbidden"
                    else fault["msg"].removeprefix("Value error, ")
                )
                for fault in error.errors()
            ]
            raise InputError("\n".join([f"Cannot use {origin}:", *faults])) from None

    def digest(self, **selection: Any) -> str:
        """Stays the same when a release adds a setting, since defaults are left out."""
        dumped = self.model_dump(mode="json", exclude_defaults=True, **selection)
        chosen = {key: value for key, value in dumped.items() if value != {}}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]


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


AnyLayout = TypeVar("AnyLayout", bound=Layout)


class SourceFolder(Layout):
    until: date | None = None


class Feed(SourceFolder):
    source: Source
    files: str


class Channels(Section):
    rename: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    exclude: list[str] = []
    direct: list[str] = []
    unpaid: list[str] | None = None


class Custom(Section):
    channels: dict[str, Weight] = {}
    touch_types: dict[str, Weight] = {}
    positions: dict[Literal["first", "middle", "last"], Weight] = {}
    half_life_days: Days | None = None


class Attribution(Section):
    models: Annotated[list[str], Field(min_length=1)] = ["last_touch", "markov", "incremental"]
    lookback_days: Days = 30
    view_lookback_days: Annotated[float, Field(ge=0, le=3650)] | None = None
    view_types: list[str] = ["view", "impression"]
    reuse_touches: bool = False
    half_life_days: Days = 7
    custom: Custom = Custom()
    fit_days: Annotated[int, Field(ge=1, le=3650)] = 60
    fit_touches: Annotated[int, Field(ge=1000)] | None = None
    test_days: Days = 180
    intervals: bool = True
    seed: Annotated[int, Field(ge=0)] = 0

    @property
    def reach_days(self) -> float:
        """The longer of the two windows."""
        return max(self.lookback_days, self.view_lookback_days or 0)

    @property
    def reach_micros(self) -> int:
        return round(self.reach_days * MICROS_PER_DAY)


class Expectation(Section):
    """A Great Expectations expectation of the user's own; other keys are its arguments."""

    model_config = ConfigDict(extra="allow")

    table: str
    type: str
    severity: Literal["block", "warn"] = "block"


class Checks(Section):
    usual_rows: Annotated[int, Field(ge=1)] = 50
    missing_below: Share = 0.05
    volume_factor: Annotated[float, Field(gt=1)] = 2
    max_drift: Share = 0.25
    sample_rows: Annotated[int, Field(ge=1)] = 100_000
    expect: dict[str, Expectation] = {}


class Daily(Section):
    restate_days: Annotated[int, Field(ge=0, le=3650)] = 7
    wait_hours: Annotated[float, Field(ge=0, le=240)] = 12


class Hourly(Section):
    restate_days: Annotated[int, Field(ge=0, le=3650)] = 7
    wait_hours: Annotated[float, Field(ge=0, le=240)] = 3


class Retention(Section):
    horizons: Annotated[list[Annotated[int, Field(ge=1, le=90)]], Field(min_length=1)] = [1]
    active_events: list[str] = []
    ratios: Annotated[dict[str, str], AfterValidator(_ratios)] = {}
    bins: dict[str, list[float]] = {}
    max_tag_values: Annotated[int, Field(ge=1, le=1000)] = 100
    history_days: Annotated[int, Field(ge=1, le=365)] = 28
    max_crossover: Share = 0


class Ctr(Section):
    roles: dict[str, Role] = {}
    window_days: Annotated[int, Field(ge=1, le=3650)] = 28
    sample_rows: Annotated[int, Field(ge=10_000, le=5_000_000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @property
    def rows_to_fit(self) -> int:
        return self.sample_rows or SAMPLE_ROWS


class ChannelLimits(Section):
    min: Money | None = None
    max: Money | None = None
    fixed: Money | None = None


class CampaignTotal(Section):
    total: Money


class Budget(Section):
    total: Money | None = None
    max_change: Annotated[float, Field(ge=0, le=100)] = 0.3
    model: str = "incremental"
    scenario: Scenario = "total"
    target: Annotated[float, Field(gt=0)] | None = None
    conversion_type: Annotated[str, AfterValidator(str.lower)] | None = None
    history_days: Annotated[int, Field(ge=28, le=730)] = 91
    channels: dict[str, ChannelLimits] = {}
    campaigns: dict[str, CampaignTotal] = {}

    @model_validator(mode="after")
    def _has_its_target(self) -> Self:
        if self.scenario != "total" and not self.target:
            raise ValueError(f"the scenario {self.scenario} needs a target")
        if self.scenario == "total" and self.target:
            raise ValueError("a target needs the scenario target_roi or target_cpa")
        return self


class Weekly(Section):
    wait_hours: Annotated[float, Field(ge=0, le=240)] = 12


class Maintenance(Section):
    keep_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    undo_days: Annotated[int, Field(ge=1, le=3650)] = 7
    model_days: Annotated[int, Field(ge=14, le=36_500)] = 90
    check_days: Annotated[int, Field(ge=1, le=36_500)] = 180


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

    def completed(self, layout: AnyLayout) -> AnyLayout:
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
