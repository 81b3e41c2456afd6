"""The services of docker-compose.yaml as plain processes, with its commands and environment."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.orchestration.live import Api, free_port
from tests.servers import SEARCHED, Processes, needed
from tests.support import CHECKOUT

# Shorter waits, and DAGs that start only when the test says so.
HASTE = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "25",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "90",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "10",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "7200",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "true",
}


def configuration(folder):
    """What `docker compose config` makes of the file and of the folder's .env."""
    needed("docker-compose")
    command = [
        "docker-compose",
        "-f",
        CHECKOUT / "docker-compose.yaml",
        "--project-directory",
        folder,
    ]
    return subprocess.run([*command, "config", "--format", "json"], capture_output=True, text=True)


def new_secrets(folder):
    subprocess.run([sys.executable, CHECKOUT / "docker/new_secrets.py"], cwd=folder, check=True)
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().split())


class Cluster(Api):
    def __init__(self, folder, workspace, processes, database):
        self.folder, self.processes, self.secrets = folder, processes, new_secrets(folder)
        self.ports = {"postgres": free_port(), "redis": free_port(), "api": free_port()}
        text, api = configuration(folder).stdout, f"127.0.0.1:{self.ports['api']}"
        for theirs, ours in {
            "postgres:5432": f"127.0.0.1:{self.ports['postgres']}",
            "redis:6379": f"127.0.0.1:{self.ports['redis']}",
            "-p 6379": f"-p {self.ports['redis']}",
            "api-server:8080": api,
            "127.0.0.1:8080": api,
            '"/workspace"': json.dumps(str(workspace)),
            "/opt/airflow": str(folder),
            "$$": "$",
        }.items():
            text = text.replace(theirs, ours)
        self.services = json.loads(text)["services"]
        shutil.copytree(CHECKOUT / "dags", folder / "dags", dirs_exist_ok=True)
        self._start(database)
        super().__init__(httpx.Client(base_url=f"http://{api}", trust_env=False, timeout=60))
        self.log_in("admin", self.secrets["ADMIN_PASSWORD"])

    def _start(self, database):
        given = self.services["postgres"]["environment"]
        (database / "password").write_text(given["POSTGRES_PASSWORD"])
        owner = {"user": "postgres", "cwd": database} if os.geteuid() == 0 else {}
        if owner:  # it refuses to run as root
            shutil.chown(database, "postgres")
        initdb = ["initdb", "-D", database / "data", "-U", given["POSTGRES_USER"], "--no-sync"]
        initdb += ["--auth=scram-sha-256", f"--pwfile={database / 'password'}", "-E", "UTF8"]
        assert self.run("postgres", initdb, **owner).returncode == 0
        server = ["postgres", "-D", database / "data", "-h", "127.0.0.1", "-k", database, "-F"]
        self.start("postgres", server, **owner)
        bound = ["--bind", "127.0.0.1", "--port", self.ports["redis"], "--dir", self.folder]
        self.start("redis", [*self.services["redis"]["command"], *bound])
        self.await_health("postgres", "redis")
        create = ["createdb", "-h", "127.0.0.1", "-U", given["POSTGRES_USER"], given["POSTGRES_DB"]]
        assert self.run("postgres", create).returncode == 0
        done = self.run("init", self.services["init"]["command"])
        assert done.returncode == 0, done.stdout + done.stderr
        # The image's entry point puts `airflow` before any other command than bash.
        for name in ("api-server", "dag-processor", "scheduler", "worker1", "worker2"):
            own = ["--celery-hostname", f"celery@{name}"] * name.startswith("worker")
            self.start(name, ["airflow", *self.services[name.rstrip("12")]["command"], *own])
        self.await_health("api-server", "dag-processor", "scheduler", "worker1")

    def environment(self, name):
        """Each has a home and a temporary folder of its own, as in a container."""
        (home := self.folder / "homes" / name).mkdir(parents=True, exist_ok=True)
        own = {"AIRFLOW_HOME": home, "TMPDIR": home, "HOSTNAME": name, "no_proxy": "127.0.0.1"}
        own |= {"AIRFLOW__API__HOST": "127.0.0.1", "AIRFLOW__API__PORT": self.ports["api"]}
        own |= {"PGPORT": self.ports["postgres"], "PGPASSWORD": self.secrets["POSTGRES_PASSWORD"]}
        # Only an Airflow connection can lead to S3.
        own |= {"AWS_ACCESS_KEY_ID": "wrong", "AWS_SECRET_ACCESS_KEY": "wrong"}
        given = self.services[name.rstrip("12")]["environment"] | own | HASTE
        return {key: str(value) for key, value in given.items() if value is not None}

    def start(self, name, command, **options):
        self.processes.start(name, command, self.environment(name), **options)

    def run(self, name, command, **options):
        environment = os.environ | {"PATH": SEARCHED} | self.environment(name)
        return subprocess.run(command, env=environment, capture_output=True, text=True, **options)

    def await_health(self, *names):
        for name in names:
            _, check = self.services[name.rstrip("12")]["healthcheck"]["test"]
            self.processes.until(
                lambda n=name, c=check: not self.run(n, ["sh", "-c", c]).returncode
            )


@contextmanager
def cluster(folder, workspace):
    needed("initdb", "redis-server", "curl", modules=["celery", "flask_appbuilder", "psycopg2"])
    with tempfile.TemporaryDirectory() as database, Processes(folder) as processes:
        yield Cluster(folder, workspace, processes, Path(database))
