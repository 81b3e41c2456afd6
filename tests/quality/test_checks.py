import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support import march
from touchline import InputError, RunError, sql
from touchline.lake import Lake, Staging
from touchline.pipelines import daily
from touchline.pipelines.audit import accept
from touchline.quality.checks import declared_checks
from touchline.quality.gate import Gate
from touchline.quality.profile import profile
from touchline.tables.results import CHANNEL_CREDIT

TOUCHES = "user_id,timestamp,channel,value\n"


def traffic(site, rows_by_day, channel=lambda day: "a"):
    """The first row of each day converts."""
    rows = [
        f"u{day}-{n},2026-03-{day:02} 12:00,{channel(day)},{'' if n else 10}\n"
        for day, count in enumerate(rows_by_day, 1)
        for n in range(count)
    ]
    site.drop("touchpoints/log.csv", TOUCHES + "".join(rows))


def verdicts(site, status):
    rows = f"SELECT DISTINCT check_name, day(date) FROM check_results WHERE status = '{status}'"
    return {row for row in site.rows(rows) if row[0] != "history"}


def test_a_feed_that_has_not_arrived_is_named_and_nothing_is_published(site):
    traffic(site, [1, 1, 1])
    site.drop("spend/s.csv", "date,channel,cost\n2026-03-01,a,5\n")
    with pytest.raises(RunError, match="feed = spend, missing = its rows end on 2026-03-01"):
        site.run(march(1), march(2))
    assert (site.credit(march(1)), site.credit(march(2))) == ({"a": 1}, {})
    assert [item["days"] for item in site.status("failed")] == ["2026-03-02"]
    site.configure("[sources.spend]\nuntil = 2026-03-01")
    site.run(march(2))
    assert site.status("failed") == []


def test_a_clock_set_in_the_future_does_not_make_a_day_arrive(site):
    site.drop("touchpoints/log.csv", TOUCHES + "u,2026-03-01,a,1\nv,2090-01-01,a,\n")
    with pytest.raises(RunError, match="arrival"):
        site.run(march(2))


def test_a_stopped_file_blocks_its_days_and_keeps_the_last_good_result(site):
    traffic(site, [1, 1, 1, 1])
    site.run(march(1), march(3))
    bad = site.drop("touchpoints/bad.csv", TOUCHES + "v,2026-03-02,b,5\nv,2026-03-02,b,five\n")
    with pytest.raises(
        RunError, match=r"(?s)blocks 2026-03-02 to 2026-03-03.*line 3.*accept stopped_files"
    ):
        site.run(march(1), march(3))
    assert site.credit() == {"a": 3}
    bad.unlink()
    site.run(march(2), march(3))
    assert site.status("stopped") == site.status("failed") == []


def test_a_missing_day_blocks_the_days_that_look_back_over_it_until_accepted(site):
    traffic(site, [60] * 9 + [0, 60, 60])
    with pytest.raises(RunError, match="accept missing_data --date 2026-03-10"):
        site.run(march(9), march(11))
    assert verdicts(site, "blocked") == {("missing_data", 10), ("missing_data", 11)}
    accept(site.workspace, "missing_data", [march(10)], "the site was down")
    site.run(march(11))
    assert site.credit(march(11)) == {"a": 1}
    assert verdicts(site, "accepted") == {("missing_data", 11)}
    assert site.rows("SELECT reason FROM acceptances") == [("the site was down",)]


def test_black_friday_only_warns(site):
    traffic(site, [200] * 7 + [5000] + [200] * 8, lambda day: "b" if day == 8 else "a")
    site.run(march(7), march(15))
    assert {("volume", 8), ("drift", 8)} <= verdicts(site, "warned")
    assert not {row for row in verdicts(site, "warned") if row[1] == 7}


OWN = """
    [checks.expect.small_orders]
    table = "touchpoints"
    type = "expect_column_values_to_be_between"
    column = "value"
    max_value = 5

    [checks.expect.busy]
    table = "channel_credit"
    type = "expect_column_sum_to_be_between"
    column = "conversions"
    min_value = 2
    severity = "warn"
"""


