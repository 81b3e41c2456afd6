"""The weekly job's view of the ad logs, and its checks on them."""

from datetime import date
from typing import Any

import pandas as pd

from touchline import clock, sql
from touchline.ctr.log import ClickLog
from touchline.ctr.survey import rules
from touchline.lake import Lake
from touchline.pipelines import input_checks
from touchline.pipelines.arrival import Missing
from touchline.pipelines.audit import Audit
from touchline.pipelines.ctr.version import SIDE_TABLES
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.week import Plan, conclude
from touchline.quality.checks import Check, within
from touchline.tables.ads import AD_LOGS, AD_SOURCES
from touchline.workspace import Workspace

RATE_FACTOR = 3  # a day's click rate that is further from the usual is a fault in tracking


def window(plan: Plan) -> list[date]:
    return clock.days_from(plan.day - (plan.settings.ctr.window_days - 1) * clock.DAY, plan.day)


def open_log(db: sql.Connection, lake: Lake, plan: Plan) -> ClickLog:
    """The window's rows, and all that have no time."""
    days, zone = window(plan), plan.settings.timezone
    around = clock.days_from(days[0] - clock.DAY, days[-1] + clock.DAY)
    rows = plan.snapshot.open(lake, AD_LOGS).on([clock.EPOCH.date(), *around]).view(db)
    sides: dict[str, Any] = {
        name: stored.view(db)
        for name, source in SIDE_TABLES.items()
        if (stored := plan.snapshot.open(lake, source)).files
    }
    during = sql.during("timestamp", days[0], days[-1], zone)
    return ClickLog(db, rows, **sides, zone=zone).where(f"timestamp IS NULL OR {during}")


def awaited(workspace: Workspace, plan: Plan) -> Missing:
    arrivals = plan.arrivals(Lake(workspace))
    files = arrivals.manifest.of(AD_LOGS.name)
    untimed = files and not any(record.days for record in files)
    missing = {} if untimed else arrivals.missing([AD_LOGS], plan.day)
    return missing | arrivals.being_written(AD_SOURCES)


def check_ad_logs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, [plan.day])
    input_checks.check_arrival(audit, {plan.day: awaited(workspace, plan)})
    manifest = plan.snapshot.manifest(audit.lake)
    input_checks.check_files(audit, manifest, AD_SOURCES, lambda *_: window(plan))
    with audit.lake.connect() as db:
        log = open_log(db, audit.lake, plan)
        dated = (
            f"(SELECT COLUMNS(lambda c: c <> 'date'), DATE '{plan.day}' AS date FROM {log.rows})"
        )
        audit.judge_table(db, AD_LOGS.table, dated, [], input_checks.REBUILD)
        for rule in rules(log, plan.settings.ctr):
            offenders = pd.DataFrame(rule.offenders(log)).assign(date=plan.day)
            audit.judge(offenders, Check(rule.name, *within("rows", 0, 0), rule.why, rule.advice))
        timed = log.where("timestamp IS NOT NULL")
        _check_days(audit, plan, timed)
        _check_drift(audit, plan, timed)
    conclude(audit)
    return plan


def _check_days(audit: Audit, plan: Plan, log: ClickLog) -> None:
    limits = plan.settings.checks
    days = sql.frame(
        log.db,
        f"""WITH logged AS (
            SELECT {sql.local_day("timestamp", log.zone)} AS data_date, sum(click) AS clicks,
                sum(coalesce(impression, 1)) AS impressions
            FROM {log.rows} GROUP BY 1
        ),
        usual AS (
            SELECT median(impressions) AS shown, min(data_date) AS began,
                median(clicks / impressions) FILTER (clicks > 0) AS rate
            FROM logged
        )
        SELECT DATE '{plan.day}' AS date, data_date, clicks, impressions,
            CASE WHEN shown >= {limits.usual_rows} THEN coalesce(impressions, 0) / shown END
                AS volume_of_usual,
            CASE WHEN greatest(rate * impressions, clicks) >= {limits.usual_rows}
                THEN clicks / impressions / rate END AS rate_of_usual
        FROM (SELECT unnest({sql.texts(window(plan))}::DATE[]) AS data_date)
            LEFT JOIN logged USING (data_date), usual
        WHERE data_date >= began""",
    )
    rate, factor = within("rate_of_usual", 1 / RATE_FACTOR, RATE_FACTOR), limits.volume_factor
    advice = "See whether that day's clicks were all delivered, and only once."
    audit.judge(
        days,
        Check("click_rate", *rate, "a day's click rate is far from the usual", advice),
        Check(
            "volume",
            *within("volume_of_usual", 1 / factor, factor),
            "a day's impressions are far from the usual",
            blocks=False,
        ),
    )


def _check_drift(audit: Audit, plan: Plan, log: ClickLog) -> None:
    """Each column's last week against the earlier ones, over its common values."""
    if not log.own_names:
        return
    last_week = sql.during("timestamp", plan.day - 6 * clock.DAY, plan.day, log.zone)
    cells = ", ".join(f"coalesce({name}, '') AS {name}" for name in map(sql.name, log.own_names))
    sample = f"""SELECT {last_week} AS "is new", {cells} FROM {log.rows}
        USING SAMPLE {plan.settings.checks.sample_rows} ROWS (reservoir, 0)"""
    drifts = sql.frame(
        log.db,
        f"""SELECT DATE '{plan.day}' AS date, name AS "column",
            round(sum(abs(new / all_new - old / all_old)) / 2, 3) AS drift
        FROM (
            SELECT name, count_if("is new") AS new, count_if(NOT "is new") AS old,
                sum(new) OVER own AS all_new, sum(old) OVER own AS all_old
            FROM (UNPIVOT ({sample}) ON COLUMNS(* EXCLUDE "is new") INTO NAME name VALUE value)
            GROUP BY name, value WINDOW own AS (PARTITION BY name)
        )
        WHERE least(all_new, all_old) >= {20 * plan.settings.checks.usual_rows}
            AND greatest(new / all_new, old / all_old) >= 0.01
        GROUP BY ALL""",
    )
    limit, why = plan.settings.checks.max_drift, "a column's values have shifted in the last week"
    audit.judge(drifts, Check("drift", *within("drift", None, limit), why, blocks=False))
