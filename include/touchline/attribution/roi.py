"""Credit set against spend."""

from collections.abc import Sequence

RETURNS = """CASE WHEN cost > 0 THEN coalesce(value, 0) / cost END AS roi,
    CASE WHEN cost > 0 AND conversions > 1e-6 THEN cost / conversions END AS cpa"""


def with_returns(credit: str, costs: str, scopes: str, keys: Sequence[str]) -> str:
    """A query of `credit` with cost, roi and cpa for each value of `keys`.

    Each of `scopes` (date, model, conversion_type) bears all the costs of its date, so spend that
    earned nothing has a row too.
    """
    on = ", ".join(keys)
    return f"""
        WITH spent AS (
            SELECT model, conversion_type, {on}, fsum(cost) AS cost
            FROM {costs} JOIN {scopes} USING (date) GROUP BY ALL
        )
        SELECT * REPLACE (coalesce(conversions, 0) AS conversions, coalesce(value, 0) AS value),
            {RETURNS}
        FROM {credit} FULL JOIN spent USING (model, conversion_type, {on})"""
