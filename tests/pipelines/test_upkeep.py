import io
import json
import os
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.ctr.logs import company_log
from tests.support import Site, march
from touchline import InputError, RunError, clock, storage
from touchline.lake import Lake
from touchline.pipelines import daily, maintenance, weekly
from touchline.pipelines.ctr.version import Version
from touchline.pipelines.intake import run as intake_run
from touchline.pipelines.registry import Registry
from touchline.tables import SOURCES, TABLES

TOUCHES = "user_id,timestamp,channel,value\n"


@pytest.fixture(
    params=[
        "disk",
        pytest.param("s3", marks=[pytest.mark.long, pytest.mark.xdist_group("engines")]),
    ]
)
def anywhere(request, site, tmp_path):
    if request.param == "disk":
        return site
    request.getfixturevalue("s3")
    return Site(tmp_path, f"lake = 's3://growth/{tmp_path.name}'")


def files_that_hold(site, text):
    root, found = site.workspace.lake, []
    for name in storage.files_under(root):
        content = (root / name).read_bytes()
        if name.endswith(".parquet"):
            content += str(pq.read_table(io.BytesIO(content)).to_pylist()).encode()
        found += [name] * (text.encode() in content)
    return found


def test_a_forgotten_person_is_in_no_file_and_stays_out(anywhere, cli):
    site, who = anywhere, ["aaa|jo@example.com", "zzz-cookie", "order-of-jo"]
    site.configure(top="max_bad_share = 0.5")
    rows = f"{who[1]},2026-03-01 09:00,search,\nkim,2026-03-01 09:00,email,\n{who[0]},never,x,\n"
    site.drop("touchpoints/1.csv", TOUCHES + rows)
    site.drop("identities/1.csv", f"anonymous_id,user_id\n{who[1]},{who[0]}\nc2,kim\n")
    orders = f"{who[0]},2026-03-01 10:00,5,{who[2]}\n{who[0]},2026-03-01 11:00,5,\n"
    orders += "kim,2026-03-01 10:00,7,\n"
    site.drop("conversions/1.csv", f"user_id,timestamp,value,conversion_id\n{orders}")
    site.drop("user_tags/1.csv", f"user_id,city\n{who[0]},Oslo\nkim,Bonn\n")
    site.run(march(1))
    site.run(march(1))
    before = site.credit()
    assert all(files_that_hold(site, text) for text in who)

    erased = cli.rows("forget", who[0], "--workspace", site.root)
    assert {"table": "conversion_credit", "rows": 2} in erased
    assert [files_that_hold(site, text) for text in who] == [[]] * 3
    assert site.credit() == before
    assert site.rows("SELECT user_id, city FROM user_tags") == [("kim", "Bonn")]

    site.drop("touchpoints/1.csv", TOUCHES + rows + f"{who[0]},2026-03-01 09:30,video,\n")
    site.drop("conversions/2.csv", f"user_id,timestamp,value,conversion_id\n{orders}")
    site.run(march(1))
    assert site.credit() == {"email": 1}
    assert [files_that_hold(site, text) for text in who] == [[]] * 3


def test_a_click_model_forgets_a_users_counts_and_profile(site, cli):
    log = company_log(1500).assign(user_id=np.arange(1500) % 50 + 7_770_000)
    site.drop("ad_logs/log.csv", log)
    site.drop("ad_logs/userid_profile.txt", "7770007\t1\t2\n7770002\t2\t3\n")
    weekly.run(site.workspace, march(1), ["ctr"])

    def known():
        tallies = Version(Registry.at(site.root, "ctr").path()).model.encoder.tallies
        return [any(user in tally.keys for tally in tallies) for user in (7770007, 7770002)]

    assert known() == [True, True]
    cli("forget", "7770007", "--workspace", site.root)
    assert known() == [False, True]
    assert files_that_hold(site, "7770007") == []


