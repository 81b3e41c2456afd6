import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests import reference
from tests.support import Site, march
from touchline import InputError, RunError, clock
from touchline.lake import Lake
from touchline.pipelines import daily

TOUCHES = "user_id,timestamp,channel,value\n"
ZONE = "America/New_York"  # its clocks go forward on 8 March, inside the generated logs


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


@settings(max_examples=5, phases=[Phase.generate])
@given(reference.logs, reference.rules, st.randoms(use_true_random=False))
def test_file_split_run_order_reruns_and_late_rows_do_not_change_the_answer(log, rules, random):
    touches, conversions, links = log
    # Later events, so that every day has arrived.
    touches = [*{*touches}, reference.Touch("z", reference.START + timedelta(9), "a", "x", "click")]
    closing = reference.Conversion("z", reference.START + timedelta(9), 1, "purchase", "z")
    sources = {
        "touchpoints": (reference.Touch, sorted(touches[:-1]), touches[-1:]),
        "conversions": (reference.Conversion, conversions, [closing]),
        "identities": (reference.Link, links, []),
    }
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        attribution = rules["attribution"] | {"models": reference.RULES}
        site.configure(
            top=f"timezone = '{ZONE}'\nchannels = {toml(rules['channels'])}",
            attribution="\n".join(f"{key} = {toml(value)}" for key, value in attribution.items()),
        )
        late = {}
        for name, (kind, rows, later) in sources.items():
            rows = random.sample(rows, len(rows))
            site.drop(f"{name}/early.csv", reference.frame(rows[::2] + later, kind))
            late[f"{name}/late.csv"] = reference.frame(rows[1::2] + rows[:1], kind)
        site.run(march(9), march(11))
        site.run(march(5), march(9))
        for name, rows in late.items():
            site.drop(name, rows)
        site.run(march(random.randint(5, 11)))

        found = site.rows(
            """SELECT date, model, conversion_type, channel, campaign, measure, total
            FROM campaign_credit UNPIVOT (total FOR measure IN (conversions, value))"""
        )
        expected = reference.expected(touches, conversions, links, rules, ZONE)
        found = reference.nonzero({row[:-1]: row[-1] for row in found})
        assert found == pytest.approx(reference.nonzero(expected))
        assert site.status("stale") == []


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("America/New_York", date(2026, 3, 8), "2026-03-08T05:00Z", 23),
        ("America/New_York", date(2026, 11, 1), "2026-11-01T04:00Z", 25),
        ("America/Santiago", date(2026, 9, 6), "2026-09-06T04:00Z", 23),  # no 00:00
        ("Asia/Kolkata", date(2026, 3, 8), "2026-03-07T18:30Z", 24),
    ],
)
def test_a_day_is_a_calendar_day_in_the_workspaces_zone(site, zone, day, start, hours):
    site.configure(top=f"timezone = '{zone}'")
    first = reference.pd.Timestamp(start)
    rows = "".join(f"u{n},{first + timedelta(hours=n)},a,1\n" for n in range(-3, 30))
    site.drop("touchpoints/log.csv", TOUCHES + rows)
    site.run(day)
    assert site.credit() == {"a": hours}


def purchases(site, *days):
    site.drop(
        "touchpoints/log.csv", TOUCHES + "".join(f"u{d},2026-03-{d:02} 12:00,,9\n" for d in days)
    )


def test_late_rows_restate_recent_days_and_older_ones_are_listed_as_stale(site):
    purchases(site, 1, 2, 10, 11, 12)
    site.run(march(1), march(11))
    late = "u1,2026-03-01,old,\nu10,2026-03-09,new,\nstranger,2026-03-01,x,\n"
    site.drop("touchpoints/late.csv", TOUCHES + late)
    assert site.run(march(12)).staged == [march(10), march(12)]
    assert site.credit() == {"(unattributed)": 4, "new": 1}
    [stale] = site.status("stale")
    assert stale["days"] == "2026-03-01"
    assert stale["command"].startswith("touchline run daily --date 2026-03-01")
    site.run(march(1))
    assert (site.credit(march(1)), site.status("stale")) == ({"old": 1}, [])


def test_a_new_identity_link_restates_the_day(site):
    site.drop(
        "touchpoints/log.csv",
        TOUCHES + "cookie,2026-03-01,a,\nann,2026-03-02,,9\nz,2026-03-09,z,\n",
    )
    site.run(march(2))
    site.drop("identities/logins.csv", "anonymous_id,user_id\ncookie,ann\n")
    site.run(march(3))
    assert site.credit() == {"a": 1}


