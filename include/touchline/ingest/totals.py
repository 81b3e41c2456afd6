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
ROUNDING = 0.005  # of a sum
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
    return f"""
        WITH labelled AS (
            SELECT *, {named(["campaign"])} AS _named,
                {named(["channel", "currency"])} OR coalesce({subtotal}, false) AS _total
            FROM ({parsed})
        )
        SELECT * EXCLUDE (_named, _total) REPLACE (
            CASE WHEN _total OR _named AND ({sure}) THEN {SKIPPED}
                WHEN _named THEN {sql.text(DOUBTFUL)} ELSE _fault END AS _fault,
            _faulty OR _total OR _named AS _faulty
        ) FROM labelled"""
