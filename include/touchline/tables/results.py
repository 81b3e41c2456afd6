"""The tables that the daily job publishes."""

from typing import Literal

from touchline.tables.schema import Column, Kind, Table

NO_CAMPAIGN = "(none)"
DEFAULT_TYPE = "conversion"

DATE = Column("date", Kind.DATE, "The local day of the conversion or refund.")
MODEL = Column("model", Kind.TEXT, "The attribution model.")
CHANNEL = Column(
    "channel", Kind.TEXT, "After the channel rules; or `(unattributed)`, `(baseline)`."
)
CAMPAIGN = Column("campaign", Kind.TEXT, f"`{NO_CAMPAIGN}` where there is none.")
TYPE = Column("conversion_type", Kind.TEXT, f"`{DEFAULT_TYPE}` where the log names none.")
CONVERSIONS = Column("conversions", Kind.NUMBER, "The sum of credit.", low=0)
VALUE = Column("value", Kind.NUMBER, "The credited value, net of refunds.")
RETURNS = (
    Column("cost", Kind.NUMBER, "Spend on that day; null where none is reported.").optional(),
    Column("roi", Kind.NUMBER, "`value / cost`; null without a positive cost.").optional(),
    Column("cpa", Kind.NUMBER, "`cost / conversions`; null without either.").optional(),
)


INTERVALS = (
    Column("low", Kind.NUMBER, "Of a 90% interval for `conversions`.", low=0).optional(),
    Column("high", Kind.NUMBER, "Its other end. Bounds do not add up over days.").optional(),
    Column("value_low", Kind.NUMBER, "The same, for `value`.").optional(),
    Column("value_high", Kind.NUMBER, "Its other end.").optional(),
)
WEIGHT = Column("weight", Kind.NUMBER, "A data-driven model's own figure.").optional()
EVIDENCE = Column(
    "evidence", Kind.TEXT, "`test`, `weak test`, `observation` or `visits`."
).optional()
DAYS = Column("days", Kind.NUMBER, "Since the touch.", low=0)


def _share(name: str, about: str) -> Column:
    return Column(name, Kind.NUMBER, about, low=0, high=1 + 1e-9)


def _daily(name: str, about: str, *columns: Column) -> Table:
    labels = [c for c in columns if c is DAYS or (c.required and c.kind != Kind.NUMBER)]
    key = tuple(column.name for column in (DATE, MODEL, *labels))
    return Table(name, about, (DATE, MODEL, *columns), key, partition="date")


CONVERSION_CREDIT = _daily(
    "conversion_credit",
    "Each conversion's credit, split over channels and campaigns.",
    Column("conversion_id", Kind.ID, "Made up where the log has none. A refund has its order's."),
    CHANNEL,
    CAMPAIGN,
    _share("credit", "The share; 0 in a refund's rows."),
    VALUE,
    TYPE,
    Column("refund", Kind.FLAG, "Whether the row takes value back."),
)
CHANNEL_CREDIT = _daily(
    "channel_credit",
    "Credit by channel.",
    CHANNEL,
    CONVERSIONS,
    VALUE,
    WEIGHT,
    *INTERVALS,
    EVIDENCE,
    TYPE,
)
CAMPAIGN_CREDIT = _daily(
    "campaign_credit", "Credit by campaign.", CHANNEL, CAMPAIGN, CONVERSIONS, VALUE, TYPE
)
CHANNEL_ROI = _daily(
    "channel_roi", "Credit against spend, by channel.", CHANNEL, CONVERSIONS, VALUE, *RETURNS, TYPE
)
CAMPAIGN_ROI = _daily(
    "campaign_roi",
    "Credit against spend, by campaign.",
    CHANNEL,
    CAMPAIGN,
    CONVERSIONS,
    VALUE,
    *RETURNS,
    TYPE,
)

CONVERSION_PATHS = Table(
    "conversion_paths",
    "The journeys that converted, by their last five touches.",
    (
        DATE,
        Column("path", Kind.TEXT, "Channels joined by ` > `, after `...` if there were more."),
        Column("conversions", Kind.NUMBER, "That ended it.", low=0),
        Column("value", Kind.NUMBER, "Their value, before refunds."),
        TYPE,
    ),
    ("date", "path", "conversion_type"),
    partition="date",
)

CREDIT_DRAWS = _daily(
    "credit_draws",
    "Credit under each resampling of users. A draw's figures add up over days.",
    CHANNEL,
    Column("draw", Kind.INTEGER, "The draw's number."),
    Column("conversions", Kind.NUMBER, "The sum of credit; a noisy test can take it below 0."),
    VALUE,
    TYPE,
)

TRANSITIONS = _daily(
    "transitions",
    "A Markov model's chain.",
    Column("from_state", Kind.TEXT, "A run of channels, or `(start)`."),
    Column("to_state", Kind.TEXT, "A run of channels, `(conversion)` or `(null)`."),
    Column("journeys", Kind.NUMBER, "How often the move was made.", low=0),
    _share("probability", "Of all moves from the state."),
    TYPE,
)
STAGE_EFFECTS = _daily(
    "stage_effects",
    "What `funnel` learned.",
    CHANNEL,
    Column("stage", Kind.TEXT, "`dormant`, `aware` or `considering`."),
    _share("effect", "The chance that a touch moves a person on from the stage."),
    TYPE,
)
CHANNEL_EFFECTS = _daily(
    "channel_effects",
    "What `incremental` learned.",
    CHANNEL,
    Column("effect", Kind.NUMBER, "Conversions caused by the average touch.", low=0),
    Column("median_delay_days", Kind.NUMBER, "Until half of the effect has come.").optional(),
    _share("repeat_factor", "What each repeat within 7 days leaves of the effect.").optional(),
    _share("test_weight", "How far tests count against observation.").optional(),
    TYPE,
)
DELAY_CURVES = _daily(
    "delay_curves",
    "When each channel's effect comes, by `incremental`.",
    CHANNEL,
    DAYS,
    _share("arrived", "The share of the effect that has come by then."),
    TYPE,
)
MODEL_METRICS = _daily(
    "model_metrics",
    "Figures about a model as a whole.",
    Column("metric", Kind.TEXT, "`order`, `a_metric` or `v_metric`."),
    Column("figure", Kind.NUMBER, "Its value."),
    TYPE,
)
DETAILS = (TRANSITIONS, STAGE_EFFECTS, CHANNEL_EFFECTS, DELAY_CURVES, MODEL_METRICS)

Grain = Literal["channel", "campaign", "conversion"]
CREDIT_BY: dict[Grain, Table] = {
    "channel": CHANNEL_CREDIT,
    "campaign": CAMPAIGN_CREDIT,
    "conversion": CONVERSION_CREDIT,
}
ROI_BY: dict[Grain, Table] = {"channel": CHANNEL_ROI, "campaign": CAMPAIGN_ROI}
RESULTS = (*CREDIT_BY.values(), *ROI_BY.values(), CONVERSION_PATHS, CREDIT_DRAWS, *DETAILS)
