"""Telling a spreadsheet's totals from its rows."""

from collections.abc import Iterable

from touchline import sql

WORDS = "(grand |sub-?)?totals?|sum|(zwischen|gesamt)?summe|gesamt(ergebnis)?|总计|合计|小计"
TOTALS = rf"({WORDS})(:[^,;|\t]*| \([^,;|\t]*\))?"
SKIPPED = "'totals'"  # as a row's fault
DOUBTFUL = (
    "its campaign is named like a total, but its cost is no sum of other rows "
    "(drop it with `where`, or rename it with `select`)"
)
UNNAMED = (
    "it has no campaign, and its cost is the sum of its channel's campaigns that day "
    "(drop such subtotals with `where`, or name a campaign with `select`)"
)
ROUNDING = 0.005  # of a sum
HALF_CENT = 0.005  # what rounding may take from each of its parts
SUMMED_OVER = ("PARTITION BY date, channel", "PARTITION BY date", "PARTITION BY channel", "")


def named(cells: Iterable[str]) -> str:
    """Whether any of these texts calls its row a total."""
    fits = f"regexp_full_match(name, {sql.text('(?i)' + TOTALS)})"
    return f"coalesce(list_bool_or([{fits} FOR name IN [{', '.join(cells)}]]), false)"


def among_costs(parsed: str) -> str:
    """The query of spend, with a fault for each total. A campaign may be called Total, too."""
    stem = "regexp_replace(lower(channel), ' total$', '')"  # as in a pivot table's `Email Total`
    subtotal = (
        f"{stem} <> lower(channel) AND min(lower(channel)) OVER (PARTITION BY {stem}) = {stem}"
    )
    others = "sum(cost) FILTER (NOT _total AND NOT _named)"
    adds_up = " OR ".join(
        f"abs(coalesce({others} OVER ({rows}), 0) - cost) <= {ROUNDING} * abs(cost)"
        for rows in SUMMED_OVER
    )
    # An ad platform's `Total: Search` may sum rows that the export leaves out.
    sure = f"_fault IS NOT NULL OR contains(campaign, ':') OR {adds_up}"
    # One such row may add up by chance, so it takes most of those that stand beside campaigns.
    beside = "campaign IS NULL AND NOT _total AND _parts > 0 AND cost <> 0"
    is_sum = f"{beside} AND abs(_sum - cost) <= {ROUNDING} * abs(cost) + {HALF_CENT} * _parts"
    usual = " OR ".join(
        f"""sum(_parts) FILTER ({is_sum}) OVER ({rows}) > 1
        AND avg(({is_sum})::INTEGER) FILTER ({beside}) OVER ({rows}) > 0.5"""
        for rows in ("PARTITION BY channel", "")
    )
    unnamed = f"{is_sum} AND ({usual})"
    return f"""
        WITH labelled AS (
            SELECT *, {named(["campaign"])} AS _named,
                {named(["channel", "currency"])} OR coalesce({subtotal}, false) AS _total
            FROM ({parsed})
        ), summed AS (
            SELECT *, count(campaign) FILTER (NOT _named) OVER day AS _parts,
                sum(cost) FILTER (campaign IS NOT NULL AND NOT _named) OVER day AS _sum
            FROM labelled WINDOW day AS (PARTITION BY date, channel)
        )
        SELECT * EXCLUDE (_named, _total, _parts, _sum, _unnamed) REPLACE (
            CASE WHEN _total OR _named AND ({sure}) THEN {SKIPPED}
                WHEN _named THEN {sql.text(DOUBTFUL)} WHEN _unnamed THEN {sql.text(UNNAMED)}
                ELSE _fault END AS _fault,
            _faulty OR _total OR _named OR _unnamed AS _faulty
        ) FROM (SELECT *, coalesce({unnamed}, false) AS _unnamed FROM summed)"""
