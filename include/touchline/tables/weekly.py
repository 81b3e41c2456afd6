"""The tables that the weekly job publishes."""

from touchline.tables.schema import Column, Kind, Table

DATE = Column("date", Kind.DATE, "The last day of data that the run used.")
VERSION = Column("version", Kind.TEXT, "Names its folder in `lake/_models/MODEL/versions/`.")
REPLAY = Column("replay", Kind.FLAG, "True if the date had been run before.")
AT = Column("recorded_at", Kind.INSTANT, "When the row was written.")
AUC = Column("auc", Kind.NUMBER, "Null if the rows have only one class.").optional()
LOG_LOSS = Column("log_loss", Kind.NUMBER, "For an impression.")

CTR_SCORES = Table(
    "ctr_scores",
    "Each model and stage of each version of the click model, on the slice that none of them saw.",
    (
        DATE,
        VERSION,
        Column("stage", Kind.TEXT, "`base`, `blend` or `final`."),
        Column("model", Kind.TEXT, "`calibrated` is the one that scores ads."),
        AUC,
        LOG_LOSS,
        Column("used", Kind.FLAG, "Whether scoring runs it."),
        Column("weight", Kind.NUMBER, "Its own share in the final ensemble.").optional(),
        AT,
    ),
)

CTR_PERFORMANCE = Table(
    "ctr_performance",
    "How the champion really did, on the rows that came after it was trained.",
    (
        DATE,
        VERSION,
        Column("rows", Kind.INTEGER, "Of `ad_logs`."),
        Column("impressions", Kind.NUMBER, "In those rows."),
        Column("clicks", Kind.NUMBER, "In those rows."),
        Column("expected_clicks", Kind.NUMBER, "By the champion."),
        Column("standard_error", Kind.NUMBER, "Of the clicks, were the champion right."),
        AUC,
        LOG_LOSS,
        REPLAY,
        AT,
    ),
)

PROMOTIONS = Table(
    "promotions",
    "What became of each new version of a model, and each rollback.",
    (
        DATE,
        Column("model", Kind.TEXT, "`ctr` or `lift`."),
        VERSION,
        Column("decision", Kind.TEXT, "`promoted`, `not promoted` or `rolled back`."),
        Column("reason", Kind.TEXT, "In one plain line."),
        Column("champion", Kind.TEXT, "The champion afterwards.").optional(),
        Column("loss", Kind.NUMBER, "Its log loss on the reserved slice.").optional(),
        Column("rival_loss", Kind.NUMBER, "The standing champion's, on the same rows.").optional(),
        Column("standard_error", Kind.NUMBER, "Of their difference.").optional(),
        REPLAY,
        AT,
    ),
)

WEEKLY_RESULTS = (CTR_SCORES, CTR_PERFORMANCE, PROMOTIONS)
