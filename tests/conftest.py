import json
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Site
from touchline.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.pop("TOUCHLINE_WORKSPACE", None)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "a team's workspace")


@pytest.fixture
def cli(capsys):
    """Runs a command, and returns its standard output and error."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert stop.value.code == status, captured.err
        return captured

    run.rows = lambda *arguments: json.loads(run(*arguments, "--format", "json").out)
    return run