def test_users_own_expectations(site):
    traffic(site, [3, 1])
    site.configure(OWN)
    with pytest.raises(RunError, match=r"small_orders blocks(?s:.*)value = 10.*line = 2"):
        site.run(march(1))
    accept(site.workspace, "small_orders", [march(1)], "a real order")
    site.run(march(1))
    assert verdicts(site, "warned") == {("busy", 1)}
    site.configure(OWN.replace("sum_to_be_between", "miracles"))
    with pytest.raises(InputError, match="expectation 'busy'"):
        site.run(march(1))
    site.configure(OWN.replace('"value"', '"valu"'))
    with pytest.raises(RunError, match="valu"):
        site.run(march(2))


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("nulls", {"user_id": None}),
        ("ranges", {"value": float("inf")}),
        ("keys", {"event_id": "e1"}),
        ("schema", {"value": "ten"}),
    ],
)
def test_rows_that_something_else_wrote_to_the_lake_block(site, check, change):
    site.drop(
        "touchpoints/log.csv", "user_id,timestamp,channel,value,event_id\nu,2026-03-01,a,1,e1\n"
    )
    site.ingest()
    path = site.root / "lake/touchpoints"
    rows = DeltaTable(path).to_pyarrow_dataset().to_table()
    changed = [*rows.to_pylist(), rows.to_pylist()[0] | {"event_id": "e2"} | change]
    rows = (
        pa.Table.from_pylist(changed[1:])
        if check == "schema"
        else pa.Table.from_pylist(changed, rows.schema)
    )
    rows = rows.drop_columns([field.name for field in rows.schema if field.type == pa.null()])
    write_deltalake(path, rows, mode="overwrite", schema_mode="overwrite", partition_by="utc_date")
    with pytest.raises(RunError, match=f"touchpoints.{check} blocks"):
        site.run(march(1))


@pytest.mark.parametrize(
    ("table", "tamper", "check"),
    [
        ("conversion_credit", lambda rows: rows.assign(credit=0.9), "credit_sums_to_one"),
        ("channel_credit", lambda rows: rows.assign(value=10.01), "totals_match"),
        ("campaign_credit", lambda rows: rows[:0], "totals_match"),
        ("channel_credit", lambda rows: rows.assign(value=float("inf")), "channel_credit.ranges"),
    ],
)
def test_wrong_results_are_not_published(site, table, tamper, check):
    traffic(site, [1, 1])
    site.ingest()
    plan = daily.attribute(site.workspace, daily.make_plan(site.workspace, [march(1)]))
    staged = Staging(Lake(site.workspace), plan.run_id).folder.glob(f"{table}-*")
    path = max(staged, key=lambda file: file.stat().st_size)
    rows = pq.read_table(path)
    pq.write_table(pa.Table.from_pandas(tamper(rows.to_pandas()), rows.schema), path)
    with pytest.raises(RunError, match=f"Check {check} blocks"):
        daily.check_outputs(site.workspace, plan)


def test_the_profile_of_a_large_batch_shows_every_fault_in_it():
    rows = pd.DataFrame({"channel": [f"c{n}" for n in range(50_000)]}).assign(
        date=march(1), model="m", conversions=1.0, value=1.0, conversion_type="t"
    )
    checks = declared_checks(CHANNEL_CREDIT, CHANNEL_CREDIT.key, "")

    def failed():
        with sql.connect() as db:
            small = profile(
                db,
                sql.register(db, CHANNEL_CREDIT.conform(pa.table(rows))),
                CHANNEL_CREDIT.key,
                100,
            )
        assert len(small) < 120
        return sorted(failure.check.why.split()[0] for failure in Gate().failures(small, checks))

    assert failed() == []
    rows.loc[1234, "model"], rows.loc[2345, "conversions"] = None, -1
    rows.loc[3456, "value"], rows.loc[4567, "channel"] = float("inf"), "c77"
    assert failed() == ["conversions", "model", "rows", "value"]


def test_an_acceptance_does_not_cover_a_file_written_after_it(site):
    traffic(site, [1, 1])
    accept(site.workspace, "stopped_files", [march(1)], "a test export")
    site.drop("touchpoints/bad.csv", TOUCHES + "v,2026-03-01,b,five\n").touch()
    with pytest.raises(RunError, match="stopped_files"):
        site.run(march(1))


def test_ids_that_are_written_differently_in_two_sources_block_the_day(site):
    users = pd.Series(range(60)).astype(str)
    touches = {"user_id": "user-" + users, "timestamp": "2026-03-01 09:00", "channel": "a"}
    site.drop("touchpoints/1.csv", pd.DataFrame(touches))
    site.drop(
        "conversions/1.csv", pd.DataFrame({"user_id": users, "timestamp": "2026-03-01 10:00"})
    )
    with pytest.raises(RunError, match="ids_meet"):
        site.run(march(1))
    assert site.credit() == {}
    site.drop("identities/1.csv", pd.DataFrame({"anonymous_id": "user-" + users, "user_id": users}))
    site.run(march(1))
    assert site.credit() == {"a": 60}
