import os
import shutil
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import Site, march
from touchline import RunError
from touchline.lake import Lake

HEADER = "user_id,timestamp,channel\n"
A, B = "u,2026-03-01 10:00,a\n", "u,2026-03-02 10:00,b\n"


def channels(site):
    site.ingest()
    return "".join(name for (name,) in site.rows("SELECT channel FROM touchpoints ORDER BY 1"))


def test_a_changed_file_replaces_its_rows_and_a_removed_one_removes_nothing(site):
    site.drop("touchpoints/deep/it's.csv", HEADER + A + B)
    assert channels(site) == "ab"
    path = site.drop("touchpoints/deep/it's.csv", HEADER + B)
    before = path.read_bytes(), path.stat().st_mtime_ns
    assert channels(site) == "b"
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    assert site.rows("SELECT count(*) FROM delivered_touchpoints") == [(1,)]
    path.unlink()
    assert channels(site) == "b"


def test_equal_rows_count_as_often_as_in_the_file_with_most(site):
    site.drop("touchpoints/1.csv", HEADER + A + A + B)
    site.drop("touchpoints/2.csv", HEADER + A + B + B + B)
    assert channels(site) == "aabbb"
    site.drop("touchpoints/2.csv", HEADER)
    assert channels(site) == "aab"


def test_the_newest_row_of_an_id_stands_even_on_another_day(site):
    header = "user_id,timestamp,channel,event_id\n"
    site.drop("touchpoints/z.csv", header + "u,2026-03-01,a,e1\n")
    assert channels(site) == "a"
    site.drop("touchpoints/y.csv", header + "u,2026-03-09,b,e1\n")
    assert channels(site) == "b"
    site.drop("touchpoints/x.csv", header + "u,2026-03-01,c,e2\n")
    assert channels(site) == "bc"
    site.drop("touchpoints/y.csv", header)
    assert channels(site) == "ac"


PLATFORMS = """
    [feeds.google]
    source = "spend"
    files = "google/*.csv"
    timezone = "America/Los_Angeles"
    select = { date = "day", channel = "'search'", cost = "cost_micros / 1e6" }

    [feeds.bing]
    source = "spend"
    files = "spend/bing"
    columns = { date = "TimePeriod", cost = "Spend" }
    select = { channel = "'search'" }
"""
GOOGLE = "day,campaign,cost_micros\n"


def costs(site):
    site.ingest()
    return site.rows("SELECT feed, day(date), cost FROM spend ORDER BY ALL")


def test_two_platforms_side_by_side_with_revised_and_resent_costs(site):
    site.configure(PLATFORMS)
    first = (
        GOOGLE + "2026-03-01,brand,2000000\n2026-03-01,brand,2000000\n2026-03-02,brand,1000000\n"
    )
    site.drop("google/first.csv", first)
    site.drop("spend/bing/march.csv", "TimePeriod,Campaign,Spend\n2026-03-01,brand,$7.00\n")
    assert costs(site) == [("bing", 1, 7), ("google", 1, 4), ("google", 2, 1)]
    site.drop("google/again.csv", first)
    assert costs(site) == [("bing", 1, 7), ("google", 1, 4), ("google", 2, 1)]
    site.drop("google/corrected.csv", GOOGLE + "2026-03-01,brand,3500000\n")
    revised = [("bing", 1, 7), ("google", 1, 3.5), ("google", 2, 1)]
    assert costs(site) == revised
    site.drop("google/first.csv", first)  # the same bytes with a new time, as after a copy
    assert costs(site) == revised


def test_renaming_a_feed_doubles_nothing(site):
    site.configure(PLATFORMS)
    gone = site.drop("google/1.csv", GOOGLE + "2026-03-01,brand,1000000\n")
    site.drop("google/2.csv", GOOGLE + "2026-03-02,brand,2000000\n")
    site.ingest()
    gone.unlink()
    site.configure(PLATFORMS.replace("feeds.google", "feeds.ads"))
    assert costs(site) == [("ads", 1, 1), ("ads", 2, 2)]
    site.drop("google/3.csv", GOOGLE + "2026-03-01,brand,5000000\n")
    assert costs(site) == [("ads", 1, 5), ("ads", 2, 2)]


GA4 = """
    [feeds.ga4_sessions]
    source = "touchpoints"
    files = "ga4/**/*.parquet"
    where = "event_name = 'session_start'"
    [feeds.ga4_sessions.select]
    user_id = "user_pseudo_id"
    timestamp = "event_timestamp"
    channel = "coalesce(collected_traffic_source.manual_medium, 'direct')"
    campaign = '''(SELECT p.value.string_value FROM unnest(event_params) t(p)
        WHERE p.key = 'campaign')'''

    [feeds.ga4_purchases]
    source = "conversions"
    files = "ga4/**/*.parquet"
    where = "event_name = 'purchase'"
    [feeds.ga4_purchases.select]
    user_id = "user_pseudo_id"
    timestamp = "make_timestamp(event_timestamp)"
    value = "ecommerce.purchase_revenue"
    conversion_id = "ecommerce.transaction_id"
"""


