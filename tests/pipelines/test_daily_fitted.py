from datetime import date

import numpy as np
import pandas as pd
import pytest

import touchline
from tests.support import Site, market
from touchline import InputError, clock
from touchline.pipelines.period import period_credit

MODELS = ["shapley", "probabilistic", "bagged_logistic", "markov", "funnel", "incremental"]
DAYS = clock.days_from(date(2026, 2, 20), date(2026, 2, 22))
CREDIT = "SELECT date, model, channel, conversions, weight, high FROM channel_credit ORDER BY ALL"


def filled(site, logs, models, settings="fit_days = 20\nlookback_days = 10"):
    site.configure(attribution=f"models = {models}\n{settings}")
    for source in logs.keys() - {"truth"}:
        site.drop(f"{source}/log.csv", logs[source])
    return site


def test_a_day_rests_on_its_trailing_window_alone_in_any_run_order(site, tmp_path):
    logs = market("retargeting_holdout", users=3000)
    filled(site, logs, MODELS).run(DAYS[0], DAYS[-1])
    assert site.rows(
        "SELECT DISTINCT model, channel FROM channel_credit WHERE evidence = 'test'"
    ) == [("incremental", "retargeting")]
    for table in (
        "transitions",
        "stage_effects",
        "channel_effects",
        "delay_curves",
        "model_metrics",
    ):
        assert site.rows(f"SELECT count(DISTINCT date) FROM {table}") == [(3,)]

    end = clock.day_end(DAYS[1], "UTC")
    for source in ("touchpoints", "conversions"):
        logs[source] = logs[source][logs[source]["timestamp"] < end]
    alone = filled(Site(tmp_path / "alone"), logs, MODELS)
    alone.run(DAYS[1])
    together = pd.DataFrame([row for row in site.rows(CREDIT) if row[0] == DAYS[1]])
    pd.testing.assert_frame_equal(pd.DataFrame(alone.rows(CREDIT)), together, rtol=1e-9)


def test_a_late_touch_of_someone_who_never_bought_restates_a_fitted_day(site):
    filled(site, market("additive", users=2000), ["markov_1"]).run(DAYS[0], DAYS[1])
    site.drop("touchpoints/old.csv", "user_id,timestamp,channel\nstranger,2026-01-02,search\n")
    assert site.run(DAYS[2]).staged == [DAYS[2]]
    site.drop("touchpoints/late.csv", "user_id,timestamp,channel\nstranger,2026-02-21,search\n")
    site.ingest()
    [stale] = site.status("stale")
    assert (stale["days"], "learn" in stale["detail"]) == ("2026-02-21 to 2026-02-22", True)
    assert site.run(DAYS[2]).staged == DAYS[1:]


def test_a_ranges_interval_is_that_of_its_users_not_the_sum_of_daily_bounds(site):
    logs = market("additive", users=4000)
    days = clock.days_from(date(2026, 2, 10), date(2026, 2, 22))
    start, end = clock.day_start(days[0], "UTC"), clock.day_end(days[-1], "UTC")
    logs["conversions"] = logs["conversions"][logs["conversions"]["timestamp"].between(start, end)]
    filled(site, logs, ["linear"], "").run(days[0], days[-1])
    found = period_credit(site.workspace, days, ()).to_pandas().set_index("channel")
    whole = touchline.attribute(
        logs["touchpoints"],
        logs["conversions"],
        identities=logs["identities"],
        models="linear",
        intervals=True,
    ).set_index("channel")
    columns = ["conversions", "low", "high", "value_low", "value_high"]
    assert np.allclose(found.loc[whole.index, columns], whole[columns])
    [(summed,)] = site.rows("SELECT sum(high - low) FROM channel_credit WHERE channel = 'search'")
    assert found.loc["search", "high"] - found.loc["search", "low"] < summed / 2
    with pytest.raises(InputError, match="2026-02-23: not published"):
        period_credit(site.workspace, [*days, date(2026, 2, 23)], ())


def test_a_revised_lift_test_replaces_the_first_figure(site):
    header = "channel,start,end,incremental_conversions,standard_error\n"
    site.drop("lift_tests/1.csv", header + "a,2026-03-01,2026-03-08,10,2\n")
    site.drop("lift_tests/2.csv", header + "a,2026-03-01,2026-03-08,12,2\n")
    site.ingest()
    assert site.rows("SELECT incremental_conversions FROM lift_tests") == [(12,)]
