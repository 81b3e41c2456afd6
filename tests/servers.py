"""Real servers on loopback, for the tests that need them."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from tests.orchestration.live import free_port, until

POSTGRES_FOLDERS = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
SEARCHED = os.pathsep.join(
    [str(Path(sys.executable).parent), *POSTGRES_FOLDERS, os.environ["PATH"]]
)


def needed(*programs, modules=()):
    """In CI, what is missing is a failure."""
    missing = [name for name in programs if not shutil.which(name, path=SEARCHED)]
    if missing := missing + [name for name in modules if not find_spec(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


class Processes:
    """Each has a log in the folder, and none outlives the block."""

    def __init__(self, folder):
        self.folder, self.running = folder, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.running)):
            self.kill(name)

    def start(self, name, command, environment=(), **options):
        environment = {**os.environ, "PATH": SEARCHED, **dict(environment)}
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=environment, **options
            )

    def kill(self, name):
        """With all its children, as when its machine is lost."""
        process = self.running.pop(name)
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def until(self, condition, seconds=300):
        def met():
            for name, process in self.running.items():
                assert process.poll() is None, self.log(name)[-3000:]
            return condition()

        return until(met, seconds)


@contextmanager
def s3_server(folder):
    """Yields the keys and the address of a SeaweedFS that has the bucket `growth`."""
    needed("weed", modules=["s3fs"])
    from botocore.session import get_session

    key, secret, port = secrets.token_hex(10), secrets.token_hex(20), free_port()
    user = {"name": "team", "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    ports = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    command = [
        "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        f"-s3.config={folder / 's3.json'}",
        *ports,
    ]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=10MiB"]
    access = {"aws_access_key_id": key, "aws_secret_access_key": secret}
    access |= {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}
    client = get_session().create_client("s3", **access)

    def ready():
        with suppress(Exception):
            client.create_bucket(Bucket="growth")
        with suppress(Exception):
            return client.put_object(Bucket="growth", Key="ready", Body=b"x" * 10_000)

    with Processes(folder) as processes:
        processes.start("weed", command, cwd=folder)
        processes.until(ready, 120)
        yield access


@contextmanager
def spark_cluster(folder):
    """Yields its processes, `master`, `worker1` and `worker2`, and its address."""
    needed("java", modules=["pyspark"])
    home, port = Path(find_spec("pyspark").origin).parent, free_port()
    master = f"spark://127.0.0.1:{port}"
    environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"

    def start(name, role, *arguments):
        command = [
            home / "bin/spark-class",
            f"org.apache.spark.deploy.{role}",
            "--host",
            "127.0.0.1",
        ]
        processes.start(name, [*command, "--webui-port", free_port(), *arguments], environment)

    with Processes(folder) as processes:
        start("master", "master.Master", "--port", port)
        for name in ("worker1", "worker2"):
            own = ["--cores", 1, "--memory", "1g", "--work-dir", folder / name]
            start(name, "worker.Worker", *own, master)
        processes.until(lambda: processes.log("master").count("Registering worker") == 2, 120)
        yield processes, master
