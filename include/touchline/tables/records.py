"""The tables in which Touchline records what it did."""

from touchline.tables.schema import Column, Kind, Table
from touchline.tables.sources import DELIVERY, FEED, FILE, LINE

AT = Column("recorded_at", Kind.INSTANT, "When the row was written.")
DATE = Column("date", Kind.DATE, "The day of data.")
RUN = Column("run_id", Kind.TEXT, "The run.")
CHECK = Column("check_name", Kind.TEXT, "The name that `touchline accept` takes.")
MESSAGE = Column("message", Kind.TEXT, "What is wrong, and what to do.").optional()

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
    "What became of each day in each run.",
    (
        DATE,
        Column("job", Kind.TEXT, "`daily`."),
        Column("status", Kind.TEXT, "`publishing`, then `published`; or `failed`."),
        MESSAGE,
        Column("models", Kind.TEXTS, "The models that were run.").optional(),
        Column("settings", Kind.TEXT, "The settings, as JSON.").optional(),
        Column("settings_digest", Kind.TEXT, "Of the settings that shape credit.").optional(),
        Column("input_versions", Kind.TEXT, "Each source's Delta version, as JSON.").optional(),
        Column("input_sequence", Kind.INTEGER, "The last row of `files` that it saw.").optional(),
        Column("input_digest", Kind.TEXT, "Of the rows that bear on the day.").optional(),
        Column("release", Kind.TEXT, "Touchline's version.").optional(),
        RUN,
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

RECORDS = (FILES, QUARANTINE, RUNS, CHECK_RESULTS, ACCEPTANCES)
