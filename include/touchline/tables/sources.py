"""The tables that users' files fill."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from touchline.tables.schema import Column, Kind, Table

UNATTRIBUTED = "(unattributed)"
BASELINE = "(baseline)"

FEED = Column("feed", Kind.TEXT, "The feed that read the file.")
FILE = Column("file", Kind.TEXT, "The file's path under `inbox/`.")
LINE = Column("line", Kind.INTEGER, "The line in the file; in Parquet, the row's number.")
DELIVERY = Column("delivery", Kind.INTEGER, "Names one reading of one version of a file.")
UTC_DATE = Column("utc_date", Kind.DATE, "The date of `timestamp` in UTC.")


@dataclass(frozen=True)
class Source:
    """What a file of one kind holds, and the two tables that keep it."""

    name: str
    about: str
    fields: tuple[Column, ...]
    time: str | None = None  # the field that puts a row on a day; None if it bears on every day
    id: str | None = None  # of rows that share this field, the newest stands
    may_be_blank: tuple[str, ...] = ()  # optional in a row, yet every file must have the column
    further: Column | None = None  # what a file's other columns are, if they are kept

    @cached_property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @cached_property
    def identity(self) -> str:
        """SQL for what makes two rows with one id the same event.

        Refunds often repeat their order's id, and each type of conversion may number its own.
        """
        if not self.id or "value" not in self.names:
            return self.id or "NULL"
        refund_time = "CASE WHEN value < 0 THEN epoch_us(timestamp) END"
        return f"{self.id} || concat('|' || lower(conversion_type), '|' || {refund_time})"

    @cached_property
    def needed(self) -> list[str]:
        return [f.name for f in self.fields if f.required or f.name in self.may_be_blank]

    @cached_property
    def table(self) -> Table:
        """The rows that stand once repeats are settled."""
        return self._table(self.name, self.about, FEED, FILE, LINE)

    @cached_property
    def delivered(self) -> Table:
        """Every usable row of every file, from which `table` can always be made again."""
        about = f"The rows of `{self.name}` as delivered, repeats included."
        return self._table(f"delivered_{self.name}", about, DELIVERY, LINE)

    def widened(self, names: Iterable[str]) -> Self:
        """The source with these further columns among its fields."""
        kind = self.further
        added = [replace(kind, name=name) for name in names if kind and name not in self.names]
        return replace(self, fields=(*self.fields, *added)) if added else self

    def _table(self, name: str, about: str, *origin: Column) -> Table:
        columns, further = (*self.fields, *origin), (self.further,) if self.further else ()
        if self.time == "timestamp":
            return Table(name, about, (*columns, UTC_DATE), (), UTC_DATE.name, further)
        return Table(name, about, columns, further=further)


USER = Column("user_id", Kind.ID, "A logged-in or an anonymous id.")
TIMESTAMP = Column("timestamp", Kind.INSTANT, "When it happened.")
CHANNEL = Column("channel", Kind.TEXT, "The marketing channel.")
CAMPAIGN = Column("campaign", Kind.TEXT, "The campaign.").optional()
EVENT_ID = Column("event_id", Kind.ID, "Of rows that share it, the newest stands.").optional()
VALUE = Column("value", Kind.NUMBER, "The conversion's value; a refund's is negative.").optional()
CURRENCY = Column("currency", Kind.TEXT, "A code such as EUR.").optional()
CONVERSION_TYPE = Column("conversion_type", Kind.TEXT, "Such as purchase or sign-up.").optional()

TOUCHPOINTS = Source(
    "touchpoints",
    "One row for each time that a channel reached a user.",
    (
        USER,
        TIMESTAMP,
        Column("channel", Kind.TEXT, "Blank only in a row that is a conversion alone.").optional(),
        CAMPAIGN,
        Column("touch_type", Kind.TEXT, "Such as click or view.").optional(),
        EVENT_ID,
        Column("conversion", Kind.FLAG, "Whether the row is also a conversion.").optional(),
        VALUE,
        CURRENCY,
        CONVERSION_TYPE,
    ),
    time="timestamp",
    id="event_id",
    may_be_blank=("channel",),
)

# A touchpoint row that is a conversion or a refund. `conversion` is null only if its file has none.
CONVERTS = "(coalesce(conversion, value IS NOT NULL) OR coalesce(value < 0, false))"

CONVERSIONS = Source(
    "conversions",
    "One row for each conversion or refund.",
    (
        USER,
        TIMESTAMP,
        VALUE,
        CURRENCY,
        Column("conversion_id", Kind.ID, "Of rows that share it, the newest stands.").optional(),
        CONVERSION_TYPE,
    ),
    time="timestamp",
    id="conversion_id",
)

IDENTITIES = Source(
    "identities",
    "One row for each time that an anonymous id logged in.",
    (
        Column("anonymous_id", Kind.ID, "The id before the login."),
        Column("user_id", Kind.ID, "The logged-in id."),
        TIMESTAMP.optional(),
    ),
)

SPEND = Source(
    "spend",
    "One row for each feed, day, channel and campaign.",
    (
        Column("date", Kind.DATE, "The day, as the platform reports it."),
        CHANNEL,
        Column("cost", Kind.NUMBER, "What was spent; a platform's rebate is negative."),
        CAMPAIGN,
        CURRENCY,
    ),
    time="date",
)

TEST_PERIOD = (
    Column("start", Kind.INSTANT, "When the test began."),
    Column("end", Kind.INSTANT, "When it was over; this instant does not count."),
)

HOLDOUTS = Source(
    "holdouts",
    "One row for each user in a randomised test of a channel, in either arm.",
    (USER, CHANNEL, Column("held_out", Kind.FLAG, "Whether the ads were withheld."), *TEST_PERIOD),
)

LIFT_TESTS = Source(
    "lift_tests",
    "One row for each result of a platform's or a geographic test.",
    (
        CHANNEL,
        *TEST_PERIOD,
        Column("incremental_conversions", Kind.NUMBER, "All that the channel caused meanwhile."),
        Column("standard_error", Kind.NUMBER, "Of that figure.", low=0),
        CONVERSION_TYPE,
    ),
)

ACTIVITY = Source(
    "activity", "One row for any use of the product.", (USER, TIMESTAMP), time="timestamp"
)

CAMPAIGNS = Source(
    "campaigns",
    "One row for each campaign that declares its kind or its A/B test.",
    (
        Column("campaign", Kind.TEXT, "As in `campaign_events`."),
        Column("kind", Kind.TEXT, "Such as growth or promotion.").optional(),
        Column("control_bucket", Kind.TEXT, "`control` by default.").optional(),
        Column("shares", Kind.TEXT, "The split, such as `control=50, coupon=50`.").optional(),
        Column("start", Kind.DATE, "The test's first day.").optional(),
        Column("end", Kind.DATE, "Its last day.").optional(),
    ),
)

CAMPAIGN_EVENTS = Source(
    "campaign_events",
    "One row for each thing that happened to a user in a campaign.",
    (
        USER,
        TIMESTAMP,
        Column("campaign", Kind.TEXT, "The campaign."),
        Column("event", Kind.TEXT, "`exposure` puts the user in the day's cohorts."),
        Column("bucket", Kind.TEXT, "The A/B bucket; it counts on an exposure.").optional(),
        EVENT_ID,
    ),
    time="timestamp",
    id="event_id",
)

USER_TAGS = Source(
    "user_tags",
    "One row for each user and date on which their tags were given.",
    (USER, Column("date", Kind.DATE, "The row holds from the start of this day.").optional()),
    time="date",
    further=Column("TAG", Kind.TEXT, "Empty if blank; null if no file gave it then.").optional(),
)

DAILY_SOURCES = (TOUCHPOINTS, CONVERSIONS, IDENTITIES, SPEND, HOLDOUTS, LIFT_TESTS, ACTIVITY)
HOURLY_SOURCES = (CAMPAIGNS, CAMPAIGN_EVENTS, ACTIVITY, USER_TAGS, IDENTITIES)
SOURCES = {source.name: source for source in (*DAILY_SOURCES, *HOURLY_SOURCES)}

# Only `attribute` reads this, in place of touchpoints.
PATHS = Source(
    "paths",
    "One row for each path.",
    (
        Column("path", Kind.TEXT, "Channels, joined by `>`."),
        Column("total_conversions", Kind.NUMBER, "Journeys that converted.", low=0),
        Column("total_conversion_value", Kind.NUMBER, "Their value.", low=0).optional(),
        Column("total_null", Kind.NUMBER, "Journeys that did not.", low=0).optional(),
    ),
)
