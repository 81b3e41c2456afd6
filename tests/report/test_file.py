import csv
import json
from datetime import date
from urllib.parse import quote

import pytest

from benchmarks.markets import Auction
from tests.ctr.logs import company_log
from tests.report.browser import PAGES, browser, opened
from tests.support import Site, march, product
from touchline import RunError
from touchline.pipelines import weekly
from touchline.report import site as report
from touchline.report.site import page_json, write_file
from touchline.simulate.product import Offer, Treatment

pytestmark = pytest.mark.xdist_group("report")
CHANNEL = '=1+1</script><img src=x onerror="console.error(1)">{a|b} 微信'
CAMPAIGN = "@春节 <b>sale</b> & 'more' #1?"
LAST = date(2026, 2, 11)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("report"))
    site.configure(attribution='models = ["last_touch", "markov", "incremental"]')
    logs = Auction(6000, 42, held_out_share=0.3).logs()
    site.fill({s: r.assign(channel=CHANNEL) if "channel" in r else r for s, r in logs.items()})
    site.drop("ad_logs/1.csv", company_log(1500))
    site.drop(
        "touchpoints/odd.csv",
        "user_id,timestamp,channel\n" + "x,2026-02-09,mail\n" * 200 + "x,<soon>,a\n",
    )
    site.run(date(2026, 2, 10), LAST)
    weekly.run(site.workspace, LAST)
    offers = [
        Offer(CAMPAIGN, "growth", {"quest": Treatment(1.5)}, reach=1),
        Offer("other", "growth", {"b": Treatment()}),
    ]
    site.fill(product(6, 1500, offers=offers))
    site.hourly("2026-03-19T11:00")
    site.hourly("2026-03-20T09:00", "2026-03-20T11:00")
    return site


@pytest.fixture(scope="module")
def file(site):
    return report.write_file(site.workspace).as_uri()


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (380, "dark")])
def test_every_page_opens_offline_and_names_stay_text(site, file, width, theme):
    with browser(file, viewport={"width": width, "height": 800}, color_scheme=theme) as page:
        page.goto(file)
        texts, charts = {}, {}
        for title in PAGES:
            texts[title] = opened(page, title)
            page.wait_for_function(
                "() => [...document.querySelectorAll('.chart')].every(c => c.firstChild)"
            )
            charts[title] = page.locator(".chart canvas").count()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (page.faults, page.locator("html").get_attribute("data-theme")) == ([], theme)
    assert all(CHANNEL in texts[title] for title in ("Overview", "Attribution", "Budget"))
    assert CAMPAIGN in texts["Overview"] and CAMPAIGN in texts["Campaigns"]  # noqa: PT018
    assert "timestamp (not shown) is not a time" in texts["Data quality"]
    assert f"{sum(site.credit().values()):,.0f}\nConversions" in texts["Attribution"]
    assert list(charts.values()) == [0, 2, 3, 1, 4, 0]


def test_links_lead_to_their_evidence_and_a_download_holds_no_formula(site, file):
    with browser(file) as page:
        page.goto(file)
        page.locator(".line", has_text=CAMPAIGN).get_by_role("link").click()
        page.get_by_role("heading", name=CAMPAIGN).wait_for()
        page.get_by_role("link", name="other").click()
        page.get_by_role("heading", name="other", exact=True).wait_for()
        page.goto(f"{file}#campaigns?campaign={quote('gone')}")
        page.get_by_text("not in the file").wait_for()

        opened(page, "Attribution")
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").first.click()
        rows = list(csv.DictReader(download.value.path().open(encoding="utf-8-sig")))
    assert rows[0]["channel"] == f"'{CHANNEL}"
    assert float(rows[0]["last_touch"]) == site.credit()[CHANNEL]


def test_paths_equal_a_count_of_the_journeys(tmp_path):
    site = Site(tmp_path)
    steps = {"u1": "ab", "u2": "ab", "u3": "cabcab", "u4": "abcab", "u5": "b"}
    rows = (
        f"{u},2026-03-02 0{n}:00,{c}\n" for u, path in steps.items() for n, c in enumerate(path)
    )
    site.drop("touchpoints/1.csv", "user_id,timestamp,channel\n" + "".join(rows))
    orders = "".join(f"{user},2026-03-02 12:00,5\n" for user in (*steps, "untouched"))
    site.drop("conversions/1.csv", f"user_id,timestamp,value\n{orders}u5,2026-03-02 13:00,-5\n")
    site.run(march(2))
    assert site.rows("SELECT path, conversions, value FROM conversion_paths ORDER BY 1") == [
        ("... > a > b > c > a > b", 1, 5),
        ("a > b", 2, 10),
        ("a > b > c > a > b", 1, 5),
        ("b", 1, 5),
    ]


def test_a_day_with_spend_alone_counts_and_a_model_of_some_days_does_not(tmp_path):
    site = Site(tmp_path)
    rows = "u1,2026-03-01,a,30\nu2,2026-03-02,a,\nu3,2026-03-03,a,30\n"
    site.drop("touchpoints/1.csv", f"user_id,timestamp,channel,value\n{rows}")
    site.drop("spend/1.csv", "date,channel,cost\n" + "".join(f"2026-03-0{d},a,10\n" for d in "123"))
    site.run(march(1), march(3))
    site.run(march(3), models=["first_touch"])
    overview, attribution = (
        report.page_json(site.workspace, n, {}) for n in ("overview", "attribution")
    )
    assert "2 of 2 conversions, by the last_touch model" in overview
    assert '["a",60.0,' in attribution
    assert ",2.0,30.0,2.0,15.0]" in attribution  # conversions, cost, ROI and cost of each
    assert ("Nothing is published" in attribution, "have it: first_touch" in attribution) == (
        False,
        True,
    )


def test_an_empty_page_names_the_missing_source_or_run(tmp_path, cli):
    site = Site(tmp_path)
    site.drop("touchpoints/1.csv", "user_id,timestamp,channel\n")
    said = {
        name: json.dumps(json.loads(report.page_json(site.workspace, name, {}))["blocks"])
        for name in report.PAGES
    }
    assert "The daily job has not made any" in said["attribution"]
    for name, source in {
        "campaigns": "campaign_events",
        "ctr": "ad_logs",
        "budget": "spend",
    }.items():
        assert f"Put files in inbox/{source}/" in said[name]
    assert "reports/report.html" in cli("report", "--workspace", site.root).err


def test_the_file_says_where_a_bad_row_is_and_not_whose_it_is(site):
    check = "table = 'touchpoints'\ntype = 'expect_column_values_to_be_between'\ncolumn = 'value'"
    site.configure(f"[checks.expect.small]\n{check}\nmax_value = 1", top="max_bad_share = 0.6")
    rows = "jo@example.com,2026-03-01 09:00,a,5\nkim@example.com,kim's phone,a,\n"
    site.drop("touchpoints/1.csv", f"user_id,timestamp,channel,value\n{rows}")
    site.drop("touchpoints/2.csv", "user_id,timestamp,channel\nlee@example.com,never,a\n")
    with pytest.raises(RunError, match="small"):
        site.run(march(1))
    written, live = write_file(site.workspace).read_text(), page_json(site.workspace, "quality", {})
    for text in ("jo@example.com", "kim@example.com", "kim's phone", "lee@example.com"):
        assert (text in live, text in written) == (True, False)
    assert "is not a time" in written
