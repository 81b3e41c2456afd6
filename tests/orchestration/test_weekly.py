from datetime import UTC, datetime

import pytest

from tests.orchestration.live import WEEKLY, Up
from tests.pipelines.test_weekly_budget import small_logs


@pytest.mark.long
def test_a_backfill_plans_the_week_that_ended_and_skips_what_is_too_early(site):
    site.configure("[budget]\nmodel = 'last_touch'")
    with Up(site.root) as up:
        assert up.finished("scheduled", dag=WEEKLY) == ["success"]
        site.fill(small_logs())
        first, last = (datetime(2026, 1, day, 4, tzinfo=UTC) for day in (5, 12))
        assert up.backfill(first, last, 600, WEEKLY) == ["success"] * 2
    assert site.rows("SELECT day(date), part, status FROM weekly_runs") == [
        (11, "budget", "published")
    ]
