import pandas as pd
import pyarrow as pa
import pytest

from tests.support import Site, march, product
from touchline import InputError, RunError, clock
from touchline.pipelines import hourly, verdicts
from touchline.pipelines.audit import accept
from touchline.retention import results
from touchline.simulate.product import Offer, Treatment
from touchline.tables.campaigns import COHORT_HOURLY, ISSUED

HEADER = "user_id,timestamp,campaign,event\n"
WHOLE = "WHERE tag = '(all)' ORDER BY ALL"
EXPOSED = f"SELECT campaign, hour(as_of), exposed_users FROM cohort_hourly {WHOLE}"
RETAINED = f"SELECT horizon, hour(as_of), retained_users FROM retention_actual {WHOLE}"


def exposures(*hours, campaign="c", day=2):
    return "".join(f"u{hour},2026-03-0{day} {hour:02}:30,{campaign},exposure\n" for hour in hours)


def test_late_events_restate_their_hours_and_labels_appear_by_themselves(site):
    site.configure("[retention]\nhorizons = [1, 2]")
    site.drop("campaign_events/1.csv", HEADER + exposures(8, 10))
    site.drop("activity/1.csv", "user_id,timestamp\nu8,2026-03-02 08:00\n")
    site.hourly("2026-03-02T11:00")
    site.hourly("2026-03-02T09:00")
    assert (site.rows(EXPOSED), site.rows(RETAINED)) == ([("c", 9, 1), ("c", 11, 2)], [])

    site.drop("campaign_events/2.csv", HEADER + exposures(9) + exposures(1, day=3))
    site.drop("activity/2.csv", "user_id,timestamp\nu8,2026-03-03 01:00\n", at="2026-03-03T02:00Z")
    site.ingest()
    assert site.status("stale")[0]["days"] == "2026-03-02T09:00 to 2026-03-02T11:00"
    site.hourly("2026-03-03T02:00")
    assert site.rows(EXPOSED) == [("c", 2, 1), ("c", 9, 1), ("c", 11, 3)]
    assert (site.rows(RETAINED), site.status("stale")) == ([], [])  # the next day is not all in

    site.drop("activity/3.csv", "user_id,timestamp\nu9,2026-03-03 23:59\nu10,2026-03-04 00:00\n")
    site.hourly("2026-03-03T03:00")
    labels = site.rows(RETAINED.replace("WHERE", "WHERE date = '2026-03-02' AND"))
    assert labels == [(1, 9, 1), (1, 11, 2), (2, 9, 0), (2, 11, 1)]


def test_only_listed_campaign_events_count_as_a_return_and_logins_join_ids(site):
    site.configure('[retention]\nactive_events = ["Page View"]')
    later = "u1,2026-03-03,c,page_view\nu2,2026-03-03,c,uninstall\nlogin,2026-03-03,c,PAGE-VIEW\n"
    site.drop("campaign_events/1.csv", HEADER + exposures(1, 2, 3) + later)
    site.drop("identities/1.csv", "anonymous_id,user_id\nu3,login\n")
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == [(1, 11, 2)]


def test_an_hour_that_has_not_arrived_publishes_no_zeros(site, cli):
    site.hourly("2026-03-02T11:00")  # no campaign at all
    site.drop("campaign_events/1.csv", HEADER + exposures(8), at="2026-03-02T10:15Z")
    error = cli(
        "run", "hourly", "--hour", "2026-03-02T11:00", "--workspace", site.root, status=1
    ).err
    assert "campaign_events, missing = its last file was written before 2026-03-02 11:00" in error
    assert (site.rows(EXPOSED), site.status("failed")[0]["days"]) == ([], "2026-03-02T11:00")

    site.drop("campaigns/1.csv", "campaign,start,end\nc,2026-03-02,2026-03-02\n")
    site.hourly("2026-03-04T11:00")  # no campaign is running, so no event is due
    assert site.rows(EXPOSED) == []


def test_a_day_whose_activity_never_came_gives_no_label(site):
    site.drop("campaign_events/1.csv", HEADER + exposures(8) + exposures(8, day=4))
    rows = "".join(f"u{n},2026-03-0{day}\n" for n in range(60) for day in (1, 2, 4))
    site.drop("activity/1.csv", "user_id,timestamp\n" + rows)
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == []
    with pytest.raises(RunError, match="missing_data"):
        site.hourly("2026-03-03T11:00")
    accept(site.workspace, "missing_data", [march(3)], "the app was down")
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == [(1, 11, 0)]


def test_a_day_without_any_listed_event_gives_no_label(site):
    site.configure('[retention]\nactive_events = ["page_veiw"]')
    site.drop("campaign_events/1.csv", HEADER + exposures(8) + "u8,2026-03-03,c,page_view\n")
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == []


