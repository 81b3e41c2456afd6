import multiprocessing
import time
from datetime import date

import pytest

from tests.support import Site
from touchline.lake import Lake
from touchline.pipelines import audit
from touchline.storage import locks
from touchline.workspace import Workspace

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("engines")]


@pytest.fixture
def site(tmp_path, s3):
    return Site(tmp_path, f"lake = 's3://growth/{tmp_path.name}'")


def in_processes(work, *each):
    context = multiprocessing.get_context("spawn")
    started = [context.Process(target=exec, args=(work, own)) for own in each]
    for process in started:
        process.start()
    for process in started:
        process.join()
    return [process.exitcode for process in started]


OPENED = """
import os
from datetime import date
from touchline.lake import Lake
from touchline.pipelines import audit
from touchline.workspace import Workspace
workspace = Workspace.open(root)
lake = Lake(workspace)
"""


def test_writers_that_race_for_a_new_table_lose_nothing(site):
    work = """
for day in range(1, 6):
    audit.accept(workspace, "arrival", [date(2026, 3, day)], "late", by=name)
    with lake.writing:
        count = lake.root / "count"
        count.write_bytes((count.read_bytes() if count.exists() else b"") + b"x")
"""
    assert in_processes(OPENED + work, *({"root": site.root, "name": n} for n in "abc")) == [0] * 3
    assert site.rows("SELECT count(DISTINCT (date, accepted_by)) FROM acceptances") == [(15,)]
    assert (site.workspace.lake / "count").read_bytes() == b"x" * 15


def test_a_dead_holders_lock_passes_on_and_a_holder_that_lost_it_cannot_write(site, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.5)
    assert in_processes(OPENED + "with lake.writing: os._exit(9)", {"root": site.root}) == [9]
    with (lake := Lake(site.workspace)).writing:
        time.sleep(2)  # longer than the lease, which is renewed meanwhile
        audit.accept(site.workspace, "arrival", [date(2026, 3, 1)], "late")
        (lake.root / "_write.lock").write_bytes(b"another holder")
        time.sleep(1)
        with pytest.raises(OSError, match="may be lost"):
            audit.accept(site.workspace, "arrival", [date(2026, 3, 2)], "late")
    assert site.rows("SELECT count(*) FROM acceptances") == [(1,)]
    assert (lake.root / "_write.lock").read_bytes() == b"another holder"


def test_a_wrong_bucket_or_key_is_an_error_that_names_no_secret(site, s3, cli):
    (site.root / "touchline.toml").write_text("lake = 's3://mistyped/lake'")
    assert "s3://mistyped/lake" in cli("status", "--workspace", site.root, status=1).err
    site.configure()
    wrong = s3 | {"aws_secret_access_key": "not-the-secret"}
    with pytest.raises(OSError, match="Cannot use s3://growth") as error:
        Lake(Workspace(site.root, site.workspace.settings, lambda: wrong))
    assert "not-the-secret" not in str(error.value)
