import json
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import s3_server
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
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption("--engine", default="local", help="Of every workspace that `site` makes.")


def pytest_collection_modifyitems(items):
    """Tests that start servers take longest. Begun last, they would leave a worker idle."""
    slow = {"engine", "orchestration", "test_install.py"}
    items.sort(key=lambda item: not slow & {*item.path.parts[-2:]})


@pytest.fixture
def site(tmp_path, request):
    return Site(tmp_path / "a team's workspace", f"engine = '{request.config.option.engine}'")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A server that the usual AWS chain leads to."""
    with s3_server(tmp_path_factory.mktemp("s3")) as access, pytest.MonkeyPatch.context() as patch:
        names = {"endpoint_url": "AWS_ENDPOINT_URL", "region_name": "AWS_DEFAULT_REGION"}
        for name, value in access.items():
            patch.setenv(names.get(name, name.upper()), value)
        yield access


@pytest.fixture
def cli(capsys):
    """Runs a command, and returns its standard output and error."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert stop.value.code in (status if isinstance(status, tuple) else [status]), captured.err
        return captured

    run.rows = lambda *arguments: json.loads(run(*arguments, "--format", "json").out)
    return run