def test_an_export_that_ends_at_noon_gives_no_label(site):
    def uses(day, hours):
        rows = (f"u{n},2026-03-0{day} {hour:02}:30\n" for n in range(30) for hour in hours)
        return "user_id,timestamp\n" + "".join(rows)

    site.drop("campaign_events/1.csv", HEADER + exposures(8))
    site.drop("activity/2.csv", uses(2, [8, 20]))
    site.drop("activity/3.csv", uses(3, [8]).replace("u8,", "u99,"))
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == []
    site.drop("activity/3.csv", uses(3, [8, 20]))
    site.hourly("2026-03-02T11:00")
    assert site.rows(RETAINED) == [(1, 11, 1)]


def test_names_keep_their_case_through_the_day(site):
    header, row = HEADER.replace("\n", ",bucket\n"), "u{0},2026-03-02 {0:02}:30,{1},exposure,{2}\n"
    site.drop("campaign_events/1.csv", header + row.format(8, "spring", "coupon"))
    site.hourly("2026-03-02T09:00")
    site.drop("campaign_events/2.csv", header + row.format(9, "SPRING", "COUPON"))
    site.hourly("2026-03-02T09:00", "2026-03-02T10:00")
    for table in ("cohort_hourly", "campaign_verdict"):
        assert site.rows(f"SELECT DISTINCT campaign, bucket FROM {table}") == [("spring", "coupon")]
    assert site.rows(EXPOSED) == [("spring", 9, 1), ("spring", 10, 2)]


def test_status_shows_a_missing_forecast_until_it_is_made(site):
    site.drop("campaign_events/1.csv", HEADER + exposures(1) + exposures(1, campaign="d"))
    site.drop("campaigns/1.csv", "campaign,shares\nd,half\n")
    site.hourly("2026-03-02T08:00", campaigns=["c"])
    with pytest.raises(RunError):
        site.hourly("2026-03-02T09:00")
    site.drop("campaigns/1.csv", "campaign,shares\nd,\n")
    site.hourly("2026-03-02T10:00")
    assert [item["days"] for item in site.status("stale")] == ["2026-03-02T08:00"]
    assert [item["days"] for item in site.status("failed")] == ["2026-03-02T09:00"]
    site.hourly("2026-03-02T08:00", "2026-03-02T09:00")
    assert site.status("stale") + site.status("failed") == []


def test_one_word_among_numbers_leaves_a_tag_binned(site):
    site.drop("campaign_events/1.csv", HEADER + exposures(1, 2))
    ages = "".join(f"u{n},{n}\n" for n in range(2, 60))
    site.drop("user_tags/1.csv", "user_id,age\nu1,unknown\n" + ages)
    site.hourly("2026-03-02T11:00")
    values = site.rows("SELECT tag_value FROM cohort_hourly WHERE tag = 'age' ORDER BY 1")
    assert values == [("(other)",), ("under 20",)]


def test_tags_come_from_several_files_and_ratios_from_the_settings(site):
    site.configure(
        """
        [retention]
        bins = { spend = [1000] }
        ratios = { use_rate = "Use_users / claim_users", click_through = "" }
        """
    )
    more = (
        "u1,2026-03-02,c,claim\nu2,2026-03-02,c,Claim\nu2,2026-03-02,C,use\nu9,2026-03-02,c,use\n"
    )
    site.drop("campaign_events/1.csv", HEADER + exposures(1, 2, 3) + more)
    site.drop(
        "user_tags/a.csv", "User ID;Home City;Spend\nu1;Oslo;1.234,5\nu2;Rome;7,5\nu8;Oslo;\n"
    )
    site.drop("user_tags/b.csv", "user_id,date,home_city\nu2,2026-03-02,\nu3,2026-03-03,Lima\n")
    site.hourly("2026-03-02T11:00")
    rows = site.rows(
        "SELECT tag, tag_value, exposed_users, use_rate FROM cohort_hourly ORDER BY ALL"
    )
    assert rows == [
        ("(all)", "(all)", 3, 0.5),
        ("home_city", "(missing)", 2, 1),
        ("home_city", "Oslo", 1, 0),
        ("spend", "(missing)", 1, None),
        ("spend", "1000 or more", 1, 0),
        ("spend", "under 1000", 1, 1),
    ]
    with pytest.raises(InputError, match="click_through"):
        site.rows("SELECT click_through FROM cohort_hourly")


