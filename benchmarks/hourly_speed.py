"""Times the hourly job on 10M events, beside roll-ups in pandas and DuckDB on the same files."""

import shutil
import sys
import tempfile
from datetime import date
from pathlib import Path
from statistics import median

from benchmarks.speed import alone, measured

ROUNDS = 3
EVENTS, USERS, CAMPAIGNS, HISTORY = 10_000_000, 1_000_000, 100, 7
LARGE_DAY = 50_000_000, 10_000_000, 2  # events, users and earlier days
TAGS = {"gender": 3, "age_band": 6, "city": 20, "platform": 3, "tier": 4, "source": 8}
KINDS = ["exposure", "page_view", "click", "purchase", "publish", "coupon_use"]
DAY = date(2026, 3, 10)


def write(folder, events=EVENTS, users=USERS, history=HISTORY):
    """Every day is as large as the timed one. Each has a use for half of its events."""
    from touchline import clock, sql
    from touchline.pipelines.intake import ingest
    from touchline.workspace import Workspace

    workspace = Workspace.create(folder)

    def copy(query, source, name):
        db.execute(f"COPY ({query}) TO '{workspace.inbox / source / name}.parquet'")

    with sql.connect() as db:
        tags = ", ".join(f"'v' || hash(range, '{t}') % {n} AS {t}" for t, n in TAGS.items())
        copy(f"SELECT md5(range::VARCHAR) AS user_id, {tags} FROM range({users})", "user_tags", "a")
        for day in clock.days_from(DAY - history * clock.DAY, DAY):
            rows = f"""SELECT range AS n, hash(n, '{day}') % {users} AS user,
                    md5(user::VARCHAR) AS user_id,
                    TIMESTAMP '{day}' + to_seconds((hash(n, 1, '{day}') % 86400)::INT) AS timestamp,
                    hash(md5(user || '-' || hash(n, 2) % 2)) % {CAMPAIGNS} AS number
                FROM range({events})"""
            kind = f"{KINDS}[[1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6][1 + (hash(n, 3) % 12)::INT]]"
            copy(
                f"""SELECT user_id, timestamp, 'campaign_' || number AS campaign, {kind} AS event,
                    ['control', 'treated'][1 + (hash(user_id || number) % 2)::INT] AS bucket
                FROM ({rows})""",
                "campaign_events",
                str(day),
            )
            present = f"hash(user_id || '{day}') % 100 < hash(user_id) % 100"
            copy(f"SELECT user_id, timestamp FROM ({rows}) WHERE {present}", "activity", str(day))
            ingest(workspace)


def _files(folder):
    from touchline.lake import Lake
    from touchline.tables.sources import CAMPAIGN_EVENTS, USER_TAGS
    from touchline.workspace import Workspace

    lake = Lake(Workspace.open(folder))
    return lake.open(CAMPAIGN_EVENTS.table).on([DAY]).files, lake.open(USER_TAGS.table).files


def duckdb_roll_up(folder):
    import duckdb
    import pandas  # noqa: F401  (imports are left out)

    (events, tags), others = _files(folder), KINDS[1:]
    counts = ", ".join(f"count(*) FILTER (event = '{kind}') AS {kind}" for kind in KINDS)
    sums = ", ".join(f"sum({kind}) AS {kind}_events, count_if({kind} > 0)" for kind in others)
    sets = ", ".join(f"(campaign, bucket, {tag})" for tag in TAGS)
    query = f"""SELECT campaign, bucket, {", ".join(TAGS)}, count(*) AS exposed_users, {sums}
        FROM (SELECT user_id, campaign, bucket, {counts} FROM read_parquet({events}) GROUP BY ALL)
        LEFT JOIN read_parquet({tags}) USING (user_id)
        WHERE exposure > 0 GROUP BY GROUPING SETS ((campaign, bucket), {sets})"""
    duckdb.execute("SET enable_progress_bar = false")
    return measured(lambda: _totals(duckdb.sql(query).to_arrow_table().to_pandas()))


def pandas_roll_up(folder):
    import pandas as pd

    events, tags = _files(folder)

    def work():
        key = ["user_id", "campaign", "bucket"]
        log = pd.concat(pd.read_parquet(file, columns=[*key, "event"]) for file in events)
        state = (
            pd.get_dummies(log["event"], dtype="int32")
            .groupby([log[k] for k in key], sort=False)
            .sum()
        )
        state = state[state["exposure"] > 0]
        state = state.add_suffix("_events").join((state > 0).add_suffix("_users")).reset_index()
        counts = [column for column in state if column not in key]
        state = state.merge(pd.concat(pd.read_parquet(file) for file in tags), how="left")
        parts = [
            state.groupby([*key[1:], *tag])[counts].sum() for tag in ([], *([t] for t in TAGS))
        ]
        return _totals(pd.concat(parts).rename(columns={"exposure_users": "exposed_users"}))

    return measured(work)


