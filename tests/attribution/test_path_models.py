import itertools
import math
from collections import Counter, defaultdict
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import touchline
from tests.support import credit, fitted, public_data
from touchline.attribution.models import absorption

rows = st.tuples(
    st.lists(st.sampled_from("abcde"), min_size=1, max_size=12),
    st.integers(0, 40),
    st.integers(0, 90),
)
tables = st.lists(rows, min_size=1, max_size=25).filter(lambda table: any(row[1] for row in table))


def paths(table):
    return pd.DataFrame(
        [(" > ".join(path), converted, lost) for path, converted, lost in table],
        columns=["path", "total_conversions", "total_null"],
    )


def weights(table, model, **options):
    return credit(touchline.attribute(paths(table), models=model, **options), "weight")


def brute_markov(table, order):
    moves = defaultdict(Counter)
    for path, converted, lost in table:
        runs = [tuple(path[n : n + order]) for n in range(max(len(path) - order + 1, 1))]
        for end, count in (("conversion", converted), ("null", lost)):
            for source, target in itertools.pairwise(["start", *runs, end] if count else []):
                moves[source][target] += count

    def chance(without):
        states = [state for state in moves if state == "start" or without not in state]
        system = np.array(
            [[moves[s][t] / moves[s].total() for t in [*states, "conversion"]] for s in states]
        )
        return np.linalg.solve(np.eye(len(states)) - system[:, :-1], system[:, -1])[0]

    return {c: 1 - chance(c) / chance(None) for state in moves if state != "start" for c in state}


@settings(max_examples=30)
@given(tables, st.integers(1, 5), st.sampled_from([0, 600]))
def test_markov_equals_brute_force_by_either_solver(table, order, dense_states):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(absorption, "DENSE_STATES", dense_states)
        assert weights(table, f"markov_{order}") == pytest.approx(
            brute_markov(table, order), abs=1e-9
        )


@pytest.mark.parametrize("order", [1, 2, 3])
def test_markov_on_channel_attributions_own_sample(order):
    exact = pd.read_csv(public_data("markov_exact.csv")).query("order == @order")
    try:
        sample = distribution("ChannelAttribution").locate_file("cypack/data/Data.csv")
    except PackageNotFoundError:
        pytest.skip("the sample comes with the `benchmarks` extra")
    result = touchline.attribute(sample, models=f"markov_{order}", normalize="global")
    assert credit(result, "weight") == pytest.approx(credit(exact, "removal_effect"), abs=1e-9)
    assert credit(result) == pytest.approx(credit(exact), abs=1e-9)


@pytest.mark.parametrize("memory", [1, 2, 3])
def test_markov_picks_the_order_that_made_the_data(memory):
    random, counts = np.random.default_rng(memory), Counter()
    chances = defaultdict(lambda: np.cumsum(random.dirichlet([2, 2, 2, 1, 2])))
    for _ in range(6000):
        path = ["abc"[random.integers(3)]]
        while (step := np.searchsorted(chances[*path[-memory:]], random.random())) < 3:
            path.append("abc"[step])
        counts[tuple(path), step == 3] += 1
    table = [(path, n * won, n * (not won)) for (path, won), n in counts.items()]
    found = touchline.attribute(paths(table), models="markov", table="model_metrics")
    assert found["figure"].item() == memory


def test_the_transition_table():
    found = touchline.attribute(
        paths([("ab", 1, 3), ("a", 0, 4)]), models="markov_2", table="transitions"
    )
    assert found.set_index(["from_state", "to_state"])["probability"].to_dict() == {
        ("(start)", "a"): 1,
        ("a", "a > b"): 0.5,
        ("a", "(null)"): 0.5,
        ("a > b", "(conversion)"): 0.25,
        ("a > b", "(null)"): 0.75,
    }


def brute_shapley(channels, worth):
    n = len(channels)
    return {
        channel: sum(
            (worth([*others, channel]) - worth(list(others))) / (n * math.comb(n - 1, size))
            for size in range(n)
            for others in itertools.combinations([c for c in channels if c != channel], size)
        )
        for channel in channels
    }


@settings(max_examples=25)
@given(tables)
def test_shapley_equals_brute_force_over_its_game_and_is_efficient(table):
    model = fitted("shapley", paths(table))
    found = dict(zip(model.channels_, model.weights_, strict=True))
    assert found == pytest.approx(brute_shapley(model.channels_, model.worth), abs=1e-12)
    assert sum(found.values()) == pytest.approx(model.worth(model.channels_))


def test_shapley_uses_plain_rates_of_common_sets_and_meets_the_axioms():
    def game(rate):
        sets = [s for size in range(1, 5) for s in itertools.combinations("abcd", size)]
        found = weights(
            [(s, round(1000 * rate(s)), 1000 - round(1000 * rate(s))) for s in sets], "shapley"
        )
        assert found == pytest.approx(brute_shapley("abcd", rate), abs=1e-12)
        return pd.Series(found)

    def one(s):
        return 0.1 * ("a" in s) + 0.1 * ("b" in s) + 0.2 * ({*"abc"} <= {*s})

    def other(s):
        return 0.05 * ("c" in s) * len(s)

    first = game(one)
    assert (first["a"], first["d"]) == pytest.approx((first["b"], 0))  # symmetry, and a null player
    assert list(game(lambda s: one(s) + other(s))) == pytest.approx(list(first + game(other)))