def test_a_bad_campaign_fails_alone_and_named_campaigns_leave_the_rest(site):
    ids = "".join(f"u1,2026-03-02,bad,click_{n}\n" for n in range(101))
    names = [f"c'{n:02}" for n in range(20)]
    site.drop(
        "campaign_events/1.csv",
        HEADER + ids + "".join(exposures(1, campaign=c) for c in ["bad", *names]),
    )
    with pytest.raises(RunError, match=r"'bad' is not published .* 100 kinds of event"):
        site.hourly("2026-03-02T11:00")
    assert site.rows(EXPOSED) == [(name, 11, 1) for name in names]
    assert site.status("failed")[0]["detail"].startswith("bad: Over the limit")

    site.drop(
        "campaign_events/1.csv",
        HEADER + exposures(1, 2, campaign="bad") + exposures(1, 2, campaign=names[0]),
    )
    site.hourly("2026-03-02T11:00", campaigns=["BAD"])
    assert site.rows(EXPOSED) == [("bad", 11, 2), *((name, 11, 1) for name in names)]
    assert site.status("failed") == []
    with pytest.raises(InputError, match="Did you mean 'bad'"):
        site.hourly("2026-03-02T11:00", campaigns=["badd"])
    assert site.status("failed") == []


@pytest.mark.parametrize(
    ("column", "rows", "value", "check"),
    [
        ("exposure_events", "as_of.dt.hour == 10", 9, "counts_never_fall"),
        ("exposed_users", "tag == 'city'", 9, "tags_sum_to_whole"),
        ("click_through", "tag == 'city'", 1.5, "rates_in_range"),
    ],
)
def test_a_wrong_roll_up_is_not_published(site, monkeypatch, column, rows, value, check):
    def spoiled(cohorts, slots, observed=results.observed):
        frame = next(observed(cohorts, slots))[1].to_pandas()
        frame.loc[frame.eval(rows) & (frame["campaign"] == "c"), column] = value
        yield COHORT_HOURLY, pa.Table.from_pandas(frame)

    monkeypatch.setattr(results, "observed", spoiled)
    site.drop("campaign_events/1.csv", HEADER + exposures(1) + exposures(1, campaign="sound"))
    site.drop("user_tags/1.csv", "user_id,city\nu1,Oslo\n")
    with pytest.raises(RunError, match=check):
        site.hourly("2026-03-02T10:00", "2026-03-02T11:00")
    assert site.rows(EXPOSED) == [("sound", 10, 1), ("sound", 11, 1)]


def test_a_shift_in_who_is_exposed_warns(site):
    rows = "".join(
        f"u{n + 300 * day},2026-03-0{day + 1},c,exposure\n" for n in range(300) for day in (0, 1)
    )
    site.drop("campaign_events/1.csv", HEADER + rows)
    site.drop("user_tags/1.csv", "user_id,os\n" + "".join(f"u{n},{n < 450}\n" for n in range(600)))
    site.hourly("2026-03-01T11:00")
    site.hourly("2026-03-02T11:00")
    warned = "SELECT date, check_name FROM check_results WHERE status = 'warned'"
    assert site.rows(warned) == [(march(2), "drift")]


def test_a_slow_run_does_not_undo_a_newer_one_and_a_scheduled_one_fills_gaps(site):
    site.drop("campaign_events/1.csv", HEADER + exposures(1))
    site.ingest()
    hours = clock.cutoffs(march(2), "UTC")
    slow = hourly.make_plan(site.workspace, [hours[10]])
    site.drop("campaign_events/2.csv", HEADER + exposures(2))
    site.hourly("2026-03-02T11:00")
    for step in hourly.STEPS.values():
        slow = step(site.workspace, slow)
    assert site.rows(EXPOSED) == [("c", 11, 2)]
    assert hourly.make_plan(site.workspace, [hours[13]], fill_gaps=True).requested == hours[11:14]


OFFERS = [
    Offer("placebo", "promotion", {"coupon": Treatment(claims=0.6)}),
    Offer("reserve", "promotion", {"coupon": Treatment(reserves=0.8)}, reach=1, days=(-3, 0)),
    Offer("launch", "growth", {"quest": Treatment(1.5)}, reach=1, days=(0, 0)),
]


def issued(site, where="true"):
    return {
        table.name: site.rows(
            f"SELECT * EXCLUDE (model_version) FROM {table.name} WHERE {where} ORDER BY ALL"
        )
        for table in ISSUED
    }


