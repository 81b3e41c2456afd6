from datetime import UTC, datetime

import pytest

from tests.ctr.logs import company_log
from tests.orchestration.live import WEEKLY, Up, until
from touchline.ctr.models import MODELS

DECISIONS = "SELECT day(date), decision FROM promotions WHERE model = 'ctr' ORDER BY recorded_at"


@pytest.mark.long
def test_the_weekly_dag_outlives_a_base_model_and_a_backfill_leaves_the_champion(site):
    with Up(site.root) as up:
        assert up.finished("scheduled", dag=WEEKLY) == ["success"]  # with no data at all
        site.drop("ad_logs/1.csv", company_log(days=22))
        runs = f"/api/v2/dags/{WEEKLY}/dagRuns"
        run = up.post(runs, logical_date=None, conf={"day": "2026-03-22"})["dag_run_id"]
        # A folder where one model's file belongs makes that model's task fail for real.
        [staged] = until(lambda: list(site.root.glob("lake/_staging/*")))
        (staged / "naive_bayes.npz").mkdir()
        assert up.finished("manual", dag=WEEKLY, seconds=600) == ["failed"]
        tasks = up.get(f"{runs}/{run}/taskInstances")["task_instances"]
        states = {t["rendered_map_index"]: t["state"] for t in tasks if t["map_index"] >= 0}
        assert states == dict.fromkeys(MODELS, "success") | {"naive_bayes": "failed"}
        assert site.rows(DECISIONS) == [(22, "promoted")]

        monday = datetime(2026, 3, 16, 4, tzinfo=UTC)
        assert up.backfill(monday, monday, 600, WEEKLY) == ["success"]
        assert site.rows(DECISIONS) == [(22, "promoted"), (15, "not promoted")]
