"""Whatever stops a job, readers see the old rows or the new, and the next run heals the lake."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from itertools import count

import pandas as pd
import pytest

from tests.ctr.logs import company_log
from tests.pipelines.test_weekly_budget import small_logs
from tests.support import CHECKOUT, Site, march
from touchline import RunError, clock
from touchline.pipelines import daily, hourly
from touchline.pipelines.registry import Registry

TOUCHES = "user_id,timestamp,channel,value\n"
# CI kills at every so many writes. With 1, it tries them all.
STRIDE = int(os.environ.get("KILL_STRIDE", "11"))


@pytest.fixture(scope="module")
def killing():
    """Runs a command that dies at its nth write. False if it made fewer, and ended well."""
    command = [sys.executable, "-m", "tests.pipelines.killing"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=CHECKOUT, **pipes) as process:

        def run(nth, words):
            print(json.dumps([nth, words]), file=process.stdin, flush=True)
            code = int(process.stdout.readline())
            assert code in (0, -9)
            return code == -9

        yield run


def changed_day(site):
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,a,5\nv,2026-03-02 09:00,b,7\n")
    site.run(march(1))
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,c,6\nv,2026-03-02 09:00,b,7\n")
    read = [
        "SELECT user_id, channel FROM touchpoints",
        "FROM channel_credit",
        "FROM conversion_credit",
    ]
    return ["run", "daily", "--date", "2026-03-02"], read


def late_events(site):
    def events(users, hour):
        rows = "".join(f"u{n},2026-03-01 {hour}:00,sale,exposure\n" for n in users)
        return f"user_id,timestamp,campaign,event\n{rows}"

    site.drop("campaign_events/1.csv", events(range(30), "08"))
    site.hourly("2026-03-01T10:00")
    site.drop("campaign_events/2.csv", events(range(30, 50), "09"))
    read = [
        "SELECT count(*) FROM campaign_events",
        "SELECT as_of, exposed_users FROM cohort_hourly",
    ]
    return ["run", "hourly", "--hour", "2026-03-01T11:00"], read


def first_plan(site):
    site.configure("[budget]\nmodel = 'last_touch'")
    site.fill(small_logs())
    site.ingest()
    read = [
        "SELECT method, channel, budget, replay FROM budget_plan",
        "SELECT count(*) FROM lift_bids",
    ]
    return ["run", "weekly", "--date", "2026-02-25"], read


def first_model(site):
    site.drop("ad_logs/1.csv", company_log(600))
    site.ingest()
    return ["run", "weekly", "--date", "2026-02-25"], [
        "SELECT DISTINCT date, model FROM ctr_scores"
    ]


def person(site):
    site.drop("identities/1.csv", "anonymous_id,user_id\nu,jo\n")
    changed_day(site)
    read = [
        f"SELECT count(*) FROM {table}"
        for table in ("touchpoints", "identities", "conversion_credit")
    ]
    return ["forget", "jo"], read


def upkeep(site):
    read = changed_day(site)[1]
    site.run(march(2))
    return ["run", "maintenance"], read


@pytest.mark.long
@pytest.mark.xdist_group("faults")
@pytest.mark.parametrize("job", [changed_day, late_events, first_plan, first_model, person, upkeep])
def test_kill_9_at_any_write(site, tmp_path, killing, job):
    words, queries = job(site)

    def seen(own):
        return [sorted(own.rows(query), key=str) for query in queries]

    def copy(name):
        own = Site(tmp_path / name)
        shutil.copytree(site.root, own.root, dirs_exist_ok=True)
        return own, [*words, "--workspace", str(own.root)]

    whole, command = copy("whole")
    assert not killing(0, command)
    old, new = seen(site), seen(whole)
    assert old != new or job is upkeep
    for nth in count(2, STRIDE):
        own, command = copy(str(nth))
        if not killing(nth, command):
            break
        assert all(now in both for now, *both in zip(seen(own), old, new, strict=True)), nth
        assert not killing(0, command)
        assert (seen(own), own.status("stale"), own.status("failed")) == (new, [], []), nth
        assert bool(Registry.at(own.root, "ctr").champion) == (job is first_model)
    assert nth > 2


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]).returncode:
        pytest.skip("this user may not mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, small_disk, cli):
    site = Site(tmp_path / "site", f"lake = '{small_disk}/lake'")
    words, _ = changed_day(site)
    filler, failures = small_disk / "filler", 0
    # Each try gets further, until one has room enough.
    for room in range(0, 2**20, 50_000):
        filler.unlink(missing_ok=True)
        filler.write_bytes(bytes(max(shutil.disk_usage(small_disk).free - room, 0)))
        said = cli(*words, "--workspace", site.root, status=(0, 1)).err
        assert site.credit() in ({"a": 1}, {"b": 1, "c": 1})
        if "Error" not in said:
            break
        assert "No space left" in said
        failures += 1
    assert failures > 2
    assert (site.credit(), site.status("stopped"), site.status("stale")) == (
        {"b": 1, "c": 1},
        [],
        [],
    )
    assert site.rows("SELECT count(*) FROM touchpoints") == [(2,)]


@pytest.mark.parametrize("name", ["log.parquet", "log.csv.gz"])
def test_a_file_cut_short_keeps_its_old_rows_and_blocks_until_it_is_whole(site, name):
    def saved(users):
        rows = {
            "user_id": range(users),
            "timestamp": "2026-03-01 09:00",
            "channel": "a",
            "value": 1,
        }
        frame = pd.DataFrame(rows)
        return gzip.compress(frame.to_csv().encode()) if "gz" in name else frame.to_parquet()

    site.drop(f"touchpoints/{name}", saved(10))
    site.run(march(1))
    site.drop(f"touchpoints/{name}", saved(5000)[:-500])
    with pytest.raises(RunError, match="cut short"):
        site.run(march(1))
    assert site.credit() == {"a": 10}
    site.drop(f"touchpoints/{name}", saved(5000))
    site.run(march(1))
    assert site.credit() == {"a": 5000}


def test_the_first_scheduled_runs_after_three_days_make_all_that_was_missed(site):
    days = range(1, 6)
    site.drop(
        "touchpoints/1.csv", TOUCHES + "".join(f"u,2026-03-0{d} 09:00,c{d},5\n" for d in days)
    )
    events = "".join(f"u,2026-03-0{day} 00:30,sale,exposure\n" for day in days)
    site.drop("campaign_events/1.csv", f"user_id,timestamp,campaign,event\n{events}")
    site.run(march(1))
    site.hourly("2026-03-02T01:00")
    workspace, [hour] = site.workspace, clock.named_cutoffs("2026-03-05T02:00", "UTC")
    for job, due in ((daily, march(4)), (hourly, hour)):
        plan = job.make_plan(workspace, [due], fill_gaps=True)
        for step in job.STEPS.values():
            plan = step(workspace, plan)
    assert site.credit() == {"c1": 1, "c2": 1, "c3": 1, "c4": 1}
    counts = "SELECT count(DISTINCT as_of), count(*), max(exposed_users) FROM cohort_hourly"
    assert site.rows(counts) == [(74, 74, 1)]