def test_later_events_change_no_forecast_and_a_changed_past_is_a_replay(tmp_path):
    logs, cutoff = product(10, offers=OFFERS), pd.Timestamp("2026-03-19T11:00Z")
    then, now = Site(tmp_path / "then"), Site(tmp_path / "now")
    then.fill({s: r[r["timestamp"] < cutoff] if "timestamp" in r else r for s, r in logs.items()})
    now.fill(logs)
    now.drop("user_tags/later.csv", "user_id,date,age,plan\nu1,2026-03-20,99,gold\n")
    then.hourly("2026-03-19T11:00")
    now.hourly("2026-03-19T10:00", "2026-03-19T23:00")
    first = issued(then)
    assert all(first.values())
    for table, rows in issued(now, "hour(as_of) = 11").items():
        pd.testing.assert_frame_equal(pd.DataFrame(rows), pd.DataFrame(first[table]), atol=1e-6)

    then.hourly("2026-03-19T11:00")
    assert issued(then) == first
    late = "".join(f"u{n},2026-03-19 09:00,reserve,exposure,control\n" for n in range(9000, 9100))
    then.drop("campaign_events/late.csv", HEADER.replace("\n", ",bucket\n") + late)
    then.hourly("2026-03-19T11:00")
    assert issued(then, "NOT replay") == first
    assert then.rows("SELECT DISTINCT campaign FROM retention_forecast WHERE replay") == [
        ("reserve",)
    ]
    assert then.rows("SELECT count(DISTINCT model_version) FROM retention_models") == [(1,)]


def test_a_few_late_rows_reach_the_verdict_and_a_finished_test_keeps_its_last(site):
    site.configure("[retention]\nhistory_days = 5")
    site.drop("campaigns/1.csv", "campaign,start,end\nc,2026-03-02,2026-03-02\n")
    rows = "".join(
        f"u{n},2026-03-0{day},c,exposure,{['control', 'coupon'][n % 2]}\n"
        for n in range(200)
        for day in (2, 5)
    )
    site.drop("campaign_events/1.csv", HEADER.replace("\n", ",bucket\n") + rows)
    others = "".join(f"x{n},2026-03-0{day}\n" for n in range(1000) for day in range(1, 6))
    site.drop("activity/1.csv", "user_id,timestamp\n" + others)
    site.hourly("2026-03-04T10:00")
    site.drop("activity/2.csv", "user_id,timestamp\nu1,2026-03-03\nu3,2026-03-03\n")
    site.hourly("2026-03-04T11:00")
    site.hourly("2026-03-05T11:00")
    lifts = site.rows("SELECT day(date), actual_lift FROM campaign_verdict ORDER BY as_of")
    assert lifts == [(4, 0), (4, 0.02)]
    assert site.rows("SELECT count(DISTINCT model_version) FROM campaign_verdict") == [(1,)]


def test_each_kind_of_effect_gets_its_verdict(site, cli):
    site.fill(product(9, 8000, offers=OFFERS))
    hours = [clock.cutoffs(march(day), "UTC")[h - 1] for day, h in ((17, 11), (19, 11), (20, 20))]
    hourly.run(site.workspace, hours)

    def told(day):
        rows = verdicts.latest(site.workspace, march(day)).to_pylist()
        return {row["campaign"]: row["verdict"] for row in rows}

    assert told(17) == {"placebo": "wait", "reserve": "wait"}
    assert told(20) == {"placebo": "wait", "reserve": "keep", "launch": "keep"}
    record = cli.rows("verdicts", "--record", "--workspace", site.root)
    assert [(row["campaign"], row["basis"], row["fared"]) for row in record] == [
        ("reserve", "actuals", "confirmed"),
        ("launch", "forecast", "no later actuals"),
    ]
    notes = dict(
        site.rows("SELECT DISTINCT model, note FROM retention_forecast WHERE campaign = 'launch'")
    )
    assert notes.keys() == {"cart", "gbdt", "nn", "last_week", "user", "best"}
    assert ("of its kind" in notes["gbdt"], "overall rate" in notes["last_week"]) == (True, True)

    hourly.run(site.workspace, [clock.day_end(march(19), "UTC")])
    [(covered, error, persistence)] = site.rows(
        """SELECT avg((final.click_through BETWEEN end_of_day_low AND end_of_day_high)::INT),
            avg(abs(end_of_day - final.click_through)),
            avg(abs(now.click_through - final.click_through))
        FROM metric_forecast
        JOIN cohort_hourly now USING (date, as_of, campaign, tag, tag_value, bucket)
        JOIN cohort_hourly final USING (date, campaign, tag, tag_value, bucket)
        WHERE metric = 'click_through' AND hour(final.as_of) = 0"""
    )
    assert covered > 0.75
    assert error < 0.8 * persistence


def test_a_first_campaign_learns_from_activity_and_a_first_day_says_why_it_cannot(site):
    logs = product(5, 1000, offers=OFFERS[-1:])
    site.fill(logs)
    site.hourly("2026-03-20T11:00")
    [(note,)] = site.rows("SELECT DISTINCT note FROM retention_forecast WHERE model = 'best'")
    assert note == "no past campaign: learned from all active users"

    site.fill({"activity": logs["activity"].query("timestamp >= '2026-03-20T00:00Z'")})
    site.hourly("2026-03-20T12:00")
    assert site.rows("SELECT count(*) FROM retention_forecast WHERE hour(as_of) = 12") == [(0,)]
    assert "no day has a label yet" in verdicts.latest(site.workspace)["message"][0].as_py()
