import numpy as np
import pandas as pd
import pytest

import touchline
from tests.support import market

FITTED = [
    "shapley",
    "probabilistic",
    "bagged_logistic",
    "markov",
    "markov_3",
    "funnel",
    "incremental",
]


def test_reruns_shuffled_rows_and_renamed_channels_change_nothing():
    logs = market("funnel", users=2500)
    touches = logs["touchpoints"].drop_duplicates("timestamp")

    def run(touches, conversions):
        result = touchline.attribute(touches, conversions, models=FITTED, intervals=True)
        return result.set_index(["model", "channel"]).sort_index()

    first = run(touches, logs["conversions"])
    backwards = touches.assign(channel=touches["channel"].str[::-1])
    again = run(backwards.sample(frac=1, random_state=0), logs["conversions"][::-1])
    again = again.rename(index=lambda name: name if name[0] == "(" else name[::-1], level=1)
    pd.testing.assert_frame_equal(again.sort_index(), first, rtol=1e-9)
    assert (first["low"] < first["high"]).groupby("model").any().all()


def log(users, touches, channels, rate, value=10.0):
    random = np.random.default_rng(0)
    count = users * touches
    frame = pd.DataFrame(
        {
            "user_id": np.repeat(np.arange(users), touches),
            "timestamp": pd.Timestamp("2026-03-01")
            + pd.to_timedelta(random.random(count) * 20, "D"),
            "channel": random.choice(list(channels), count),
        }
    )
    buyers = frame.groupby("user_id", as_index=False)["timestamp"].max()[: round(rate * users)]
    return frame, buyers.assign(timestamp=buyers["timestamp"] + pd.Timedelta(hours=3), value=value)


def with_once():
    touches, conversions = log(300, 3, "ab", 0.2)
    touches.loc[0, "channel"], touches.loc[899, "channel"] = "once", "never"
    return touches, conversions


def with_bot(channels, converts):
    touches, conversions = log(300, 3, "ab", 0.2)
    bot, purchase = (rows.assign(user_id=-1) for rows in log(1, 100_000, channels, converts))
    return pd.concat([touches, bot]), pd.concat([conversions, purchase])


def inline():
    touches, _ = log(50, 1, "ab", 0)
    return touches, touches[["user_id", "timestamp"]].assign(value=1.0)


DEGENERATE = {
    "one channel": lambda: log(300, 3, "a", 0.2),
    "one row": lambda: log(1, 1, "a", 1),
    "no conversions": lambda: log(300, 3, "ab", 0),
    "no journeys": lambda: (log(9, 3, "ab", 0)[0], log(9, 1, "a", 1)[1].assign(user_id=99)),
    "only converters": lambda: log(300, 3, "abc", 1),
    "every touch converts": inline,
    "one in 10,000 converts": lambda: log(20_000, 2, "abc", 0.0001),
    "a channel seen once": with_once,
    "a bot on one channel": lambda: with_bot("a", 0),
    "a bot on many that buys": lambda: with_bot("abcdefghijklmnopqrst", 1),
    "all values zero": lambda: log(300, 3, "ab", 0.2, value=0.0),
    "dates only": lambda: [
        r.assign(timestamp=r["timestamp"].dt.floor("D")) for r in log(900, 3, "ab", 0.3)
    ],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_whole_finite_credit(case):
    touches, conversions = DEGENERATE[case]()
    result = touchline.attribute(touches, conversions, models=FITTED, intervals="many" not in case)
    figures = result.filter(["conversions", "value", "low", "high"]).to_numpy()
    assert np.isfinite(figures).all()
    assert (figures >= 0).all()
    assert np.isfinite(result.loc[~result["channel"].str.startswith("("), "weight"]).all()
    totals = result.groupby("model")[["conversions", "value"]].sum().reindex(FITTED, fill_value=0)
    assert np.allclose(totals, [len(conversions), conversions["value"].sum()])


def test_intervals_of_a_count_are_those_of_resampled_users():
    touches, conversions = log(40_000, 1, "ab", 0.05)
    result = touchline.attribute(touches, conversions, models="last_touch", intervals=True)
    expected = 1.645 * np.sqrt(result["conversions"])
    assert np.allclose(result["high"] - result["conversions"], expected, rtol=0.2)
    other = touchline.attribute(touches, conversions, models="last_touch", intervals=True, seed=1)
    assert not np.allclose(other["high"], result["high"])
