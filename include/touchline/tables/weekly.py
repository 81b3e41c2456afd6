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

METHOD = Column("method", Kind.TEXT, "`curves`, the one to act on, or `linear`.")
CHANNEL = Column("channel", Kind.TEXT, "After the channel rules.")
POT = Column("campaign", Kind.TEXT, "One with a total of its own; null for the rest.").optional()
MODEL = Column("model", Kind.TEXT, "The attribution model.")
LATER = Column(
    "replay", Kind.FLAG, "True in the latest run of the date, if it differs from the first."
)


def _figures(**about: str) -> tuple[Column, ...]:
    return tuple(Column(name, Kind.NUMBER, text).optional() for name, text in about.items())


def _amounts(**about: str) -> tuple[Column, ...]:
    return tuple(Column(name, Kind.NUMBER, text, low=0) for name, text in about.items())


def _weekly(name: str, about: str, *columns: Column) -> Table:
    return Table(name, about, (DATE, *columns), partition="date")


GAIN = _figures(
    expected_gain="Over current spend, in what `budget_summary` has as `gain_in`.",
    gain_low="Of its 90% interval.",
    gain_high="The other end.",
)
BUDGET_PLAN = _weekly(
    "budget_plan",
    "Next week's budget for each paid channel, in whole cents.",
    METHOD,
    CHANNEL,
    *_amounts(current="The mean of the last four weeks.", budget="For next week."),
    *_figures(expected_value="Of that budget, as the method sees it; null if the channel is held."),
    POT,
    *_figures(
        expected_conversions="Likewise.",
        current_value="Likewise, of current spend.",
        curve_value="What the channel's curve expects of the budget, whatever the method.",
    ),
    *GAIN,
    *_figures(
        marginal_roi="The value that one more unit of money would bring.",
        elasticity="At current spend, 1% more brings this many % more value.",
        expected_clicks="By the click model, where `ad_logs` has times and a `channel`.",
    ),
    *_amounts(floor="The least that it could get.", cap="The most."),
    Column("bound", Kind.TEXT, "`floor`, `cap` or `fixed`, and what sets it.").optional(),
    Column("curve", Kind.TEXT, "`fitted`; `assumed` if spend hardly varied; or `held`."),
    Column(
        "reversed_by", Kind.TEXTS, "Attribution models under which it would move the other way."
    ),
    MODEL,
    LATER,
)
BUDGET_SUMMARY = _weekly(
    "budget_summary",
    "Each plan as a whole.",
    METHOD,
    POT,
    *_figures(total="What it could spend; null if only a target limits it."),
    *_amounts(current="The sum over its channels.", budget="Likewise.", unspent="Of the total."),
    Column("why_unspent", Kind.TEXT, "In one plain line.").optional(),
    *GAIN,
    Column("gain_in", Kind.TEXT, "`value`; `conversions` under `target_cpa` or with no values."),
    Column("test_channel", Kind.TEXT, "The holdout test most worth running next.").optional(),
    *_figures(
        test_worth="What knowing that channel's true effect would gain in a week.",
        test_users="How many of the users whom it reaches to hold out.",
        test_share="Their share.",
        test_weeks="For how long.",
    ),
    Column("scenario", Kind.TEXT, "`total`, `target_roi` or `target_cpa`."),
    *_figures(target="Of that scenario."),
    Column("conversion_type", Kind.TEXT, "The one that it plans for."),
    Column("notes", Kind.TEXTS, "Days that were left out, and the attribution model's remarks."),
    MODEL,
    LATER,
)
BUDGET_FRONTIER = _weekly(
    "budget_frontier",
    "What the best `curves` plan would bring at each total that the limits allow.",
    POT,
    *_amounts(total="Spent.", expected_value="In a week.", expected_conversions="Likewise."),
    MODEL,
    LATER,
)
BUDGET_CURVES = _weekly(
    "budget_curves",
    "Points on each channel's response curve.",
    CHANNEL,
    POT,
    *_amounts(spend="In a week.", expected_value="Of that.", expected_conversions="Likewise."),
    MODEL,
    LATER,
)
BUDGET_RETURNS = _weekly(
    "budget_returns",
    "The last four weeks' spend, against the credit of the touches made in them.",
    CHANNEL,
    Column("campaign", Kind.TEXT, "Null for the whole channel.").optional(),
    Column("status", Kind.TEXT, "`paid`, `unpaid`, or `untracked`: spend with no touch."),
    *_figures(
        cost="All that was spent.",
        matured_cost="The part that has had time to earn.",
        conversions="So far.",
        value="So far, net of refunds.",
        roi="`value / matured_cost`.",
        roi_low="Of its 90% interval.",
        roi_high="The other end.",
        cpa="`matured_cost / conversions`.",
    ),
    MODEL,
    LATER,
)
BUDGET_RESULTS = (BUDGET_PLAN, BUDGET_SUMMARY, BUDGET_FRONTIER, BUDGET_CURVES, BUDGET_RETURNS)

LIFT_BIDS = _weekly(
    "lift_bids",
    "What one more impression is worth, for each recently seen user and each paid channel.",
    Column("user_id", Kind.ID, "After identities."),
    CHANNEL,
    Column("lift", Kind.NUMBER, "In the chance of converting within 7 days.", low=-1, high=1),
    *_amounts(
        bid="A conversion's value times the lift; 0 if that is negative.",
        value_bid="A conversion's value times the whole chance, with the impression.",
    ),
    VERSION,
)
LIFT_QINI = _weekly(
    "lift_qini",
    "Each holdout test's Qini curve, over users whom the lift model never learned from.",
    CHANNEL,
    *_amounts(share="Of the users, those of the greatest predicted lift first."),
    *_figures(gain="Conversions caused among them.", random_gain="And among as many at random."),
    VERSION,
)
BID_RESULTS = (LIFT_BIDS, LIFT_QINI)

WEEKLY_RESULTS = (CTR_SCORES, CTR_PERFORMANCE, PROMOTIONS, *BUDGET_RESULTS, *BID_RESULTS)
