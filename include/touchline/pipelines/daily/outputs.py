"""The checks on what is about to go out."""

from touchline import clock, sql
from touchline.attribution.log import Log
from touchline.lake import Staging
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.lake_log import Origin
from touchline.pipelines.progress import Track, untracked
from touchline.quality.checks import Check, within
from touchline.quality.profile import profile
from touchline.tables import results
from touchline.tables.sources import UNATTRIBUTED
from touchline.workspace import Workspace

TOLERANCE = 1e-9


def check_outputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, plan.staged)
    staging = Staging(audit.lake, plan.run_id)
    with audit.lake.connect() as db:
        staged = {table.name: staging.view(db, table) for table in results.RESULTS}
        for table in track(results.RESULTS, "Checking results"):
            audit.judge_table(db, table, staged[table.name], table.key, REPORT)
        _check_sums(audit, db, staged[results.CONVERSION_CREDIT.name])
        _check_ids_meet(audit, db, staged[results.CHANNEL_CREDIT.name])
        if audit.days:
            span = clock.days_span(audit.days, plan.settings.timezone)
            log = Origin(audit.lake, plan.snapshot, plan.settings, span).open(db)
            _check_totals(audit, plan, log, staged)
    return plan.after(audit)


def _check_sums(audit: Audit, db: sql.Connection, credit: str) -> None:
    sums = f"""(SELECT date, model, conversion_type, conversion_id, sum(credit) AS credit
        FROM {credit} WHERE NOT refund GROUP BY ALL)"""
    one = within("credit", 1 - TOLERANCE, 1 + TOLERANCE)
    audit.judge(
        profile(db, sums, (), audit.run.settings.checks.sample_rows),
        Check("credit_sums_to_one", *one, "a conversion's credit does not sum to 1", REPORT),
    )


def _check_ids_meet(audit: Audit, db: sql.Connection, credit: str) -> None:
    days = sql.frame(
        db,
        f"""SELECT DISTINCT date, round(sum(conversions)) AS conversions,
            coalesce(round(sum(conversions) FILTER (channel <> '{UNATTRIBUTED}')), 0) AS touched
        FROM {credit} GROUP BY date, model
        HAVING round(sum(conversions)) >= {audit.run.settings.checks.usual_rows}""",
    )
    why = "no conversion follows a touch"
    advice = "See whether user ids are written alike in each source, or need `identities`."
    audit.judge(days, Check("ids_meet", *within("touched", 1, None), why, advice))


def _check_totals(audit: Audit, plan: Plan, log: Log, staged: dict[str, str]) -> None:
    """The input's totals come straight from its table, by none of the code that made the credit."""
    zone = log.settings.timezone
    tables = [*results.CREDIT_BY.values(), *(results.ROI_BY.values() if log.spend else ())]
    scopes = ", ".join(
        f"(DATE '{day}', {sql.text(model)}, '{table.name}')"
        for day in audit.days
        for model in plan.days[day].models
        for table in tables
    )
    credited = " UNION ALL ".join(
        f"""SELECT date, model, '{table.name}' AS result,
            fsum({"credit" if "credit" in table.names else "conversions"}) AS conversions,
            fsum(value) AS value
        FROM {staged[table.name]} GROUP BY ALL"""
        for table in tables
    )
    totals = sql.arrow(
        log.db,
        f"""
        WITH logged AS (
            SELECT {sql.local_day("timestamp", zone)} AS date,
                count(*) FILTER (amount >= 0) AS input_conversions,
                fsum(amount) AS input_value, fsum(abs(amount)) AS scale
            FROM {log.between(log.valued, *log.span)}
            GROUP BY ALL
        )
        SELECT * EXCLUDE (scale), greatest(
            abs(conversions - input_conversions) / (1 + input_conversions),
            abs(value - input_value) / (1 + scale)) AS error
        FROM (
            SELECT date, model, result, coalesce(COLUMNS('conversions|value|scale'), 0)
            FROM (VALUES {scopes}) scopes(date, model, result)
            LEFT JOIN ({credited}) USING (date, model, result) LEFT JOIN logged USING (date)
        )""",
    )
    why = "credited conversions or value differ from the input's"
    audit.judge(
        totals.to_pandas(), Check("totals_match", *within("error", 0, TOLERANCE), why, REPORT)
    )
