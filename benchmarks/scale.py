"""The daily job's time and memory as the log grows and the lake ages, and the price of a sample.

python -m benchmarks.scale [size | spark | age | sample]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks.logs import LogShape
from benchmarks.speed import TOUCHLINE, alone
from touchline import clock
from touchline.pipelines.period import period_credit
from touchline.simulate.exports import as_logs
from touchline.simulate.markets import simulate_market
from touchline.workspace import Workspace

DAY = "2026-01-30"


def daily(workspace, days=("--date", DAY)):
    """Seconds, and the peak memory in GB."""
    began = time.perf_counter()
    command = [TOUCHLINE, "run", "daily", *days, "--workspace", workspace]
    with tempfile.TemporaryFile("w+") as messages:
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=messages).pid, 0)
        messages.seek(0)
        assert not status, messages.read()
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def workspace_with(folder, settings=""):
    shutil.rmtree(root := folder / "workspace", ignore_errors=True)
    (Workspace.create(root).root / "touchline.toml").write_text(settings)
    return root


def twice(folder, shape, settings=""):
    root = workspace_with(folder, settings)
    (root / f"inbox/touchpoints/log.{shape.suffix}").symlink_to(alone(shape.write, folder))
    figures = " | ".join("{:.0f} s, {:.1f} GB".format(*daily(root)) for _ in range(2))
    print(f"| {shape} {settings} | {figures} |", flush=True)


def size(folder):
    print("| log | with ingest | already ingested |")
    for shape in (LogShape(10**7), LogShape(10**8), LogShape(10**8, text_ids=True, suffix="csv")):
        twice(folder, shape)


def spark(folder):
    """In local mode. The memory is the driver's alone."""
    for touches in (10**7, 10**8):
        twice(folder, LogShape(touches), "engine = 'spark'")


def age(folder):
    """30,000 touches a day. The run also ingests its own day."""
    for days in (100, 1500):
        root = workspace_with(folder)
        for name, first, count in (("past", 1, days), ("day", 0, 1)):
            duckdb.sql(
                f"""COPY (
                    SELECT hash(d, n) % 500000 AS user_id, 'channel_' || n % 12 AS channel,
                        TIMESTAMP '{DAY}' - to_days(d::INT) + to_seconds(n * 2) AS timestamp,
                        CASE WHEN hash(n, d) % 77 = 0 THEN 50 END AS value
                    FROM range({first}, {first + count}) a(d), range(30000) b(n)
                ) TO '{root}/inbox/touchpoints/{name}.parquet'"""
            )
            seconds, _ = daily(root, ("--date", str(pd.Timestamp(DAY).date() - first * clock.DAY)))
        print(f"| {days} days | {seconds:.1f} s |", flush=True)


def sample(folder):
    """The share of a day's credit that moves when the models learn from a sample."""
    for market in ("additive", "funnel"):
        logs = as_logs(
            simulate_market(market, 500_000, 30, 1), pd.Timestamp("2026-01-01T00:00Z"), 1
        )
        touches, credit = len(logs["touchpoints"]), []
        for most in (touches, touches // 4):
            root = workspace_with(folder, f"attribution = {{ fit_touches = {most} }}")
            for source in ("touchpoints", "conversions", "identities"):
                logs[source].to_parquet(root / "inbox" / source / "log.parquet")
            daily(root)
            rows = period_credit(Workspace.open(root), [pd.Timestamp(DAY).date()], ()).to_pandas()
            credit.append(rows.set_index(["model", "channel"])["conversions"])
        moved = (credit[0] - credit[1]).abs().groupby("model").sum() / credit[0].groupby(
            "model"
        ).sum()
        print(f"| {market}, {touches:,} touches | {(moved / 2).round(4).to_dict()} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (size, spark, age, sample):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(temporary))