def test_shapley_keeps_all_of_500_channels_and_ranks_them():
    random = np.random.default_rng(0)
    chance = np.repeat([0.002, 0.1], 250)
    sets = [random.choice(500, random.integers(1, 5), replace=False) for _ in range(4000)]
    won = [random.binomial(50, 1 - np.prod(1 - chance[s])) for s in sets]
    model = fitted(
        "shapley", paths([(map(str, s), n, 50 - n) for s, n in zip(sets, won, strict=True)])
    )
    found = pd.Series(model.weights_, list(map(int, model.channels_))).sort_index()
    assert (len(found), found.sum()) == (500, pytest.approx(model.worth(model.channels_)))
    assert found[:250].mean() < found[250:].mean() / 5


@settings(max_examples=25)
@given(tables)
def test_probabilistic_equals_its_formula(table):
    def rate(*channels):
        holding = [
            (won, won + lost) for path, won, lost in table if {*channels} <= {*path} and won + lost
        ]
        return sum(won for won, _ in holding) / sum(n for _, n in holding) if holding else None

    channels = [c for c in "abcde" if rate(c) is not None]
    expected = {
        i: rate(i)
        + sum(rate(i, j) - rate(i) - rate(j) for j in channels if j != i and rate(i, j) is not None)
        / (2 * max(len(channels) - 1, 1))
        for i in channels
    }
    assert weights(table, "probabilistic") == pytest.approx(expected)


def test_bagged_logistic_finds_signed_coefficients_and_reports_its_metrics():
    true = {"a": 1.0, "b": 0.5, "c": 0.0, "d": -0.7}
    sets = [("e", *s) for size in range(5) for s in itertools.combinations(true, size)]
    won = [round(50_000 / (1 + math.exp(4 - sum(true.get(c, 0) for c in s)))) for s in sets]
    table = [(s, n, 50_000 - n) for s, n in zip(sets, won, strict=True)]
    assert weights(table, "bagged_logistic") == pytest.approx(true | {"e": 0}, abs=0.05)
    found = touchline.attribute(paths(table), models="bagged_logistic", table="model_metrics")
    metrics = credit(found, "figure", "metric")
    assert metrics["a_metric"] == pytest.approx(sum(won) / 50_000 / 16, rel=0.05)
    assert 0 < metrics["v_metric"] < 0.02


def test_weights_are_shared_within_each_conversion_unless_normalised_globally():
    table = [("aab", 6, 0), ("b", 2, 10), ("c", 0, 5)]
    w = weights(table, "markov_1")
    each = credit(touchline.attribute(paths(table), models="markov_1"))
    assert each == pytest.approx({"a": 6 * w["a"] / (w["a"] + w["b"]), "b": 8 - each["a"], "c": 0})
    pooled = credit(touchline.attribute(paths(table), models="markov_1", normalize="global"))
    assert pooled == pytest.approx({c: 8 * w[c] / sum(w.values()) for c in w})


def test_a_log_gives_the_chain_of_its_journeys():
    events = [
        ("buyer", 0, "x", 0),  # older than the lookback, so a journey of its own
        ("buyer", 12, "a", 0),
        ("buyer", 13, "b", 1),
        ("buyer", 14, "a", 0),  # still open
        *(
            ("browser", day, channel, 0)
            for day, channel in zip([0, 9, 10, 19, 20], "abbaa", strict=True)
        ),
    ]
    log = pd.DataFrame(events, columns=["user_id", "day", "channel", "conversion"])
    log["timestamp"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(log["day"], "D")
    table = paths([("x", 0, 1), ("ab", 1, 1), ("a", 0, 2), ("ba", 0, 1)])
    found, expected = (
        touchline.attribute(given, models="markov_2", table="transitions", lookback_days=10)
        for given in (log, table)
    )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("delimiter", ",;")
def test_a_path_table_from_a_file(tmp_path, cli, delimiter):
    text = "path,total_conversions,total_conversion_value\na>b\xa0> a,2,30.5\nb,1,4\nTotal,3,34.5\n"
    (path := tmp_path / "paths.csv").write_text(text.replace(",", delimiter))
    result = pd.DataFrame(cli.rows("attribute", path))
    assert {*result["model"]} == {"last_touch", "markov"}
    assert credit(result.query("model == 'last_touch'"), "value") == {"a": 30.5, "b": 4}
    assert {*result["channel"]} == {"a", "b"}
    for model in ("time_decay", "funnel", "incremental"):
        assert f"{model} needs the time" in cli("attribute", path, "--model", model, status=2).err


def test_a_path_with_value_but_no_conversions_is_a_bad_row():
    table = paths([("a", 0, 3)]).assign(total_conversion_value=7)
    with pytest.raises(touchline.InputError, match="has value but no conversions"):
        touchline.attribute(table, models="markov")
