"""The hourly job's checks on what is about to go out."""

from touchline import clock, sql
from touchline.lake import Staging
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.hourly.compute import with_failures
from touchline.pipelines.hourly.plan import Plan
from touchline.pipelines.progress import Track, untracked
from touchline.quality.checks import Check, within
from touchline.retention.cohorts import Ratio
from touchline.tables.campaigns import COHORT_HOURLY, HOURLY_RESULTS, RETENTION_FORECAST, WHOLE
from touchline.workspace import Workspace

COHORT = "date, campaign, tag, tag_value, bucket"


def check_outputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, plan.days)
    staging = Staging(audit.lake, plan.run_id)
    plan = with_failures(plan, staging)
    with audit.lake.connect() as db:
        staged = {table: staging.view(db, table) for table in HOURLY_RESULTS}
        for table in track(HOURLY_RESULTS, "Checking results"):
            audit.judge_table(db, table, staged[table], table.key, REPORT)
        _check_cohorts(audit, db, staged[COHORT_HOURLY], staged[RETENTION_FORECAST])
        _check_drift(audit, db, plan, staged[COHORT_HOURLY])
    blocks = []
    for block in audit.conclude():
        # A declared check sees a profile, which need not name every campaign at fault.
        if "campaign" not in block.rows or block.check.partition(".")[0] in {
            t.name for t in staged
        }:
            blocks.append(block)
            continue
        for day, campaign in block.rows[["date", "campaign"]].drop_duplicates().to_numpy():
            plan.days[day].failed[campaign] = block.explanation
    return plan.without(blocks, audit.lake)


def _check_cohorts(audit: Audit, db: sql.Connection, cohorts: str, forecasts: str) -> None:
    """Each figure is a campaign's worst, over all its rows."""
    types = sql.columns(db, cohorts)
    counts = [sql.name(column) for column, stored in types.items() if stored == "BIGINT"]
    ratios = Ratio.declared(audit.run.settings.retention).items()
    shares = ", ".join(["0", *(sql.name(n) for n, r in ratios if r.is_share and n in types)])
    changes = (f"coalesce(lead({c}) OVER later, 0) - {c}" for c in counts)
    excesses = (
        f"abs(sum({c}) - sum(sum({c})) FILTER (tag = '{WHOLE}') OVER whole)" for c in counts
    )
    worst = sql.frame(
        db,
        f"""SELECT date, campaign, least_change, excess, least_rate, greatest_rate,
            coalesce(disorder, 0) AS disorder
        FROM (
            SELECT date, campaign, coalesce(min(change), 0) AS least_change,
                min(least({shares})) AS least_rate, max(greatest({shares})) AS greatest_rate
            FROM (
                SELECT *, CASE WHEN as_of < max(as_of) OVER (PARTITION BY date, campaign)
                    THEN least({", ".join(changes)}) END AS change
                FROM {cohorts} WINDOW later AS (PARTITION BY {COHORT} ORDER BY as_of)
            ) GROUP BY ALL
        ) JOIN (
            SELECT date, campaign, max(excess)::BIGINT AS excess FROM (
                SELECT date, campaign, greatest({", ".join(excesses)}) AS excess
                FROM {cohorts} GROUP BY date, campaign, as_of, bucket, tag
                WINDOW whole AS (PARTITION BY date, campaign, as_of, bucket)
            ) GROUP BY ALL
        ) USING (date, campaign) LEFT JOIN (
            SELECT date, campaign, max(greatest(low - predicted, predicted - high)) AS disorder
            FROM {forecasts} GROUP BY ALL
        ) USING (date, campaign)""",
    )
    audit.judge(
        worst,
        *(
            Check(name, *within(column, low, high), why, REPORT)
            for name, column, low, high, why in (
                ("counts_never_fall", "least_change", 0, None, "a count falls within the day"),
                ("tags_sum_to_whole", "excess", 0, 0, "a tag's values do not sum to the whole"),
                ("rates_in_range", "least_rate", 0, 1, "a share of users is below 0"),
                ("rates_in_range", "greatest_rate", 0, 1, "a share of users is above 1"),
                ("bounds_in_order", "disorder", None, 0, "a forecast lies outside its interval"),
            )
        ),
    )


def _check_drift(audit: Audit, db: sql.Connection, plan: Plan, staged: str) -> None:
    """Each tag's mix of users, against the same hour of the published days of the last week."""
    limits, zone = plan.settings.checks, sql.text(plan.settings.timezone)
    week = clock.days_from(audit.days[0] - 7 * clock.DAY, audit.days[-1])
    latest = [max(work.forecast) for work in plan.days.values() if work.forecast]

    def mix(rows: str) -> str:
        return f"""(SELECT date, hour(timezone({zone}, as_of)) AS hour, campaign, tag, tag_value,
            sum(exposed_users) AS users FROM {rows} GROUP BY ALL)"""

    mixes = sql.frame(
        db,
        f"""WITH now AS {mix(f"{staged} WHERE as_of IN {sql.texts(latest)}::TIMESTAMPTZ[]")},
        usual AS (
            SELECT now.date, past.* EXCLUDE (date, hour, users), sum(users) AS usual
            FROM {mix(audit.lake.view(db, COHORT_HOURLY, week))} past
            JOIN (SELECT DISTINCT date, hour FROM now) now
                ON past.hour = now.hour AND now.date - past.date BETWEEN 1 AND 7
            GROUP BY ALL
        )
        SELECT date, campaign, tag,
            round(sum(abs(users / all_users - usual / all_usual)) / 2, 3) AS drift
        FROM (
            SELECT date, campaign, tag, coalesce(users, 0) AS users, coalesce(usual, 0) AS usual,
                sum(users) OVER own AS all_users, sum(usual) OVER own AS all_usual
            FROM now FULL JOIN usual USING (date, campaign, tag, tag_value)
            WINDOW own AS (PARTITION BY date, campaign, tag)
        ) WHERE all_users >= {4 * limits.usual_rows} AND all_usual >= {4 * limits.usual_rows}
        GROUP BY ALL""",
    )
    why = "the mix of a campaign's users has shifted"
    audit.judge(mixes, Check("drift", *within("drift", None, limits.max_drift), why, blocks=False))
