"""The checks on what came in."""

import math
from datetime import date

import pandas as pd

from touchline import clock, sql
from touchline.ingest.inbox import Feeds
from touchline.pipelines.daily import volumes
from touchline.pipelines.daily.arrival import AWAITED, awaited
from touchline.pipelines.daily.audit import Audit
from touchline.pipelines.daily.plan import Plan
from touchline.pipelines.intake import Manifest
from touchline.pipelines.progress import Track, untracked
from touchline.quality.checks import Check, within
from touchline.tables import SOURCES
from touchline.tables.sources import SPEND, Source
from touchline.workspace import Workspace

REBUILD = "Ingest never writes such rows: see what else writes to the lake."


def check_inputs(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, plan.days)
    manifest = plan.snapshot.manifest(audit.lake)
    _check_arrival(audit, manifest)
    _check_files(audit, manifest)
    with sql.connect() as db:
        for name in track(list(plan.snapshot.versions), "Checking inputs"):
            source = SOURCES[name]
            if _check_schema(audit, source):
                rows = plan.snapshot.view(db, audit.lake, name)
                _check_rows(audit, db, source, rows)
                if name in AWAITED:
                    _check_volume(audit, db, source, rows, manifest)
    return audit.conclude()


def _days_used(audit: Audit, source: str, day: date) -> list[date]:
    """The days of a source that one day's result rests on."""
    reach = 0 if source == SPEND.name else math.ceil(audit.plan.settings.attribution.reach_days)
    return clock.days_from(day - reach * clock.DAY, day)


def _empty(column: str) -> tuple[str, dict[str, str]]:
    return "expect_column_values_to_be_null", {"column": column}


def _check_arrival(audit: Audit, manifest: Manifest) -> None:
    plan = audit.plan
    feeds = [
        {"date": day, "feed": feed, "missing": missing}
        for day in audit.days
        for feed, missing in awaited(day, manifest, plan.settings, plan.unfinished).items()
    ]
    advice = "Deliver the data and run again, or give a feed that has ended an `until` date."
    audit.judge(
        pd.DataFrame(feeds), Check("arrival", *_empty("missing"), "data has not arrived", advice)
    )


def _check_files(audit: Audit, manifest: Manifest) -> None:
    stopped = [
        {
            "date": day,
            "data_date": at_fault,
            "file": record.file,
            "stopped": record.message,
            "written_at": record.modified_at,
        }
        for record in manifest.stopped
        for day in audit.days
        for at_fault in {*(record.days or [day])} & {*_days_used(audit, record.source, day)}
    ]
    advice = "Mend the file or take it out of the inbox."
    why = "a file that it needs was stopped"
    audit.judge(pd.DataFrame(stopped), Check("stopped_files", *_empty("stopped"), why, advice))

    lossy = [
        {"date": day, "file": record.file, "bad_rows": record.bad_rows}
        for record in manifest.live.values()
        for day in {*record.days} & {*audit.days}
    ]
    why = "rows are in quarantine"
    audit.judge(
        pd.DataFrame(lossy), Check("quarantine", *within("bad_rows", 0, 0), why, blocks=False)
    )

    if began := min((day for r in manifest.of("touchpoints") for day in r.days), default=None):
        early = [
            {"date": day, "log_begins": began if _days_used(audit, "", day)[0] < began else None}
            for day in audit.days
        ]
        why = "the log begins inside the lookback, so journeys may lack their first touches"
        audit.judge(pd.DataFrame(early), Check("history", *_empty("log_begins"), why, blocks=False))


def _check_schema(audit: Audit, source: Source) -> bool:
    table = source.table
    stored = audit.lake.stored_schema(table, audit.plan.snapshot.versions[source.name])
    found = {field.name: str(field.type) for field in stored}
    columns = [
        {"date": day, "column": f.name, "declared": str(f.type), "found": found.get(f.name, "none")}
        for day in audit.days
        for f in table.schema
    ]
    equal = "expect_column_pair_values_to_be_equal", {"column_A": "declared", "column_B": "found"}
    why = "the table's columns are not as declared"
    return audit.judge(pd.DataFrame(columns), Check(f"{table.name}.schema", *equal, why, REBUILD))


def _check_rows(audit: Audit, db: sql.Connection, source: Source, rows: str) -> None:
    zone, days = audit.plan.settings.timezone, f"{sql.texts(audit.days)}::DATE[]"
    if source.time == "timestamp":
        key = ["date", "identity"] if source.id else []
        batch = f"""SELECT *, {sql.local_day("timestamp", zone)} AS date,
                {source.identity} AS identity
            FROM {rows} WHERE {sql.during("timestamp", audit.days[0], audit.days[-1], zone)}"""
    elif source.time:
        key, batch = ["feed", "file", "line"], f"FROM {rows}"
    else:  # it bears on every day, and is judged with the last
        key, batch = [], f"SELECT *, DATE '{audit.days[-1]}' AS date FROM {rows}"
    batch = sql.view(db, f"FROM ({batch}) WHERE date IN {days}")
    audit.judge_table(db, source.table, batch, key, REBUILD)


def _check_volume(
    audit: Audit, db: sql.Connection, source: Source, rows: str, manifest: Manifest
) -> None:
    settings, limits = audit.plan.settings, audit.plan.settings.checks
    uses = pd.DataFrame(
        [(day, used) for day in audit.days for used in _days_used(audit, source.name, day)],
        columns=["date", "data_date"],
    )
    first, last = min(uses["data_date"]), audit.days[-1]
    counted = volumes.daily_volumes(db, source, rows, first, last, settings.timezone)
    judged = []
    for name, feed in Feeds(settings).items():
        held = [day for r in manifest.of(source.name) if r.feed == name for day in r.days]
        # Days after a feed's last one have not arrived, which is another check's finding.
        if held and (days := clock.days_from(first, min(last, max(held), feed.until or last))):
            own = counted[counted["feed"] == name]
            judged += [{"feed": name, **row} for row in volumes.against_usual(own, min(held), days)]
    if not judged:
        return
    frame = uses.merge(pd.DataFrame(judged))
    frame["ratio"] = frame["volume"] / frame["usual"].clip(lower=1)
    shown = ["date", "data_date", "feed", "volume", "usual"]
    today = frame[frame["date"] == frame["data_date"]]

    sizeable = today[today[["volume", "usual"]].max(axis=1) >= limits.usual_rows]
    bounds = within("ratio", 1 / limits.volume_factor, limits.volume_factor)
    why = "the volume is far from that of recent same weekdays"
    audit.judge(sizeable[[*shown, "ratio"]].round(2), Check("volume", *bounds, why, blocks=False))
    if source is SPEND:  # pausing a campaign is no fault
        return
    busy = frame[frame["least_usual"] >= limits.usual_rows]
    busy = busy[shown].assign(ratio=(busy["volume"] / busy["least_usual"]).round(4))
    why, advice = "a day that it needs has almost no rows", "Deliver that day's file."
    audit.judge(
        busy, Check("missing_data", *within("ratio", limits.missing_below, None), why, advice)
    )

    steady = today[today[["volume", "usual"]].min(axis=1) >= 4 * limits.usual_rows]
    why = "the mix of channels has shifted"
    drift = Check("drift", *within("drift", None, limits.max_drift), why, blocks=False)
    audit.judge(steady[[*shown, "drift"]].round(3), drift)
