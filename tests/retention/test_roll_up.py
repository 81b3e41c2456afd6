"""The roll-up and the actuals against a count, row by row."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Site
from touchline import clock, sql
from touchline.lake import Lake
from touchline.pipelines.hourly.logs import LakeLogs
from touchline.pipelines.hourly.plan import make_plan
from touchline.retention.census import take_census
from touchline.retention.cohorts import Cohorts, Ratio
from touchline.retention.results import observed
from touchline.retention.tags import namings
from touchline.retention.users import Users
from touchline.settings import Retention

EVENTS = ["exposure", "exposure", "click", "purchase"]
DAYS = [
    ("America/New_York", date(2026, 3, 8), 23),
    ("America/New_York", date(2026, 11, 1), 25),
    ("Asia/Shanghai", date(2026, 3, 2), 24),
    ("Asia/Kolkata", date(2026, 3, 2), 24),
    ("America/Santiago", date(2026, 9, 6), 23),  # which has no 00:00
]


@cache
def alike_to_duckdb():
    """Two ids with one 64-bit hash."""
    ids = "SELECT 'user-00' || chr(a) || '-dev-00' || chr(b) AS id FROM letters l(a), letters r(b)"
    return duckdb.sql(
        f"""WITH letters AS (SELECT range::INT FROM range(97, 123))
        SELECT list(id ORDER BY id)[:2] FROM ({ids}) GROUP BY hash(id) ORDER BY count(*) DESC, 1"""
    ).fetchall()[0][0]


def random_logs(seed, day):
    """Times fall on quarter hours, so that many sit exactly on a cut-off."""
    random, noon = np.random.default_rng(seed), datetime(*day.timetuple()[:3], 12, tzinfo=UTC)

    def rows(count, quarters, **choices):
        times = [noon + timedelta(minutes=15 * int(n)) for n in random.integers(*quarters, count)]
        chosen = {name: random.choice(values, count) for name, values in choices.items()}
        return pd.DataFrame({"timestamp": times, **chosen})

    users = ["7", "007", *(f"u{n}" for n in range(10)), *alike_to_duckdb()]
    events = rows(
        250, (-90, 90), user_id=users, campaign=["a", "b"], event=EVENTS, bucket=["x", "y"]
    )
    tags = rows(12, (-200, 200), user_id=users, city=["Oslo", "上海", ""])
    tags["date"] = tags.pop("timestamp").dt.date.mask(random.random(12) < 0.3)
    return events, rows(60, (-200, 300), user_id=users), tags.drop_duplicates(["user_id", "date"])


def counted(events, activity, tags, day, zone):
    """{(cut-off, campaign, tag, value, bucket): counts}"""

    def local(time):
        return time.astimezone(ZoneInfo(zone))

    city, holders = {}, defaultdict(set)
    for row in sorted(tags.itertuples(), key=lambda r: date.min if pd.isna(r.date) else r.date):
        if pd.isna(row.date) or row.date <= day:
            city[row.user_id] = row.city
            holders[row.city].add(row.user_id)
    city |= {user: "(other)" for user, own in city.items() if own and len(holders[own]) == 1}
    back = {
        r.user_id for r in activity.itertuples() if local(r.timestamp).date() == day + clock.DAY
    }
    today = [row for row in events.itertuples() if local(row.timestamp).date() == day]
    around = pd.date_range(day - clock.DAY, day + 2 * clock.DAY, freq="15min", tz="UTC")
    ends = [
        t for t in around if not local(t).minute and local(t - timedelta(seconds=1)).date() == day
    ]
    counts = defaultdict(Counter)
    for end in ends:
        rows = [row for row in today if row.timestamp < end]
        members = {(r.user_id, r.campaign, r.bucket) for r in rows if r.event == "exposure"}
        for user, campaign, bucket in members:
            own = Counter(r.event for r in rows if (r.user_id, r.campaign) == (user, campaign))
            segments = [("(all)", "(all)"), *[("city", city.get(user) or "(missing)")] * bool(city)]
            for segment in segments:
                counts[end, campaign, *segment, bucket].update(
                    {"exposed_users": 1, "retained_users": user in back}
                    | {f"{event}_events": n for event, n in own.items()}
                    | {f"{event}_users": 1 for event in own if event != "exposure"}
                )
    return len(ends), {key: +own for key, own in counts.items()}


def rolled_up(site, day):
    workspace, counts = site.workspace, defaultdict(Counter)
    ends = clock.cutoffs(day, workspace.settings.timezone)
    with sql.connect() as db:
        logs = LakeLogs(db, Lake(workspace), make_plan(workspace, ends))
        census = take_census(Users(logs, day, day + clock.DAY), day, site.root / "members")
    for files in census.files.values():
        for _, rows in observed(Cohorts(files, Ratio.declared(Retention())), np.arange(len(ends))):
            for row in rows.to_pylist():
                key = tuple(row[c] for c in ("as_of", "campaign", "tag", "tag_value", "bucket"))
                if row["tag"] != "activity_level":
                    counts[key] |= {
                        c: n for c, n in row.items() if c.endswith(("_users", "_events"))
                    }
                clicked = row.get("click_users", 0) / row["exposed_users"]
                assert row.get("click_through", clicked) == clicked
    return {key: +own for key, own in counts.items()}


@pytest.mark.parametrize(("zone", "day", "hours"), DAYS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), shard=st.sampled_from([1000, 20]))
def test_it_equals_a_brute_force_count(tmp_path_factory, zone, day, hours, seed, shard):
    site, (events, activity, tags) = Site(tmp_path_factory.mktemp("w")), random_logs(seed, day)
    site.configure(top=f"timezone = '{zone}'")
    for source, rows in {
        "campaign_events": events,
        "activity": activity,
        "user_tags": tags,
    }.items():
        site.drop(f"{source}/all.csv", rows)
    site.ingest()
    site.configure(top=f"timezone = '{zone}'\nshard_rows = {shard}")
    assert counted(events, activity, tags, day, zone) == (hours, rolled_up(site, day))


def labelled(values, people=None, **rules):
    texts = pa.array(list(map(str, values)))
    given = pa.table({"tag": texts, "person": people or np.arange(len(texts))})
    with sql.connect() as db:
        rows = f"(SELECT *, NULL::DATE AS date FROM {sql.register(db, given)})"
        naming = namings(db, rows, date(2026, 3, 1), Retention(**rules))["tag"]
    return Counter(naming.labels[code] for code in naming.code(texts))


@pytest.mark.parametrize(
    ("values", "rules", "expected"),
    [
        (
            [*range(1, 101), "", "NULL"],
            {},
            {
                "under 20": 19,
                "20 to under 50": 30,
                "50 to under 80": 30,
                "80 or more": 21,
                "(missing)": 2,
            },
        ),
        ([0] * 80 + [*range(5, 25)], {}, {"under 5": 80, "5 or more": 20}),
        ([1, 1, 2, 2, 3], {}, {"1": 2, "2": 2, "(other)": 1}),
        (
            [1, 2, 30, "old"],
            {"bins": {"Tag": [2.5]}},
            {"under 2.5": 2, "2.5 or more": 1, "(other)": 1},
        ),
        ([f"0{n}" for n in range(20)] * 2, {}, {f"0{n}": 2 for n in range(20)}),
        (["Male", "male", "Male", "NA", "NA"], {}, {"Male": 3, "NA": 2}),
        (["ann@example.com"] * 3 + ["a", "a"], {"people": [1, 1, 1, 1, 2]}, {"(other)": 3, "a": 2}),
        ([f"{n}@example.com" for n in range(200)], {}, {"(other)": 200}),
        (
            [0] * 100_000 + [*range(1, 700_001)],  # more values than are counted
            {},
            {
                "under 100000": 199_999,
                "100000 to under 300000": 200_000,
                "300000 to under 500000": 200_000,
                "500000 or more": 200_001,
            },
        ),
        (list("aaabbccd"), {"max_tag_values": 2}, {"a": 3, "b": 2, "(other)": 3}),
    ],
)
def test_a_tag_has_a_few_values(values, rules, expected):
    assert labelled(values, **rules) == expected


@pytest.mark.parametrize(
    ("text", "zone", "instants"),
    [
        ("2026-03-02T11:00", "Asia/Kolkata", ["03-02 05:30"]),
        ("2026-03-02 24:00", "UTC", ["03-03 00:00"]),
        ("2026-11-01T01:00", "America/New_York", ["11-01 05:00", "11-01 06:00"]),
        ("2026-11-01T01:00-05:00", "America/New_York", ["11-01 06:00"]),
        ("2026-03-08T02:00", "America/New_York", ["03-08 07:00"]),
        ("2026-09-06T00:00", "America/Santiago", ["09-06 04:00"]),
    ],
)
def test_an_hour_is_named_in_local_time(text, zone, instants):
    cutoffs = clock.named_cutoffs(text, zone)
    assert [f"{cutoff:%m-%d %H:%M}" for cutoff in cutoffs] == instants
    assert all(clock.named_cutoffs(clock.hour_name(c, zone), zone) == [c] for c in cutoffs)
