"""The settings of each job, and of the checks between its tasks."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from touchline.clock import MICROS_PER_DAY
from touchline.settings.section import Days, Section, Share

SAMPLE_ROWS = 1_000_000
COHORT_KEY = ("date", "as_of", "campaign", "tag", "tag_value", "bucket")
DEFAULT_RATIOS = {
    "click_through": "click_users / exposed_users",
    "page_views_per_user": "page_view_events / exposed_users",
    "purchase_rate": "purchase_users / exposed_users",
    "publish_rate": "publish_users / exposed_users",
    "coupon_use_rate": "coupon_use_users / exposed_users",
}

Weight = Annotated[float, Field(ge=0)]
Money = Annotated[float, Field(ge=0, le=1e13)]
Scenario = Literal["total", "target_roi", "target_cpa"]
Role = Literal["id", "number", "text", "ignore"]


def _ratios(given: dict[str, str]) -> dict[str, str]:
    count = r"\s*\w+_(users|events)\s*"
    for name, formula in given.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]*(?<!_users)(?<!_events)", name) or name in COHORT_KEY:
            raise ValueError(f"{name!r} cannot name a ratio: use a name such as 'claim_rate'")
        if formula and not re.fullmatch(f"{count}/{count}", formula):
            raise ValueError(f"{formula!r} is not a ratio such as 'click_users / exposed_users'")
    return given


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
