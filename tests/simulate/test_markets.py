import pandas as pd
import pytest

from tests.support import credit, market
from touchline.simulate.markets import MARKETS, simulate_market


@pytest.mark.parametrize("name", MARKETS)
def test_each_conversion_has_a_cause_that_touched_first_and_a_large_channel_does_nothing(name):
    world = simulate_market(name, 3000, 45, seed=5)
    truth = world.truth().join(world.conversions[["user", "time"]], on="conversion")
    assert list(truth.groupby("conversion")["credit"].sum()) == [1] * len(world.conversions)
    first_touch = world.touches.groupby(["user", "channel"])["time"].min().rename("touched")
    caused = truth[truth["channel"] != "(baseline)"].join(first_touch, on=["user", "channel"])
    assert (caused["touched"] <= caused["time"]).all()
    shares = world.touches["channel"].value_counts(normalize=True)
    assert (
        shares.drop([*credit(caused, "credit"), "direct", "organic"], errors="ignore").max() > 0.1
    )
    pd.testing.assert_frame_equal(simulate_market(name, 3000, 45, seed=5).truth(), world.truth())


def test_held_out_users_see_none_of_the_channel():
    logs = market("retargeting_holdout", users=3000)
    chased = (
        logs["touchpoints"].query("channel == 'retargeting'")["user_id"].str.removeprefix("cookie-")
    )
    arms = logs["holdouts"].set_index("user_id")["held_out"]
    assert arms.any()
    assert not arms[chased].any()