def ga4(*events):
    rows = [
        {
            "event_name": name,
            "event_timestamp": 1_772_323_200_000_123 + hour * 3_600_000_000,  # 1 March
            "user_pseudo_id": "123.4560",
            "collected_traffic_source": {"manual_medium": medium},
            "event_params": [{"key": "campaign", "value": {"string_value": "spring"}}],
            "ecommerce": {"purchase_revenue": value, "transaction_id": value and "t1"},
        }
        for name, hour, medium, value in events
    ]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def test_ga4_intraday_then_final(site):
    site.configure(GA4, attribution='models = ["linear"]')
    morning = [("session_start", 1, "cpc", None), ("page_view", 2, None, None)]
    intraday = ga4(*morning, ("purchase", 9, None, 80.0))
    site.drop("ga4/events_intraday_20260301.parquet", intraday, at="2026-03-01T12:00Z")
    with pytest.raises(RunError, match=r"ga4_sessions.*written before 2026-03-02 00:00"):
        site.run(march(1))
    final = ga4(*morning, ("session_start", 8, None, None), ("purchase", 9, None, 100.0))
    site.drop("ga4/2026/events_20260301.parquet", final, at="2026-03-02T06:00Z")
    site.run(march(1))
    assert site.rows(
        "SELECT channel, campaign, credit, value FROM conversion_credit ORDER BY 1"
    ) == [
        ("cpc", "spring", 0.5, 50),
        ("direct", "spring", 0.5, 50),
    ]
    assert site.rows("SELECT DISTINCT user_id, microsecond(timestamp) FROM touchpoints") == [
        ("123.4560", 123)
    ]


def test_a_file_being_written_waits_and_a_finished_one_is_read_at_once(site):
    (site.root / "inbox/touchpoints/other.csv.part").write_text(HEADER + A)
    with (site.root / "inbox/touchpoints/log.csv").open("w") as copy:
        copy.write(HEADER + A)
        copy.flush()
        assert site.ingest() == [("touchpoints", "touchpoints/log.csv")]
        assert channels(site) == ""
        with pytest.raises(RunError, match=r"log\.csv is still being written"):
            site.run(march(1))
        copy.write(B)
    assert channels(site) == "ab"


def test_a_writer_that_reopens_the_file_is_not_half_read(site):
    path = site.root / "inbox/touchpoints/log.csv"
    path.write_text(HEADER + "u,2026-03-01 10:00,ema")

    def finish():
        time.sleep(1)
        with path.open("a") as rest:
            rest.write("il\n")

    writer = threading.Thread(target=finish)
    writer.start()
    assert channels(site) in ("", "email")
    writer.join()
    assert channels(site) == "email"


def test_bad_rows_are_quarantined_and_too_many_stop_the_file(site):
    many = "".join(f"u{n},2026-03-01,a\n" for n in range(200))
    site.drop("touchpoints/log.csv", HEADER + "u,soon,a\n" + many)
    assert len(channels(site)) == 200
    assert site.rows("SELECT file, line, content FROM quarantine") == [
        ("touchpoints/log.csv", 2, "u,soon,a")
    ]
    site.drop("touchpoints/log.csv", HEADER + B + "u,soon,a\n")
    assert len(channels(site)) == 200
    [stopped] = site.status("stopped")
    assert "line 3" in stopped["detail"]
    site.configure(top="max_bad_share = 0.5")
    assert channels(site) == "b"
    site.drop("touchpoints/log.csv", HEADER + B)
    site.ingest()
    assert site.rows("FROM quarantine") == site.status("stopped") == []


def test_files_that_no_feed_reads_are_listed(site):
    site.drop("touchpoint/log.csv", HEADER + A)
    site.drop("touchpoints/log.7z", b"")
    assert len(site.status("ignored")) == 2


def test_a_copied_workspace_keeps_its_results(site, tmp_path):
    site.drop("touchpoints/log.csv", "user_id,timestamp,channel,value\nu,2026-03-01,a,5\n")
    site.run(march(1))
    shutil.copytree(site.root, tmp_path / "copy", copy_function=shutil.copy)
    shutil.rmtree(site.root)
    copy = Site(tmp_path / "copy")
    copy.ingest()
    assert (copy.credit(), copy.status("stale")) == ({"a": 1}, [])


@pytest.mark.parametrize("table", ["touchpoints", "files"])
def test_a_pass_that_dies_midway_is_redone(site, monkeypatch, table):
    site.drop("touchpoints/log.csv", HEADER + A)
    site.ingest()
    site.drop("touchpoints/log.csv", HEADER + B + B)
    write = Lake._write

    def die(self, declared, *arguments, **options):
        if declared.name == table:
            raise OSError(28, os.strerror(28))
        write(self, declared, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Lake, "_write", die)
        with pytest.raises(OSError, match="No space"):
            site.ingest()
    site.drop("touchpoints/log.csv", HEADER + "u,2026-03-05,c\n")
    assert channels(site) == "c"


def test_a_file_moved_to_another_feed_counts_once_and_an_emptied_one_not_at_all(site):
    figures = "date,channel,cost\n2026-03-01,a,10\n"
    old = site.drop("spend/g.csv", figures)
    site.ingest()
    old.unlink()
    site.drop("google/g.csv", figures)
    site.configure('[feeds.google]\nsource = "spend"\nfiles = "google"')
    assert costs(site) == [("google", 1, 10)]
    site.drop("google/g.csv", "")
    assert costs(site) == []
