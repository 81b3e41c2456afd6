import json
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.orchestration.live import HOURLY, Up
from tests.support import CHECKOUT
from touchline import clock

UV = Path(sys.executable).with_name("uv")


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_demo_and_up_outside_the_checkout(tmp_path, origin):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    package, installed = f"git+{CHECKOUT.as_uri()}", tmp_path / "env/bin"
    if origin == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        [package] = tmp_path.glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "env")
    run(UV, "pip", "install", "-p", "env", "-c", CHECKOUT / "requirements.txt", package)

    if origin == "git":  # the same files as the wheel's, so it need only start
        run(installed / "touchline", "init", "empty")
        run(installed / "touchline", "report", "--workspace=empty")
        return

    simulated = clock.now()
    summary = pd.DataFrame(json.loads(run(installed / "touchline", "demo", "--format", "json")))
    truth = pd.read_csv(tmp_path / "demo/truth.csv")
    days = sorted(truth["timestamp"].str[:10].unique())
    shown = run(installed / "touchline", "show", "runs", "--workspace=demo", "--format=json")
    published = {row["date"] for row in json.loads(shown)}
    assert len(published & {*days[-15:]}) == 14
    bought = truth.loc[truth["timestamp"].str[:10].isin(published), "credit"].sum()
    assert list(summary.groupby("model")["conversions"].sum()) == pytest.approx([bought] * 3)

    assert "What to do today" in (tmp_path / "demo/reports/report.html").read_text()

    with Up(tmp_path / "demo", installed) as up:
        assert up.finished("scheduled") == ["success"]
        # The simulated logs end when they were made, so a later hour's run rightly waits.
        if (clock.now() + timedelta(minutes=3)).hour == simulated.hour:
            assert set(up.finished("scheduled", dag=HOURLY)) == {"success"}
        family = up.family()
        up.process.send_signal(signal.SIGINT)
        assert up.process.wait(60) == 0
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