def test_maintenance_merges_files_and_changes_no_row(anywhere, monkeypatch):
    site = anywhere
    for n in range(3):
        site.drop(f"touchpoints/{n}.csv", f"{TOUCHES}u{n},2026-03-01 09:00,c{n},5\n")
        site.ingest()
    site.run(march(1))
    path = site.drop("touchpoints/cut short.csv", f"{TOUCHES}u9,2026-03-01 09:00,c9,5\n")
    with monkeypatch.context() as patch:
        patch.setattr(intake_run, "_quarantine", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.ingest()
    path.unlink()
    kept = [name for name in TABLES if "touchpoints" not in name]
    before = [site.rows(f"FROM {name} ORDER BY ALL") for name in kept]
    maintenance.run(site.workspace)
    assert [site.rows(f"FROM {name} ORDER BY ALL") for name in kept] == before
    assert len(Lake(site.workspace).open(SOURCES["touchpoints"].delivered).files) == 1
    site.drop("touchpoints/1.csv", f"{TOUCHES}u1,2026-03-01 09:00,new,5\n")
    site.run(march(1))
    assert site.credit() == {"c0": 1, "new": 1, "c2": 1}


def test_vacuum_takes_dead_and_orphaned_files_only_once_they_are_old(site):
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,a,5\n")
    site.ingest()
    folder = site.root / "lake/touchpoints/utc_date=2026-03-01"
    [live] = folder.iterdir()
    old, new = (folder / f"part-{age}.parquet" for age in ("old", "new"))
    for orphan in (old, new):
        orphan.write_bytes(live.read_bytes())
    for path in (old, live):
        os.utime(path, (10**9, 10**9))
    maintenance.run(site.workspace)
    assert {*folder.iterdir()} == {live, new}


def test_past_keep_days_people_go_and_totals_stay_and_cannot_be_made_again(site):
    today = clock.now().date()
    old, recent = today - timedelta(300), today - timedelta(2)
    site.drop(
        "touchpoints/1.csv",
        f"{TOUCHES}u,{old} 09:00,a,5\nv,{recent} 09:00,b,5\n",
        "2099-01-01T00:00Z",
    )
    site.run(old)
    site.configure("[maintenance]\nkeep_days = 30")
    with pytest.raises(InputError, match="the jobs read 137 days back"):
        maintenance.run(site.workspace)
    site.configure("[maintenance]\nkeep_days = 137")
    maintenance.run(site.workspace)
    for table in ("touchpoints", "delivered_touchpoints"):
        assert site.rows(f"SELECT user_id FROM {table}") == [("v",)]
    assert site.rows("FROM conversion_credit") == []
    with pytest.raises(InputError, match="expired"):
        site.run(old)
    site.run(recent)
    assert (site.credit(), site.status("stale")) == ({"a": 1, "b": 1}, [])


def test_old_check_results_and_models_go_but_never_the_champion_or_its_fallbacks(site, monkeypatch):
    registry = Registry.at(site.root, "ctr")
    for day in range(1, 7):
        with registry.draft() as draft:
            (draft / "card.json").write_text("{}")
            version = registry.add(draft, march(day))
        if day < 6:
            registry.promote(version)
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,a,5\n")
    site.run(march(1))
    maintenance.run(site.workspace)
    assert site.rows("SELECT count(*) > 0 FROM check_results") == [(True,)]
    later = clock.now() + timedelta(200)
    monkeypatch.setattr(clock, "now", lambda: later)
    maintenance.run(site.workspace)
    assert site.rows("FROM check_results") == []
    assert registry.versions == registry.champions == [f"2026-03-0{day}-001" for day in (3, 4, 5)]


def test_a_newer_format_is_refused_and_a_lake_with_no_marker_opens(site, cli):
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,a,5\n")
    site.ingest()
    marker = site.root / "lake/_lake.json"
    assert json.loads(marker.read_text())["format"] == 2
    marker.write_text('{"format": 3, "kept_from": "whatever it means by then"}')
    assert "Upgrade Touchline" in cli("status", "--workspace", site.root, status=2).err
    marker.unlink()
    assert site.rows("SELECT user_id FROM touchpoints") == [("u",)]


def test_a_day_opens_no_file_from_before_its_window(site):
    site.configure(attribution="models = ['last_touch', 'markov_1']")
    days = pd.date_range("2025-06-01", "2026-03-02").strftime("%F")
    site.drop("touchpoints/1.csv", TOUCHES + "".join(f"u{d},{d} 09:00,a,5\n" for d in days))
    site.ingest()
    # DuckDB takes the columns from a table's first file.
    for file in site.root.glob("lake/*touchpoints/utc_date=2025-0[7-9]*/*"):
        file.write_bytes(b"")
    site.drop("touchpoints/3.csv", f"{TOUCHES}w,2026-03-01 09:00,b,5\n")
    site.run(march(1))
    assert site.credit() == {"a": 1, "b": 1}


def test_forgetting_spares_others_who_share_an_order_number_or_a_digit(site, cli):
    site.drop("touchpoints/1.csv", f"{TOUCHES}2,2026-03-01 09:00,a,\n8,2026-03-01 09:00,b,\n")
    orders = "2,2026-03-01 10:00,1001,Signup\n8,2026-03-01 10:00,1001,purchase\n"
    site.drop("conversions/1.csv", f"user_id,timestamp,conversion_id,conversion_type\n{orders}")
    site.run(march(1))
    bad = f"{TOUCHES}8,2026-03-01 09:00,b,\n8,never,b,2\n"
    site.drop("touchpoints/bad.csv", bad)
    site.drop("touchpoints/bad.tsv", f"{TOUCHES}jo48213,never,a,\n".replace(",", "\t"))
    site.ingest()
    cli("forget", "2", "jo48213", "--workspace", site.root)
    assert site.rows("SELECT conversion_type, channel FROM conversion_credit") == [
        ("purchase", "b")
    ]
    assert files_that_hold(site, "jo48213") == []
    assert re.match(
        r"1 of 2 rows.*\n.*never.* is not a time.*'8,never,b,", site.status("stopped")[0]["detail"]
    )


@pytest.mark.parametrize("typed", ["4821377", "4821377.0"])
def test_an_id_is_forgotten_as_a_float_too_and_where_a_message_cuts_its_row(site, cli, typed):
    rows = "4821377.0,2026-03-01 09:00,a,\n4821377,2026-03-01 09:05,a,\n8,2026-03-01 09:00,b,\n"
    site.drop("touchpoints/1.csv", TOUCHES + rows)
    site.drop("touchpoints/bad.csv", f"{TOUCHES}4821377.0,never,a,\n")
    site.drop("touchpoints/long.csv", f"channel,timestamp,user_id\n{'a' * 107},never,4821377\n")
    site.ingest()
    cli("forget", typed, "--workspace", site.root)
    assert site.rows("SELECT user_id FROM touchpoints") == [("8",)]
    assert files_that_hold(site, ",482137") == files_that_hold(site, "4821377.0") == []


def test_a_short_id_that_is_anothers_amount_does_not_take_their_bad_row(site, cli):
    site.drop("touchpoints/bad.csv", f"{TOUCHES}555,never,a,100.0\n")
    site.ingest()
    cli("forget", "100", "--workspace", site.root)
    assert site.rows("SELECT content FROM quarantine") == [("555,never,a,(forgotten)",)]


def test_a_run_that_was_planned_before_forget_says_to_start_afresh(site, cli):
    site.drop("touchpoints/1.csv", f"{TOUCHES}u,2026-03-01 09:00,a,5\n")
    plan = daily.make_plan(site.workspace, [march(1)], unfinished=site.ingest())
    cli("forget", "u", "--workspace", site.root)
    with pytest.raises(RunError, match="start the run afresh"):
        daily.STEPS["attribute"](site.workspace, plan)


def test_keep_days_spares_a_test_that_counts_and_blocks_nothing_that_it_left_whole(site):
    def ago(days):
        return clock.now().date() - timedelta(days)

    rows = "".join(f"u{n},{ago(n)} 09:00,a,5\n" for n in (160, 20, 1))
    site.drop("touchpoints/1.csv", TOUCHES + rows, "2099-01-01T00:00Z")
    site.drop("touchpoints/old.csv", f"{TOUCHES}secret,never,a,\n", f"{ago(400)}T00:00Z")
    test = f"a,{ago(165)},{ago(150)},1,1\n"
    site.drop(
        "lift_tests/1.csv", f"channel,start,end,incremental_conversions,standard_error\n{test}"
    )
    site.configure("[maintenance]\nkeep_days = 137", top="max_bad_share = 1")
    site.ingest()
    maintenance.run(site.workspace)
    assert site.rows("SELECT count(*) FROM touchpoints") == [(3,)]
    assert "secret" not in str([site.rows(f"FROM {name}") for name in ("files", "quarantine")])
    site.run(ago(20))

    site.configure("test_days = 30\n[maintenance]\nkeep_days = 137", top="max_bad_share = 1")
    maintenance.run(site.workspace)
    assert site.rows("SELECT count(*) FROM touchpoints") == [(2,)]
    site.configure(top="max_bad_share = 1")
    with pytest.raises(InputError, match="Shorten test_days"):
        site.run(ago(1), models=["incremental"])