def our_roll_up(folder, slots):
    """The baselines' work alone: no history, so no `activity_level`."""
    import numpy as np
    import pyarrow as pa

    from touchline import arrays, clock, sql
    from touchline.lake import Lake
    from touchline.pipelines.hourly.logs import LakeLogs
    from touchline.pipelines.intake import Manifest
    from touchline.pipelines.snapshot import Run, Snapshot
    from touchline.retention.census import take_census
    from touchline.retention.cohorts import Cohorts, Ratio
    from touchline.retention.results import observed
    from touchline.retention.users import Users
    from touchline.settings import Settings
    from touchline.workspace import Workspace

    def work():
        lake, settings, end = Lake(Workspace.open(folder)), Settings(), clock.day_end(DAY, "UTC")
        run = Run(settings=settings, snapshot=snapshot(lake), unfinished=[])
        with sql.connect() as db:
            logs = LakeLogs(db, lake, run)
            logs.active_users, logs.tracks_use = lambda _: {}, False
            files = take_census(Users(logs, DAY, DAY), DAY, Path(members)).files

        def roll_up(name):
            cohorts = Cohorts(files[name], Ratio.declared(settings.retention))
            return next(observed(cohorts, np.array(slots)))[1]

        parts = arrays.at_once(*(lambda name=name: roll_up(name) for name in files))
        rows = pa.concat_tables(parts).to_pandas()
        return _totals(rows[rows["as_of"] == end])

    def snapshot(lake):
        from touchline.tables.sources import CAMPAIGN_EVENTS, USER_TAGS

        return Snapshot.take(lake, Manifest.read(lake), [CAMPAIGN_EVENTS, USER_TAGS])

    with tempfile.TemporaryDirectory() as members:
        return measured(work)


def _totals(rows):
    return len(rows), int(rows["exposed_users"].sum()), int(rows["click_events"].sum())


def whole_run(folder, hours):
    import lightgbm  # noqa: F401

    from touchline import clock
    from touchline.pipelines import hourly
    from touchline.quality.gate import Gate  # noqa: F401  (imports are left out)
    from touchline.tables import HOURLY_RESULTS
    from touchline.workspace import Workspace

    for name in ("hourly_runs", *(table.name for table in HOURLY_RESULTS)):
        shutil.rmtree(folder / "lake" / name, ignore_errors=True)
    return measured(lambda: hourly.run(Workspace.open(folder), clock.cutoffs(DAY, "UTC")[-hours:]))


def large_day(folder):
    if not (folder / "lake").exists():
        alone(write, folder, *LARGE_DAY)
    for title in ("a large day's first run", "its next run"):
        seconds, memory, _ = alone(whole_run, folder, 1)
        print(f"| {title} | {seconds:.0f} | {memory / 2**20:.2f} |", flush=True)


def usual_day(folder):
    if not (folder / "lake").exists():
        alone(write, folder)
    seconds, memory, _ = alone(whole_run, folder, 1)
    print("| work | seconds | GB |\n| --- | --- | --- |")
    print(
        f"| the day's first run, with training | {seconds:.1f} | {memory / 2**20:.2f} |", flush=True
    )
    races = {
        "roll-up in pandas": (pandas_roll_up, folder),
        "roll-up in DuckDB": (duckdb_roll_up, folder),
        "roll-up in Touchline": (our_roll_up, folder, [23]),
        "the same, all 24 cut-offs": (our_roll_up, folder, list(range(24))),
        "a whole run": (whole_run, folder, 1),
        "a day's backfill with forecasts": (whole_run, folder, 24),
    }
    rounds = [{title: alone(*race) for title, race in races.items()} for _ in range(ROUNDS)]
    assert len({run[2] for run in rounds[0].values()} - {None}) == 1, "answers differ"
    for title in races:
        seconds, memory, _ = zip(*(runs[title] for runs in rounds), strict=True)
        print(f"| {title} | {median(seconds):.1f} | {max(memory) / 2**20:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(sys.argv[1] if sys.argv[1:] else temporary)
        usual_day(root / "usual")
        large_day(root / "large")
