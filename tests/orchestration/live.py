"""A real `touchline up`, driven through Airflow's REST API."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

DAILY, HOURLY, WEEKLY = "attribution_daily", "campaign_hourly", "training_weekly"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(1)
    return result


class Api:
    def __init__(self, api):
        self.api = api

    def log_in(self, user, password):
        token = self.post("/auth/token", username=user, password=password)["access_token"]
        self.api.headers["Authorization"] = f"Bearer {token}"

    def get(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def finished(self, run_type, count=1, seconds=300, dag=DAILY):
        """The states of the runs of one type, once there are `count` and all have ended."""

        def states():
            runs = self.get(f"/api/v2/dags/{dag}/dagRuns", run_type=run_type, limit=100)["dag_runs"]
            found = [run["state"] for run in runs]
            return len(found) >= count and {*found} <= {"success", "failed"} and found

        return until(states, seconds)

    def trigger(self, logical_date=None, dag=DAILY, **conf):
        """Each task's state and number of tries."""
        runs = f"/api/v2/dags/{dag}/dagRuns"
        run = self.post(runs, logical_date=logical_date, conf=conf)["dag_run_id"]
        self.finished("manual", dag=dag)
        return {
            task["rendered_map_index"] or task["task_id"]: (task["state"], task["try_number"])
            for task in self.get(f"{runs}/{run}/taskInstances")["task_instances"]
        }

    def backfill(self, first, last, seconds=300, dag=DAILY):
        """Newest first, four at a time. Both ends are logical dates."""
        self.post(
            "/api/v2/backfills",
            dag_id=dag,
            from_date=first.isoformat(),
            to_date=last.isoformat(),
            run_backwards=True,
            max_active_runs=4,
        )
        count = (
            round(
                (last - first).total_seconds() / {HOURLY: 3600, DAILY: 86_400, WEEKLY: 604_800}[dag]
            )
            + 1
        )
        return self.finished("backfill", count, seconds, dag)


class Up(Api):
    def __init__(self, root, bin_folder=Path(sys.executable).parent, environment=None):
        port, self.home, output = free_port(), root / ".airflow", root / "up.log"
        with output.open("w") as log:
            command = [bin_folder / "touchline", "up", "--port", str(port)]
            self.process = subprocess.Popen(command, cwd=root, stderr=log, env=environment)
        super().__init__(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        )
        until(lambda: "is ready" in output.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, output.read_text()
        self.log_in("admin", json.loads((self.home / "passwords.json").read_text())["admin"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)
