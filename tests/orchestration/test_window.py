from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.support import march
from touchline.orchestration.window import data_day

NOW = datetime.fromisoformat("2026-03-10T03:00Z")  # still 9 March in New York


@pytest.mark.parametrize(
    ("conf", "logical_date", "day"),
    [
        ({"day": "2026-03-02"}, NOW, 2),
        ({"day": None}, datetime.fromisoformat("2026-03-05T05:00Z"), 5),
        ({}, NOW, 8),
        (None, None, 8),
    ],
)
def test_the_day_of_data(conf, logical_date, day):
    run = SimpleNamespace(conf=conf, logical_date=logical_date, run_after=NOW, start_date=NOW)
    assert data_day(run, "America/New_York") == march(day)
