"""Wall time of each command, with start-up, on the demo's workspace and on one ten times its size.

python -m benchmarks.commands [workspaces | dags | backfill | small_files]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import duckdb

from benchmarks.logs import LogShape
from benchmarks.speed import TOUCHLINE
from tests.orchestration.live import DAILY, HOURLY, WEEKLY, Up
from touchline import clock


def seconds(*words, workspace=None):
    began = time.perf_counter()
    command = [TOUCHLINE, *map(str, words), *(["--workspace", workspace] if workspace else [])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return time.perf_counter() - began


def ago(days):
    return clock.now().date() - days * clock.DAY


def show(title, *times):
    print(f"| {title} | {' | '.join(f'{own:.1f}' for own in times)} |", flush=True)


def workspaces(folder):
    show("`--help`", seconds("--help"))
    show(
        "`attribute`, 10,000 rows",
        seconds("attribute", LogShape(10_000, suffix="csv").write(folder)),
    )
    show("`demo`", seconds("demo", folder / "demo"))
    roots = {users: folder / str(users) for users in (20_000, 200_000)}
    show("`simulate`", *(seconds("simulate", root, "--users", n) for n, root in roots.items()))
    for title, words in {
        "`run daily`, ingesting everything": ["run", "daily", "--date", ago(2)],
        "`run daily`": ["run", "daily", "--date", ago(1)],
        "`run hourly`, with training": ["run", "hourly", "--hour", f"{ago(1)}T11:00"],
        "`run hourly`": ["run", "hourly", "--hour", f"{ago(1)}T12:00"],
        **{
            f"`run weekly --part {part}`": ["run", "weekly", "--date", ago(1), "--part", part]
            for part in ("ctr", "budget", "bids")
        },
        "`status`": ["status"],
        "`credit`": ["credit", "--from", ago(2), "--to", ago(1)],
        "`query`": ["query", "SELECT channel, count(*) FROM touchpoints GROUP BY 1"],
        "`show`": ["show", "channel_credit"],
        "`verdicts`": ["verdicts"],
        "`plan`": ["plan"],
        "`report`": ["report"],
        "`run maintenance`": ["run", "maintenance"],
        "`forget`": ["forget", "u1"],
    }.items():
        show(title, *(seconds(*words, workspace=root) for root in roots.values()))


def dags(folder):
    """From a trigger to the end of its run, under `touchline up` with the schedules off."""
    runs = {
        "ingesting everything": (DAILY, {"day": str(ago(2))}),
        "the next day": (DAILY, {"day": str(ago(1))}),
        "with training": (HOURLY, {"hour": f"{ago(1)}T11:00"}),
        "the next hour": (HOURLY, {"hour": f"{ago(1)}T12:00"}),
        "all three parts": (WEEKLY, {"day": str(ago(1))}),
    }
    quiet, times = os.environ | {"AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False"}, defaultdict(list)
    for users in (20_000, 200_000):
        seconds("simulate", root := folder / f"dags{users}", "--users", users)
        began = time.perf_counter()
        with Up(root, environment=quiet) as up:
            times["`up`, until it is ready"].append(time.perf_counter() - began)
            for title, (dag, form) in runs.items():
                began, tasks = time.perf_counter(), up.trigger(dag=dag, **form)
                times[f"`{dag}`, {title}"].append(time.perf_counter() - began)
                assert {state for state, _ in tasks.values()} == {"success"}, tasks
    for title, own in times.items():
        show(title, *own)


def backfill(folder):
    """One day, and then 90, each with the ingest of 150 days of logs."""
    for users in (20_000, 200_000):
        seconds("simulate", root := folder / f"backfill{users}", "--users", users, "--days", 150)
        for other in {"activity", "ad_logs", "campaign_events", "campaigns", "user_tags"}:
            shutil.rmtree(root / "inbox" / other)
        times = []
        for first in (1, 90):
            shutil.rmtree(root / "lake")
            times.append(
                seconds("run", "daily", "--from", ago(first), "--to", ago(1), workspace=root)
            )
        show(f"{users:,} users: one day, 90 days, and the ratio", *times, times[1] / times[0])


def small_files(folder):
    seconds("init", root := folder / "small")
    duckdb.sql(
        f"""COPY (
            SELECT *, epoch(timestamp)::BIGINT // 864 AS part
            FROM '{LogShape(300_000, text_ids=True).write(folder)}'
        ) TO '{root}/inbox/touchpoints/log' (FORMAT csv, PARTITION_BY part)"""
    )
    files = len(list((root / "inbox").rglob("*.csv")))
    times = (seconds("run", "daily", "--date", "2026-01-29", workspace=root) for _ in range(2))
    show(f"`run daily` on {files:,} CSV files: at first, and again", *times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (workspaces, dags, backfill, small_files):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(temporary))
