import numpy as np
import pandas as pd
import pytest

from tests.ctr.logs import company_log
from tests.support import march
from touchline import InputError, RunError, predict_ctr
from touchline.ctr.models import BLENDERS, MODELS
from touchline.ctr.models.naive_bayes import NaiveBayes
from touchline.ctr.models.ranknet import RankNet
from touchline.pipelines import weekly
from touchline.pipelines.audit import accept
from touchline.simulate.search_ads import search_ads

DECISIONS = "SELECT version, decision, champion, replay FROM promotions ORDER BY recorded_at"


@pytest.fixture(autouse=True)
def quick_models(monkeypatch):
    for name in MODELS.keys() - {"logistic", "naive_bayes", "ranknet"}:
        monkeypatch.delitem(MODELS, name)


def test_a_champion_is_replaced_only_by_a_newer_one_that_is_no_worse(site, cli):
    log = company_log(20_000, days=21)
    site.drop("ad_logs/1.csv", log)
    site.configure('[ctr]\nroles = { ad_id = "ignore" }')
    weekly.run(site.workspace, march(7))
    site.configure()
    weekly.run(site.workspace, march(14))
    weekly.run(site.workspace, march(10))
    site.configure('[ctr]\nroles = { ad_id = "ignore" }')
    cli("run", "weekly", "--date", "2026-03-21", "--workspace", site.root)
    first, second = "2026-03-07-001", "2026-03-14-001"
    assert site.rows(DECISIONS) == [
        (first, "promoted", first, False),
        (second, "promoted", second, False),
        ("2026-03-10-001", "not promoted", second, False),
        ("2026-03-21-001", "not promoted", second, False),
    ]

    last_week = log[log["timestamp"] >= "2026-03-15"]
    expected = predict_ctr(site.root, last_week)["ctr"].sum()
    figures = "SELECT version, clicks, expected_clicks FROM ctr_performance WHERE day(date) = 21"
    assert site.rows(figures) == [(second, last_week["click"].sum(), pytest.approx(expected))]

    assert first in cli("ctr", "rollback", site.root).err
    states = [row["status"] for row in cli.rows("ctr", "versions", site.root)]
    assert states == ["champion", "not promoted", "rolled back", "not promoted"]
    assert "none to go back to" in cli("ctr", "rollback", site.root, status=2).err


def test_the_reserved_slice_changes_no_prediction(site):
    log, found = company_log(3000, days=14), []
    for flipped in (False, True):
        newest = flipped & (log.index >= 2800)
        site.drop(
            "ad_logs/1.csv", log.assign(click=np.where(newest, log["click"][::-1], log["click"]))
        )
        weekly.run(site.workspace, march(14))
        found.append(predict_ctr(site.root, log, version=f"2026-03-14-00{1 + flipped}"))
    assert found[0].equals(found[1])
    assert [row[3] for row in site.rows(DECISIONS)] == [False, True]


def test_the_contests_files_may_lie_in_one_folder(site):
    ads = search_ads(4000)
    ads.write(site.root / "inbox/ad_logs")
    site.drop("ad_logs/test.txt", ads.log.iloc[:, 2:].to_csv(sep="\t", header=False, index=False))
    weekly.run(site.workspace, march(7))
    weekly.run(site.workspace, march(14))
    assert [row[1] for row in site.rows(DECISIONS)] == ["promoted"] * 2
    urls = site.rows("SELECT display_url FROM ad_logs ORDER BY line")
    assert [int(url) for (url,) in urls] == ads.log["display_url"].tolist()
    assert site.rows("SELECT count(DISTINCT field) FROM ad_tokens") == [(4,)]
    assert site.rows("FROM ctr_performance") == []  # no row is new


def test_a_rewritten_file_judges_nobody_and_a_longer_one_does(site):
    site.configure('[sources.ad_logs]\ncolumns = { click = "tapped", position = "slot" }')
    old, new = (
        company_log(2000, seed).rename(columns={"click": "tapped", "position": "slot"})
        for seed in (0, 1)
    )
    for day, parts in {7: [old], 14: [new, old], 21: [old, new]}.items():
        site.drop("ad_logs/1.csv", pd.concat(parts))
        weekly.run(site.workspace, march(day))
    assert site.rows("SELECT day(date) FROM promotions WHERE loss IS NOT NULL") == [(21,)]
    assert site.rows("SELECT day(date), rows FROM ctr_performance") == [(21, 2000)]
    assert predict_ctr(site.root, new).equals(
        predict_ctr(site.root, new.rename(columns={"slot": "position"}))
    )


def test_a_failed_base_model_is_visible_and_the_rest_go_on(site, monkeypatch):
    monkeypatch.setattr(NaiveBayes, "fit", lambda *_: 1 / 0)
    monkeypatch.setattr(RankNet, "score", lambda _, features: np.full(len(features), np.inf))
    monkeypatch.delitem(BLENDERS, "ranknet_blend")
    site.drop("ad_logs/1.csv", company_log(days=7))
    with pytest.raises(
        RunError, match=r"naive_bayes failed: ZeroDivision.*\nranknet failed: finite"
    ):
        weekly.run(site.workspace, march(7))
    assert site.rows("SELECT model FROM ctr_scores WHERE stage = 'base'") == [("logistic",)]
    assert site.rows(DECISIONS)[0][1] == "promoted"
    assert "naive_bayes" in site.status("failed")[0]["detail"]


LOG = company_log(7000, days=7)
LAST_DAY = LOG["timestamp"] >= "2026-03-07"


@pytest.mark.parametrize(
    ("log", "check"),
    [
        (LOG[~LAST_DAY], "arrival"),
        (
            LOG.assign(click=LOG["click"] * (1 + (LOG.index % 500 == 0))),
            "clicks_within_impressions",
        ),
        (LOG.assign(depth=3 - (LOG.index < 20)), "position_within_depth"),
        (LOG.assign(click=LOG["click"] * (LOG["timestamp"].dt.day != 3)), "click_rate"),
        (
            LOG.assign(click=LOG["click"] * ((LOG.index < 6400) | (LOG.index % 5 == 0))),
            "calibration",
        ),
    ],
)
def test_a_check_blocks_until_it_is_accepted(site, log, check):
    site.drop("ad_logs/1.csv", log)
    with pytest.raises(RunError, match=f"Check {check} blocks"):
        weekly.run(site.workspace, march(7))
    assert (site.rows(DECISIONS), len(site.status("failed"))) == ([], 1)
    accept(site.workspace, check, [march(7)], "known")
    weekly.run(site.workspace, march(7))
    assert (len(site.rows(DECISIONS)), site.status("failed")) == (1, [])


def test_volume_and_drift_warn(site):
    log = company_log(8000, days=14)
    log.loc[log["timestamp"] >= "2026-03-08", "device"] = "tablet"
    site.drop("ad_logs/1.csv", log[log["timestamp"].dt.day != 4])
    weekly.run(site.workspace, march(14))
    warned = site.rows("SELECT check_name FROM check_results WHERE status = 'warned' ORDER BY 1")
    assert warned == [("drift",), ("volume",)]


def test_no_ad_logs_is_no_fault_and_a_useless_log_is(site):
    weekly.run(site.workspace, march(7))
    site.drop("ad_logs/1.csv", company_log().assign(click=0))
    with pytest.raises(InputError, match="no clicks"):
        weekly.run(site.workspace, march(7))
    assert "no clicks" in site.status("failed")[0]["detail"]
