"""The tables that users' files fill."""

from touchline.tables.ads import AD_SOURCES
from touchline.tables.schema import Column, Kind
from touchline.tables.source import Source

UNATTRIBUTED = "(unattributed)"
BASELINE = "(baseline)"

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
SOURCES = {source.name: source for source in (*DAILY_SOURCES, *HOURLY_SOURCES, *AD_SOURCES)}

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

# Only `touchline budget` reads this.
RETURNS = Source(
    "returns",
    "One row for each channel.",
    (
        CHANNEL,
        Column("roi", Kind.NUMBER, "Value for each unit spent."),
        Column("max_spend", Kind.NUMBER, "Its cap.", low=0, high=1e13),
        Column("min_spend", Kind.NUMBER, "Its floor.", low=0, high=1e13).optional(),
    ),
)