def test_a_refund_finds_a_purchase_far_outside_the_lookback(site):
    site.drop(
        "touchpoints/log.csv", TOUCHES + "u,2025-06-01,a,\nu,2025-06-09,,90\nu,2026-03-02,,-30\n"
    )
    site.run(march(2))
    assert site.rows("SELECT channel, credit, value, refund FROM conversion_credit") == [
        ("a", 0, -30, True)
    ]


def test_days_made_under_other_settings_are_stale(site):
    purchases(site, 1, 2)
    site.run(march(1))
    site.configure(attribution='models = ["last_touch"]\nlookback_days = 7')
    assert [item["detail"] for item in site.status("stale")] == ["made under other settings"]


def test_a_day_without_conversions_publishes_its_spend_and_no_credit(site):
    purchases(site, 1, 2, 3)
    site.drop("spend/s.csv", "date,channel,cost\n2026-03-02,a,5\n")
    site.run(march(2))
    purchases(site, 1, 3)
    site.run(march(2))
    assert site.credit() == {}
    assert site.rows("SELECT channel, conversions, cost, roi, cpa FROM channel_roi") == [
        ("a", 0, 5, 0, None)
    ]


def test_roi_by_channel_and_campaign_follows_revised_spend(site):
    rows = "u,2026-03-01,a,x,30\nv,2026-03-01,a,y,10\nw,2026-03-03,a,y,\n"
    site.drop("touchpoints/log.csv", "user_id,timestamp,channel,campaign,value\n" + rows)
    spend = "date,channel,campaign,cost\n2026-03-01,A,x,{}\n2026-03-01,a,y,10\n2026-03-02,a,y,1\n"
    site.drop("spend/1.csv", spend.format(99))
    site.run(march(1))
    site.drop("spend/2.csv", spend.format(10))
    site.run(march(2))
    day = "WHERE date = '2026-03-01' ORDER BY 1"
    assert site.rows(f"SELECT channel, roi, cpa FROM channel_roi {day}") == [("a", 2, 10)]
    assert site.rows(f"SELECT campaign, roi FROM campaign_roi {day}") == [("x", 3), ("y", 1)]


def test_naming_models_keeps_the_others_and_a_plain_run_follows_the_settings(site):
    purchases(site, 1, 2)
    models = "SELECT DISTINCT model FROM channel_credit ORDER BY 1"
    site.run(march(1))
    site.run(march(1), models=["linear"])
    assert site.rows(models) == [("last_touch",), ("linear",)]
    site.run(march(1))
    assert site.rows(models) == [("last_touch",)]


def test_parallel_runs_on_a_new_lake_lose_nothing(site):
    purchases(site, 1, 2, 3, 4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(site.run, map(march, [3, 1, 2, 1])))
    assert site.credit() == {"(unattributed)": 3}


def staged(site, day):
    site.ingest()
    return daily.attribute(site.workspace, daily.make_plan(site.workspace, [day]))


def test_a_slow_run_does_not_overwrite_a_result_from_newer_data(site):
    purchases(site, 1, 2)
    slow = staged(site, march(1))
    site.drop("touchpoints/late.csv", TOUCHES + "u1,2026-03-01,a,\n")
    site.run(march(1))
    daily.publish(site.workspace, slow)
    assert site.credit() == {"a": 1}


def test_publishing_that_was_cut_short_is_redone_by_the_next_run(site, monkeypatch):
    purchases(site, 1, 20, 21)
    plan = staged(site, march(1))
    with monkeypatch.context() as patch:
        patch.setattr(Lake, "replace_days", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            daily.publish(site.workspace, plan)
    assert len(site.status("stale")) == 1
    site.run(march(20))
    assert (site.credit(), site.status("stale")) == ({"(unattributed)": 2}, [])


def test_today_is_refused(site):
    with pytest.raises(InputError, match="not over yet"):
        site.run(clock.now().date())


def test_a_log_with_no_conversions_anywhere_waits_for_them(site):
    site.drop("touchpoints/log.csv", "user_id,timestamp,channel\nu,2026-03-01,a\n")
    with pytest.raises(RunError, match="no file in inbox/conversions"):
        site.run(march(1))
