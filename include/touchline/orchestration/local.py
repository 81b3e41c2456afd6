"""`touchline up`: Airflow on this machine, on SQLite, listening on loopback alone."""

import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

import touchline
from touchline.errors import InputError, RunError
from touchline.ingest.inbox import Feeds
from touchline.workspace import ENVIRONMENT_VARIABLE, Workspace

log = logging.getLogger(__name__)

HOST, USER = "127.0.0.1", "admin"
START_SECONDS, STOP_SECONDS = 300, 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve(workspace: Workspace, port: int) -> None:
    """Run until a signal comes, and leave no process behind."""
    Feeds(workspace.settings)  # a mistake there should show now, not in a task's log
    airflow = LocalAirflow(workspace, port)
    try:
        with FileLock(airflow.home / "up.lock", timeout=0):
            for stop in STOP_SIGNALS:
                signal.signal(stop, signal.default_int_handler)
            try:
                with suppress(KeyboardInterrupt):
                    airflow.start()
                    airflow.wait(lambda: False, seconds=float("inf"))
            finally:
                for stop in STOP_SIGNALS:
                    signal.signal(stop, signal.SIG_IGN)
                airflow.stop()
    except Timeout:
        raise InputError(f"Airflow is already running over {workspace.root}.") from None


class LocalAirflow:
    def __init__(self, workspace: Workspace, port: int) -> None:
        self.workspace, self.port, self.url = workspace, port, f"http://{HOST}:{port}"
        self.home = workspace.root / ".airflow"
        self.home.mkdir(mode=0o700, exist_ok=True)
        self.passwords = self.home / "passwords.json"
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.environment = self._environment()

    def start(self) -> None:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, self.port)) == 0:
                raise InputError(f"Port {self.port} is in use. Choose another with --port.")
        if not self.passwords.exists():
            self.passwords.touch(mode=0o600)
            self.passwords.write_text(json.dumps({USER: secrets.token_urlsafe(16)}))
        log.info("Starting Airflow; its logs are in %s.", self.home)
        self._run("db", "migrate")
        # A task that starts before the API is up fails.
        self._spawn("api-server")
        self._spawn("dag-processor")
        self.wait(lambda: self._healthy("metadatabase"))
        self._spawn("scheduler", "--skip-serve-logs")  # that server listens on every interface
        self.wait(lambda: self._healthy("scheduler") and self._dags_loaded())
        log.info("Airflow is ready at %s", self.url)
        log.info("Log in as %s; the password is in %s. Ctrl-C stops it.", USER, self.passwords)

    def wait(self, done: Callable[[], bool], seconds: float = START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            for name, process in self.running.items():
                if process.poll() is not None:
                    raise RunError(f"Airflow's {name} stopped. See {self.home / name}.log.")
            if time.monotonic() > deadline:
                raise RunError(f"Airflow did not start in time. See the logs in {self.home}.")
            time.sleep(0.5)

    def stop(self) -> None:
        log.info("Stopping Airflow.")
        # Listed first: tasks have process groups of their own, and outlive a dead scheduler.
        family = psutil.Process().children(recursive=True)
        for process in self.running.values():
            process.terminate()
        _, alive = psutil.wait_procs(family, STOP_SECONDS)
        for straggler in alive:
            with suppress(psutil.NoSuchProcess):
                for member in (*straggler.children(recursive=True), straggler):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        psutil.wait_procs(alive, 2)

    def _spawn(self, *command: str) -> None:
        with (self.home / f"{command[0]}.log").open("wb") as output:
            self.running[command[0]] = subprocess.Popen(
                [sys.executable, "-P", "-m", "touchline.orchestration.component", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self.environment,
                cwd=self.home,
                start_new_session=True,
            )

    def _run(self, *command: str) -> None:
        self._spawn(*command)
        if self.running[command[0]].wait():
            raise RunError(
                f"`airflow {' '.join(command)}` failed. See {self.home / command[0]}.log."
            )
        del self.running[command[0]]

    def _call(self, path: str, body: object = None, token: str = "") -> dict[str, Any]:
        """An empty answer means that the server is not up yet."""
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode() if body else None, headers
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(request, timeout=10) as response:
            return dict(json.load(response))
        return {}

    def _healthy(self, part: str) -> bool:
        state = self._call("/api/v2/monitor/health").get(part)
        return isinstance(state, dict) and state["status"] == "healthy"

    def _dags_loaded(self) -> bool:
        login = {"username": USER, "password": json.loads(self.passwords.read_text())[USER]}
        token = str(self._call("/auth/token", login).get("access_token"))
        for error in self._call("/api/v2/importErrors", token=token).get("import_errors", ()):
            cause = error["stack_trace"].strip().splitlines()[-1].partition("Error: ")[2]
            raise InputError(f"Airflow cannot load {error['filename']}: {cause}")
        loaded = self._call("/api/v2/dags", token=token).get("total_entries")
        return loaded == len(list(_dags_folder().glob("*.py")))

    def _environment(self) -> dict[str, str]:
        """Defaults that the user's own AIRFLOW__ variables override, and then what they may not."""
        defaults = {
            "CORE__PARALLELISM": max(2, min(os.cpu_count() or 2, 8)),
            "CORE__LOAD_EXAMPLES": False,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__DEFAULT_TIMEZONE": self.workspace.settings.timezone,
            # A free worker gets its next task only when the scheduler wakes.
            "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.2,
            # Tasks are forked from a warm process, so each is spared seconds of importing.
            "SCHEDULER__MP_START_METHOD": "forkserver",
            "SCHEDULER__MP_FORKSERVER_PRELOAD": "touchline.orchestration.warm",
            "API__SECRET_KEY": secrets.token_hex(32),
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
        }
        fixed = {
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__DAGS_FOLDER": _dags_folder(),
            "CORE__PLUGINS_FOLDER": self.home / "plugins",  # ours has an entry point
            "CORE__AUTH_MANAGER": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager"
            ".SimpleAuthManager",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": False,
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.passwords,
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{urllib.parse.quote(str(self.home))}/airflow.db",
            "API__HOST": HOST,
            "API__PORT": self.port,
            "API__BASE_URL": self.url,
            "SCHEDULER__ENABLE_HEALTH_CHECK": False,
        }
        return {
            **{f"AIRFLOW__{key}": str(value) for key, value in defaults.items()},
            **os.environ,
            **{f"AIRFLOW__{key}": str(value) for key, value in fixed.items()},
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW_CONFIG": str(self.home / "airflow.cfg"),
            ENVIRONMENT_VARIABLE: str(self.workspace.root),
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy"), HOST])),
        }


def _dags_folder() -> Path:
    """A wheel carries it inside the package, and a checkout at its top."""
    package = Path(touchline.__file__).parent
    return (package / "deploy" if (package / "deploy").exists() else package.parents[1]) / "dags"
