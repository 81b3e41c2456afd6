"""The tables in which Touchline records what it did."""

from touchline.tables.schema import Column, Kind, Table
from touchline.tables.source import DELIVERY, FEED, FILE, LINE

AT = Column("recorded_at", Kind.INSTANT, "When the row was written.")
DATE = Column("date", Kind.DATE, "The day of data.")
RUN = Column("run_id", Kind.TEXT, "The run.")
CHECK = Column("check_name", Kind.TEXT, "The name that `touchline accept` takes.")
MESSAGE = Column("message", Kind.TEXT, "What is wrong, and what to do.").optional()
STATUS = Column("status", Kind.TEXT, "`publishing`, then `published`; or `failed`.")
SETTINGS = Column("settings", Kind.TEXT, "The settings, as JSON.").optional()
INPUTS = (
    Column("input_versions", Kind.TEXT, "Each source's Delta version, as JSON.").optional(),
    Column("input_sequence", Kind.INTEGER, "The last row of `files` that it saw.").optional(),
)
RELEASE = Column("release", Kind.TEXT, "Touchline's version.").optional()

FILES = Table(
    "files",
    "One row for each time that ingest found a file new, changed, or no longer its feed's.",
    (
        FEED,
        FILE,
        Column("source", Kind.TEXT, "The table that it fills."),
        Column("status", Kind.TEXT, "`ingested`, `stopped` or `dropped`."),
        Column("good_rows", Kind.INTEGER, "Usable rows."),
        Column("bad_rows", Kind.INTEGER, "Rows in `quarantine`."),
        Column("days", Kind.DATES, "The local days on which it has rows."),
        MESSAGE,
        Column("fields", Kind.TEXTS, "The source's columns that it has."),
        Column("channels", Kind.TEXTS, "Its channels as spelled, the most frequent first."),
        Column("last_day", Kind.DATE, "The last of `days` that was not in the future.").optional(),
        Column("changes_from", Kind.DATE, "No result before this day can differ.").optional(),
        Column("size", Kind.INTEGER, "Bytes."),
        Column("modified_at", Kind.INSTANT, "The file's time."),
        Column("delivered_at", Kind.INSTANT, "The file's time when these bytes were first seen."),
        Column("sha256", Kind.TEXT, "Of its bytes."),
        Column("layout", Kind.TEXT, "A digest of the settings that read it."),
        DELIVERY,
        Column("sequence", Kind.INTEGER, "Rises with each row."),
    ),
)

QUARANTINE = Table(
    "quarantine",
    "Rows that cannot be used, from the latest version of each file.",
    (
        FILE,
        LINE,
        Column("reason", Kind.TEXT, "Why."),
        Column("content", Kind.TEXT, "The row."),
        FEED,
    ),
)

RUNS = Table(
    "runs",
    "What became of each day in each run of the daily job.",
    (
        DATE,
        Column("job", Kind.TEXT, "`daily`."),
        STATUS,
        MESSAGE,
        Column("models", Kind.TEXTS, "The models that were run.").optional(),
        SETTINGS,
        Column("settings_digest", Kind.TEXT, "Of the settings that shape credit.").optional(),
        *INPUTS,
        Column("input_digest", Kind.TEXT, "Of the rows that bear on the day.").optional(),
        RELEASE,
        RUN,
        AT,
    ),
)

HOURLY_RUNS = Table(
    "hourly_runs",
    "What became of each cut-off in each run of the hourly job.",
    (
        DATE,
        Column("as_of", Kind.INSTANT, "The cut-off."),
        Column("campaign", Kind.TEXT, "Null where the row is about every campaign.").optional(),
        STATUS,
        MESSAGE,
        Column("labelled", Kind.INTEGERS, "Horizons whose later day was in.").optional(),
        Column("model_version", Kind.TEXT, "Null where it issued no forecast.").optional(),
        SETTINGS,
        Column("settings_digest", Kind.TEXT, "Of the settings that shape cohorts.").optional(),
        *INPUTS,
        RELEASE,
        RUN,
        AT,
    ),
    partition="date",
)

WEEKLY_RUNS = Table(
    "weekly_runs",
    "What became of each part of each run of the weekly job.",
    (
        DATE,
        Column("part", Kind.TEXT, "`ctr`, `budget` or `bids`."),
        Column("status", Kind.TEXT, "`published` or `failed`."),
        MESSAGE,
        SETTINGS,
        *INPUTS,
        RELEASE,
        RUN,
        AT,
    ),
)

RETENTION_MODELS = Table(
    "retention_models",
    "One row for each horizon and model in each version of a day's retention models.",
    (
        DATE,
        Column("model_version", Kind.TEXT, "Names its folder in `lake/_models/retention/`."),
        Column("horizon", Kind.INTEGER, "In days."),
        Column("model", Kind.TEXT, "The model."),
        Column("weight", Kind.NUMBER, "Its share in `best`."),
        Column("labelled_days", Kind.DATES, "The days that it learned from."),
        AT,
    ),
)

CHECK_RESULTS = Table(
    "check_results",
    "Each check's verdict on each day of each run.",
    (
        DATE,
        CHECK,
        Column("status", Kind.TEXT, "`passed`, `warned`, `blocked` or `accepted`."),
        MESSAGE,
        Column("failing_rows", Kind.TEXT, "The first of them, as JSON.").optional(),
        RUN,
        AT,
    ),
)

ACCEPTANCES = Table(
    "acceptances",
    "Failed checks that somebody let pass.",
    (
        DATE,
        CHECK,
        Column("reason", Kind.TEXT, "Why."),
        Column("accepted_by", Kind.TEXT, "The user's login."),
        AT,
    ),
)

FORGOTTEN = Table(
    "forgotten",
    "The ids that `touchline forget` erased, which ingest leaves out.",
    (Column("digest", Kind.TEXT, "The SHA-256 of the id."), AT),
)

RECORDS = (
    FILES,
    QUARANTINE,
    RUNS,
    HOURLY_RUNS,
    WEEKLY_RUNS,
    RETENTION_MODELS,
    CHECK_RESULTS,
    ACCEPTANCES,
    FORGOTTEN,
)
