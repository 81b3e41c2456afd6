from datetime import date

import pytest

from tests.orchestration.live import Up
from tests.support import WEB_COLUMNS, WEB_LAST_TOUCH, mended_web_log
from touchline import clock


@pytest.mark.long
def test_a_real_scheduler_backfills_the_end_of_the_web_log(site):
    columns = "".join(f'{ours} = "{theirs}"\n' for ours, theirs in WEB_COLUMNS.items())
    site.configure(f"[daily]\nwait_hours = 0\n[sources.touchpoints.columns]\n{columns}")
    site.drop("touchpoints/web.csv", mended_web_log())
    site.run(date(2019, 11, 20), date(2020, 1, 16))
    first, last = (clock.day_start(date(2020, 1, day), "UTC") for day in (17, 22))
    with Up(site.root) as up:
        assert up.finished("scheduled") == ["failed"]  # the log has nothing for yesterday
        assert up.backfill(first, last, seconds=900) == ["success"] * 6
    assert site.credit() == WEB_LAST_TOUCH
    assert site.status("stale") == []
