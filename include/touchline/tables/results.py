"""The tables that the daily job publishes."""

from typing import Literal

from touchline.tables.schema import Column, Kind, Table

NO_CAMPAIGN = "(none)"
DEFAULT_TYPE = "conversion"

DATE = Column("date", Kind.DATE, "The local day of the conversion or refund.")
MODEL = Column("model", Kind.TEXT, "The attribution model.")
CHANNEL = Column("channel", Kind.TEXT, "After the channel rules; or `(unattributed)`.")
CAMPAIGN = Column("campaign", Kind.TEXT, f"`{NO_CAMPAIGN}` where there is none.")
TYPE = Column("conversion_type", Kind.TEXT, f"`{DEFAULT_TYPE}` where the log names none.")
CONVERSIONS = Column("conversions", Kind.NUMBER, "The sum of credit.", low=0)
VALUE = Column("value", Kind.NUMBER, "The credited value, net of refunds.")
RETURNS = (
    Column("cost", Kind.NUMBER, "Spend on that day; null where none is reported.").optional(),
    Column("roi", Kind.NUMBER, "`value / cost`; null without a positive cost.").optional(),
    Column("cpa", Kind.NUMBER, "`cost / conversions`; null without either.").optional(),
)


def _daily(name: str, about: str, *columns: Column) -> Table:
    key = tuple(column.name for column in (DATE, MODEL, *columns) if column.kind != Kind.NUMBER)
    return Table(name, about, (DATE, MODEL, *columns), key, partition="date")


CONVERSION_CREDIT = _daily(
    "conversion_credit",
    "Each conversion's credit, split over channels and campaigns.",
    Column("conversion_id", Kind.ID, "Made up where the log has none. A refund has its order's."),
    CHANNEL,
    CAMPAIGN,
    Column("credit", Kind.NUMBER, "The share; 0 in a refund's rows.", low=0, high=1 + 1e-9),
    VALUE,
    TYPE,
    Column("refund", Kind.FLAG, "Whether the row takes value back."),
)
CHANNEL_CREDIT = _daily("channel_credit", "Credit by channel.", CHANNEL, CONVERSIONS, VALUE, TYPE)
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

Grain = Literal["channel", "campaign", "conversion"]
CREDIT_BY: dict[Grain, Table] = {
    "channel": CHANNEL_CREDIT,
    "campaign": CAMPAIGN_CREDIT,
    "conversion": CONVERSION_CREDIT,
}
ROI_BY: dict[Grain, Table] = {"channel": CHANNEL_ROI, "campaign": CAMPAIGN_ROI}
RESULTS = (*CREDIT_BY.values(), *ROI_BY.values())
