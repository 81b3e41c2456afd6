import json
import stat
import threading
from datetime import date

import pytest

from tests.orchestration.compose import cluster, configuration, new_secrets
from tests.orchestration.live import DAILY, until
from tests.support import Site, assert_same_tables, market
from touchline import clock
from touchline.tables import RESULTS

pytestmark = pytest.mark.long
FIRST, LAST = date(2026, 2, 9), date(2026, 2, 22)


def test_compose_has_no_secret_of_its_own_and_publishes_only_the_ui_on_loopback(tmp_path):
    assert "run make up" in configuration(tmp_path).stderr
    secrets = new_secrets(tmp_path)
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600
    (other := tmp_path / "other").mkdir()
    assert dict(secrets.items() & new_secrets(other).items()).keys() == {"AIRFLOW_UID"}
    services = json.loads(configuration(tmp_path).stdout)["services"]
    ports = [(name, p["host_ip"]) for name, own in services.items() for p in own.get("ports", ())]
    assert ports == [("api-server", "127.0.0.1")]
    assert [name for name, own in services.items() if "healthcheck" not in own] == ["init"]


def test_a_parallel_backfill_on_celery_and_s3_that_loses_a_worker_equals_the_serial_one(
    tmp_path, s3
):
    on_s3 = "inbox = 's3://growth/celery/inbox'\nlake = 's3://growth/celery/lake'"
    site, serial = (
        Site(tmp_path / "site", f"{on_s3}\naws_connection = 'lake'"),
        Site(tmp_path / "emea"),
    )
    for own in (site, serial):
        models = "models = ['linear', 'markov_1']\nfit_days = 20\nintervals = false"
        own.configure("[daily]\nwait_hours = 0", attribution=models)
        own.fill(market("additive", users=2000))
    serial.run(FIRST, LAST)
    (tmp_path / "dags").mkdir()
    line = f"from touchline import airflow_dags; airflow_dags({str(serial.root)!r})\n"
    (tmp_path / "dags/emea.py").write_text(line)

    with cluster(tmp_path, site.root) as airflow:
        extra = json.dumps({name: s3[name] for name in ("endpoint_url", "region_name")})
        keys = {"login": s3["aws_access_key_id"], "password": s3["aws_secret_access_key"]}
        airflow.post(
            "/api/v2/connections", connection_id="lake", conn_type="aws", extra=extra, **keys
        )
        until(lambda: airflow.get("/api/v2/dags")["total_entries"] == 8)
        for dag in (DAILY, "emea.maintenance_daily"):
            airflow.api.patch(f"/api/v2/dags/{dag}", json={"is_paused": False}).raise_for_status()

        def tasks(**query):
            return airflow.get(f"/api/v2/dags/{DAILY}/dagRuns/~/taskInstances", limit=100, **query)[
                "task_instances"
            ]

        def kill_half_way():
            until(lambda: len(tasks(task_id="publish", state="success")) >= 6, 900)
            # Both have work, and one of worker1's has only just begun.
            seen = {task["id"] for task in tasks(state="running")}
            until(lambda: len([t for t in tasks(state="running") if t["id"] not in seen]) >= 3)
            airflow.processes.kill("worker1")

        (killer := threading.Thread(target=kill_half_way)).start()
        first, last = (clock.day_start(day, "UTC") for day in (FIRST, LAST))
        assert airflow.backfill(first, last, seconds=900) == ["success"] * 14
        killer.join()
        assert "worker1" not in airflow.processes.running
        assert any(task["try_number"] > 1 for task in tasks(state="success"))

        assert set(airflow.trigger(dag="emea.maintenance_daily").values()) == {("success", 1)}
        pages = [airflow.get("/touchline/pages/attribution", workspace=n) for n in ("", "emea")]
        assert [page["footer"].partition(",")[0] for page in pages] == ["site", "emea"]
        assert pages[0]["workspaces"] == ["", "emea"]
        assert (
            airflow.api.get("/touchline/pages/overview", headers={"Authorization": ""}).status_code
            == 401
        )

    assert_same_tables(site, serial, RESULTS)
    logs = [path.read_text(errors="replace") for path in tmp_path.rglob("*.log")]
    assert len(logs) > 70
    assert not any(secret in text for text in logs for secret in keys.values())
