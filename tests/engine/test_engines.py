"""Every job, in shards on each engine and on S3, beside the same job in one piece."""

import threading
from datetime import date

import numpy as np
import pandas as pd
import pytest

import touchline
from tests.ctr.logs import company_log
from tests.orchestration.live import until
from tests.servers import needed, spark_cluster
from tests.support import Site, assert_same_tables, market, product
from touchline import InputError
from touchline.pipelines import weekly
from touchline.tables import HOURLY_RESULTS, RESULTS, SOURCES
from touchline.tables.weekly import BID_RESULTS, BUDGET_RESULTS, CTR_SCORES

DAY = date(2026, 2, 22)
LOOPBACK = "'spark.driver.host' = '127.0.0.1', 'spark.driver.bindAddress' = '127.0.0.1'"
ON_S3 = "inbox = 's3://growth/{0}/in box'\nlake = 's3://growth/{0}/a lake'"


def attribution(site, fit_touches=10**6):
    logs = market("retargeting_holdout", users=2500)
    orders = logs["conversions"]
    refunds = orders[:30].assign(timestamp=pd.Timestamp("2026-02-22T12:00Z"), value=-5.0)
    logs["conversions"] = pd.concat([orders, refunds])
    models = ["position", "markov", "incremental"]
    settings = f"models = {models}\nfit_days = 20\nlookback_days = 10\nfit_touches = {fit_touches}"
    site.configure("[budget]\nhistory_days = 28", attribution=settings)
    site.fill(logs)
    site.drop("touchpoints/resent.csv", logs["touchpoints"][::2])
    site.run(date(2026, 2, 21), DAY)
    return [*RESULTS, SOURCES["touchpoints"].table]


def sampled_attribution_budget_and_bids(site):
    tables = attribution(site, fit_touches=8000)
    weekly.run(site.workspace, DAY, ["budget", "bids"])
    return [*tables, *BUDGET_RESULTS, *BID_RESULTS]


def own_conversions(site):
    """They lie among the touches, and one is refunded long after."""
    rows = [
        (f"u{n % 900}", f"2026-02-{n % 22 + 1:02} 10:{n % 60:02}", f"c{n % 7}") for n in range(9000)
    ]
    log = pd.DataFrame(rows, columns=["user_id", "timestamp", "channel"])
    log["value"] = np.where(log.index % 13, np.nan, 20)
    site.drop("touchpoints/log.csv", log)
    old = "old,2025-06-01 10:00,print,30\nold,2026-02-22 10:00,,-30\n"
    site.drop("touchpoints/old.csv", f"user_id,timestamp,channel,value\n{old}")
    site.run(DAY)
    assert site.credit(column="value")["print"] == -30
    return RESULTS


def campaigns(site):
    site.fill(product(4, users=2500))
    site.hourly("2026-03-20T10:00", "2026-03-20T11:00")
    assert site.rows("SELECT count(*) > 0 FROM retention_forecast") == [(True,)]
    return HOURLY_RESULTS


def clicks(site):
    log = company_log(3000, days=14, first="2026-02-09")
    site.drop("ad_logs/log.csv", log)
    weekly.run(site.workspace, DAY, ["ctr"])
    site.chances = touchline.predict_ctr(site.root, log[:200])["ctr"].tolist()
    return [CTR_SCORES]


JOBS = [attribution, sampled_attribution_budget_and_bids, own_conversions, campaigns, clicks]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    made = {}

    def of(job):
        if job not in made:
            made[job] = Site(tmp_path_factory.mktemp("whole"))
            job(made[job])
        return made[job]

    return of


@pytest.fixture(params=["local", "spark"])
def engine(request):
    if request.param == "spark":
        needed("java", modules=["pyspark"])
    return f"engine = '{request.param}'\nshard_rows = 5000"


@pytest.mark.long
@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("job", JOBS)
def test_shards_give_the_tables_of_one_piece(tmp_path, request, whole, engine, job):
    if "local" in engine or job is own_conversions:
        request.getfixturevalue("s3")
        engine += "\n" + ON_S3.format(tmp_path.name)
    site = Site(tmp_path, engine)
    assert_same_tables(site, whole(job), job(site))
    assert getattr(site, "chances", 0) == pytest.approx(getattr(whole(job), "chances", 0))
    assert site.status("stale") == []


@pytest.mark.long
@pytest.mark.xdist_group("engines")
def test_a_workers_error_and_warning_reach_the_user(tmp_path, engine, caplog):
    site = Site(tmp_path, engine)
    site.drop("touchpoints/1.csv", "user_id,timestamp,channel\nu0,2026-02-22 09:00,a\n")
    orders = "".join(f"U{n},2026-02-22 10:00,1\n" for n in range(30))
    site.drop("conversions/1.csv", f"user_id,timestamp,value\n{orders}")
    site.run(DAY)
    assert "None of 30 conversions follows a touch" in caplog.text
    touches = "".join(f"U{n},2026-02-22 09:00,a\n" for n in range(30))
    site.drop("touchpoints/1.csv", f"user_id,timestamp,channel\n{touches}")
    site.drop("conversions/1.csv", f"user_id,timestamp,value\n{orders.replace(' 10:00', '')}")
    with pytest.raises(InputError, match="at midnight"):
        site.run(DAY)


@pytest.mark.long
@pytest.mark.xdist_group("engines")
def test_a_cluster_that_loses_a_worker_in_mid_job_gives_the_same_tables(tmp_path, whole):
    with spark_cluster(tmp_path) as (cluster, master):
        from pyspark import SparkContext

        def stop():
            if context := SparkContext._active_spark_context:
                context.stop()

        def kill_during_credit():
            until(lambda: any(site.root.glob("lake/_staging/*/conversion_credit-2026*")))
            cluster.kill("worker1")

        stop()
        spark = f"spark = {{ master = '{master}', conf = {{ {LOOPBACK} }} }}"
        site = Site(tmp_path / "site", f"engine = 'spark'\nshard_rows = 1500\n{spark}")
        (killer := threading.Thread(target=kill_during_credit)).start()
        try:
            tables = attribution(site)
            tracker = SparkContext._active_spark_context.statusTracker()
            stages = (
                s for job in tracker.getJobIdsForGroup() for s in tracker.getJobInfo(job).stageIds
            )
            assert sum(tracker.getStageInfo(stage).numFailedTasks for stage in stages) > 0
        finally:
            killer.join()
            stop()
    assert_same_tables(site, whole(attribution), tables)
