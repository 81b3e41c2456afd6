"""Reading the published verdicts."""

from datetime import date

import pyarrow as pa

from touchline.pipelines.query import query
from touchline.workspace import Workspace


def latest(workspace: Workspace, day: date | None = None) -> pa.Table:
    """Each test's last verdict on a day, by default the last day that has any."""
    chosen = f"'{day}'" if day else "(SELECT max(date) FROM campaign_verdict)"
    return query(
        workspace,
        f"""SELECT as_of, campaign, bucket, horizon, verdict, basis, lift, low, high, actual_lift,
            users, message, replay
        FROM campaign_verdict WHERE date = {chosen}
        QUALIFY rank() OVER (PARTITION BY campaign, horizon ORDER BY as_of DESC, replay DESC) = 1
        ORDER BY campaign, bucket, horizon""",
    )


def track_record(workspace: Workspace) -> pa.Table:
    return query(workspace, how_they_fared("campaign_verdict"))


def how_they_fared(verdicts: str) -> str:
    """A query of each test's first call to keep or to stop, beside its latest actuals."""
    return f"""WITH issued AS (
            SELECT *, (lower(campaign), lower(bucket), horizon) AS test
            FROM {verdicts} WHERE NOT replay
        ),
        calls AS (
            FROM issued WHERE verdict IN ('keep', 'stop')
            QUALIFY row_number() OVER (PARTITION BY test, verdict ORDER BY as_of) = 1
        ),
        outcomes AS (
            FROM issued WHERE actual_lift IS NOT NULL
            QUALIFY row_number() OVER (PARTITION BY test ORDER BY as_of DESC) = 1
        )
        SELECT c.campaign, c.bucket, c.horizon, c.as_of AS called_at, c.verdict, c.basis, c.lift,
            o.actual_lift, o.actual_low, o.actual_high,
            CASE WHEN o.date IS NULL OR o.date <= c.date
                    OR abs(o.actual_lift - c.actual_lift) < 1e-9 THEN 'no later actuals'
                WHEN o.actual_low <= 0 AND o.actual_high >= 0 THEN 'still unclear'
                WHEN (o.actual_lift > 0) = (c.verdict = 'keep') THEN 'confirmed'
                ELSE 'contradicted' END AS fared
        FROM calls c LEFT JOIN outcomes o USING (test) ORDER BY called_at, 1, 2, 3"""
