"""The tables that the hourly job publishes."""

from touchline.tables.schema import Column, Kind, Table

WHOLE = "(all)"
MISSING = "(missing)"
OTHER = "(other)"
NO_BUCKET = "(none)"

CUTOFF = (
    Column("date", Kind.DATE, "The local day; its last cut-off is the midnight that ends it."),
    Column("as_of", Kind.INSTANT, "The cut-off. Only the day's events before it count."),
    Column("campaign", Kind.TEXT, "The campaign."),
)
BUCKET = Column("bucket", Kind.TEXT, f"The A/B bucket, or `{NO_BUCKET}`.")
COHORT = (
    *CUTOFF,
    Column("tag", Kind.TEXT, f"`{WHOLE}` for the whole campaign."),
    Column("tag_value", Kind.TEXT, f"A value or a bin; or `{WHOLE}`, `{MISSING}`, `{OTHER}`."),
    BUCKET,
)
EXPOSED = Column("exposed_users", Kind.INTEGER, "Distinct users exposed since midnight.")
HORIZON = Column("horizon", Kind.INTEGER, "Retained means active this many days later.")
REPLAY = Column("replay", Kind.FLAG, "True in a recomputation that differs from the first issue.")
NOTE = Column("note", Kind.TEXT, "What it fell back on, if it had too little history.").optional()
VERSION = Column("model_version", Kind.TEXT, "As in `retention_models`.")


def _rate(name: str, about: str) -> Column:
    return Column(name, Kind.NUMBER, about, low=0, high=1)


def _estimate(name: str, about: str, prefix: str, low: float, high: float) -> tuple[Column, ...]:
    parts = {name: about, f"{prefix}low": "Of its interval.", f"{prefix}high": "The other end."}
    return tuple(Column(n, Kind.NUMBER, text, False, low, high) for n, text in parts.items())


def _hourly(
    name: str, about: str, key: tuple[Column, ...], *rest: Column, further: tuple[Column, ...] = ()
) -> Table:
    also = [column for column in rest if column in (HORIZON, REPLAY)]
    return Table(name, about, (*key, *rest), tuple(c.name for c in (*key, *also)), "date", further)


COHORT_HOURLY = _hourly(
    "cohort_hourly",
    "Each cohort's counts and ratios, from local midnight to the cut-off.",
    COHORT,
    EXPOSED,
    further=(
        Column("EVENT_users", Kind.INTEGER, "Exposed users who had the event. Null means 0."),
        Column("EVENT_events", Kind.INTEGER, "How often they had it. Null means 0."),
        Column("RATIO", Kind.NUMBER, "Each of `ratios`; null where it divides by 0.").optional(),
    ),
)
RETENTION_ACTUAL = _hourly(
    "retention_actual",
    "How many of each cohort came back, once that is known.",
    COHORT,
    Column("retained_users", Kind.INTEGER, "Exposed users who were active on the later day."),
    _rate("retention", "Their share."),
    EXPOSED,
    HORIZON,
)
RETENTION_FORECAST = _hourly(
    "retention_forecast",
    "Each model's forecast of the `retention` that will be observed.",
    (*COHORT, Column("model", Kind.TEXT, "`best` is the one to act on.")),
    _rate("predicted", "The forecast."),
    _rate("low", "Of a 90% interval."),
    _rate("high", "The other end."),
    EXPOSED,
    HORIZON,
    NOTE,
    VERSION,
    REPLAY,
)
METRIC_FORECAST = _hourly(
    "metric_forecast",
    "Where each real-time ratio is heading, with 90% intervals.",
    (*COHORT, Column("metric", Kind.TEXT, "The ratio's column in `cohort_hourly`.")),
    *_estimate("next_hour", "Its value at the next cut-off.", "next_hour_", 0, 1e15),
    *_estimate("end_of_day", "Its value at the day's last one.", "end_of_day_", 0, 1e15),
    NOTE,
    VERSION,
    REPLAY,
)
CAMPAIGN_VERDICT = _hourly(
    "campaign_verdict",
    "Each bucket against its campaign's control, over all the days of the test.",
    (*CUTOFF, BUCKET),
    Column("verdict", Kind.TEXT, "`keep`, `stop`, `wait` or `withheld`."),
    Column("message", Kind.TEXT, "The verdict in one plain line."),
    *_estimate("lift", "In retention, from actuals where known and else forecasts.", "", -1, 1),
    *_estimate("actual_lift", "From actuals alone.", "actual_", -1, 1),
    Column("basis", Kind.TEXT, "`actuals` or `forecast`: what decided it.").optional(),
    Column("users", Kind.INTEGER, "Distinct users in the bucket."),
    Column("control_users", Kind.INTEGER, "And in the control."),
    Column("since", Kind.DATE, "The first day that it pools."),
    HORIZON,
    VERSION,
    REPLAY,
)
SEGMENT_LIFT = _hourly(
    "segment_lift",
    "The lift among the users who had a tag value when they were first exposed.",
    COHORT,
    *_estimate("lift", "As in `campaign_verdict`.", "", -1, 1),
    Column("differs", Kind.FLAG, "Whether it clearly differs from the other users' lift."),
    Column("users", Kind.INTEGER, "Distinct users in the bucket."),
    HORIZON,
    VERSION,
    REPLAY,
)

# These follow from the current inputs. The others are kept as first issued.
RESTATED = (COHORT_HOURLY, RETENTION_ACTUAL)
ISSUED = (RETENTION_FORECAST, METRIC_FORECAST, CAMPAIGN_VERDICT, SEGMENT_LIFT)
HOURLY_RESULTS = (*RESTATED, *ISSUED)
