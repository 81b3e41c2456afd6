import itertools
import logging

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize

import touchline
from tests.support import START, credit, fitted, market
from touchline.attribution.models import stages
from touchline.simulate.exports import as_logs
from touchline.simulate.world import Channel, Population, World


def incremental(logs, **options):
    inputs = {"identities": logs["identities"], "holdouts": logs.get("holdouts")} | options
    result = touchline.attribute(
        logs["touchpoints"], logs["conversions"], models="incremental", **inputs
    )
    return result.set_index("channel")


def misplaced(found, logs):
    not_ads = ["(baseline)", "(unattributed)", "direct", "organic"]
    ours, true = (
        pd.Series(c).drop(not_ads, errors="ignore")
        for c in (found, credit(logs["truth"], "credit"))
    )
    return (ours / ours.sum()).sub(true / true.sum(), fill_value=0).abs().sum() / 2


@pytest.mark.parametrize("name", ["additive", "funnel", "fatigue", "visits", "retargeting_holdout"])
def test_incremental_is_far_closer_to_the_truth_than_last_touch(name):
    logs = market(name)
    rule = touchline.attribute(logs["touchpoints"], logs["conversions"], models="last_touch")
    assert misplaced(incremental(logs)["conversions"], logs) < misplaced(credit(rule), logs) / 2


def simple_market(channels, strength=lambda touches: 1, users=30_000, monthly=0.1):
    people = Population(users, 60, 3)
    touches = people.touches(channels)
    caused = people.prompted(touches, channels, strength(touches))
    return as_logs(
        World(channels, touches, people.purchases(people.unprompted(monthly), caused)), START
    )


def test_it_learns_each_channels_delay_and_fatigue():
    def halved_by_repeats(touches):
        same = touches.groupby(["user", "channel"])["time"]
        repeats = sum(same.diff(lag) < 7 for lag in range(1, 8))
        return np.where(touches["channel"] == "quick", 0.5**repeats, 1)

    logs = simple_market(
        [Channel("quick", 3, 0.05, 0.25), Channel("slow", 1, 0.06, 6, 3)], halved_by_repeats
    )
    found = incremental(logs, table="channel_effects")
    assert list(found["median_delay_days"]) == pytest.approx([0.25 * np.log(2), 5.35], rel=0.25)
    assert list(found["repeat_factor"]) == pytest.approx([0.5, 1], abs=0.15)
    curve = incremental(logs, table="delay_curves").loc["slow"]
    assert np.interp([0, 6, 40], curve["days"], curve["arrived"]) == pytest.approx(
        [0, 0.58, 1], abs=0.1
    )


@pytest.mark.parametrize(
    "change",
    ["none", "dates only", "conversions begin late", "people listed", "listed as they buy"],
)
def test_absent_people_and_coarse_logs_do_not_bend_the_effect(change):
    logs = simple_market([Channel("works", 0.4, 0.1, 3), Channel("inert", 0.6, 0, 1)])
    options = {}
    if change == "dates only":
        for name in ("touchpoints", "conversions", "identities"):
            logs[name]["timestamp"] = logs[name]["timestamp"].dt.floor("D")
    if change == "conversions begin late":
        for name in ("conversions", "truth"):
            logs[name] = logs[name][logs[name]["timestamp"] > START + pd.Timedelta(days=30)]
    if change == "people listed":
        options["activity"] = pd.DataFrame(
            {"user_id": [f"u{n}" for n in range(30_000)], "timestamp": START}
        )
    if change == "listed as they buy":
        sessions = logs["conversions"][["user_id", "timestamp"]]
        options["activity"] = sessions.assign(
            timestamp=sessions["timestamp"] - pd.Timedelta(minutes=10)
        )
    found, true = incremental(logs, **options)["conversions"], credit(logs["truth"], "credit")
    assert found["works"] == pytest.approx(true["works"], rel=0.12)
    assert found["inert"] < 0.1 * true["works"]


def test_listed_people_give_shapley_a_worth_for_no_touches():
    logs = simple_market([Channel("a", 0.2, 0.1, 1)], users=10_000)
    everyone = pd.DataFrame({"user_id": [f"u{n}" for n in range(10_000)], "timestamp": START})
    assert fitted("shapley", logs["touchpoints"], logs["conversions"]).worth([]) == 0
    listed = fitted("shapley", logs["touchpoints"], logs["conversions"], activity=everyone)
    assert listed.worth([]) == pytest.approx(0.1, rel=0.2)


def test_in_a_log_of_visits_a_visit_is_judged_against_an_unpaid_one(caplog, monkeypatch):
    random, count = np.random.default_rng(0), 200_000
    chance = {"Direct": 0.03, "same": 0.03, "worse": 0.01, "better": 0.06}
    log = pd.DataFrame(
        {
            "user_id": random.integers(0, count // 2, count),
            "channel": random.choice([*chance], count),
        }
    )
    log["timestamp"] = START + pd.to_timedelta(random.random(count) * 40, "D")
    log["conversion"] = random.random(count) < log["channel"].map(chance)
    monkeypatch.setattr(logging.getLogger("touchline"), "propagate", True)
    result = touchline.attribute(log, models="incremental")
    found = credit(result)
    assert found["better"] == pytest.approx(0.03 * count / 4, rel=0.15)
    assert (found["Direct"], found["same"], found["worse"]) == pytest.approx((0, 0, 0), abs=130)
    assert {*result["evidence"].dropna()} == {"visits"}
    assert "cannot tell" in caplog.text
    named = touchline.attribute(
        log, models="incremental", settings={"channels": {"unpaid": ["worse"]}}
    )
    assert credit(named)["same"] == pytest.approx(0.02 * count / 4, rel=0.2)


def test_a_holdout_corrects_ads_that_chase_buyers():
    logs = market("retargeting_holdout")
    true = credit(logs["truth"], "credit")["retargeting"]
    observed, tested = incremental(logs, holdouts=None), incremental(logs, intervals=True)
    assert observed.loc["retargeting", "conversions"] > 3 * true
    assert tested.loc["retargeting", "low"] < true < tested.loc["retargeting", "high"] < 3 * true
    assert list(tested.loc[["retargeting", "search"], "evidence"]) == ["test", "observation"]


@pytest.mark.parametrize(
    ("channel", "lift", "error", "weight"),
    [
        ("search", 200, 1, 1),
        ("search", 200, None, 0.5),
        ("search", 200, 1e6, 0),
        ("display", 300, 1, 1),
    ],
)
def test_a_lift_test_counts_by_its_precision(channel, lift, error, weight):
    logs = market("additive", users=15_000)
    observed = incremental(logs).loc[channel, "conversions"]
    test = {"channel": channel, "start": START, "end": START + pd.Timedelta(days=60)}
    test |= {"incremental_conversions": lift, "standard_error": error or observed}
    result = incremental(logs, lift_tests=pd.DataFrame([test]))
    found = result["conversions"]
    assert weight == 0.5 or result.loc[channel, "evidence"] == ("test" if weight else "weak test")
    assert found[channel] == pytest.approx(weight * lift + (1 - weight) * observed, rel=0.01)
    assert found.sum() == pytest.approx(len(logs["conversions"]))


@pytest.mark.parametrize(("first", "last"), [(0, 50), (20, 32)])
def test_a_lift_test_that_the_log_only_partly_covers_does_not_inflate_the_channel(first, last):
    logs = simple_market([Channel("works", 0.6, 0.1, 3)])
    begins, start, end = (START + pd.Timedelta(days=n) for n in (20, first, last))
    caused = logs["truth"].query("channel == 'works'")["timestamp"]
    test = {"channel": "works", "start": start, "end": end, "standard_error": 10}
    test["incremental_conversions"] = caused.between(start, end).sum()
    for name in ("touchpoints", "conversions"):
        logs[name] = logs[name][logs[name]["timestamp"] >= begins]
    found = incremental(logs, lift_tests=pd.DataFrame([test])).loc["works"]
    assert found["evidence"] == "test"
    assert found["conversions"] == pytest.approx((caused >= begins).sum(), rel=0.15)


def test_a_slow_effect_is_flagged_and_found_with_a_longer_lookback():
    logs = simple_market([Channel("slow", 0.5, 0.15, 15, 8)])
    inputs = logs["touchpoints"], logs["conversions"]
    short = fitted("incremental", *inputs, identities=logs["identities"], lookback_days=18)
    assert any("raise lookback_days" in remark for remark in short.remarks())
    found = incremental(logs, lookback_days=60).loc["slow", "conversions"]
    assert found == pytest.approx(credit(logs["truth"], "credit")["slow"], rel=0.2)


def test_orders_with_dates_alone_beside_timed_touches_are_refused():
    logs = simple_market([Channel("quick", 1, 0.1, 0.1)], users=1000)
    logs["conversions"]["timestamp"] = logs["conversions"]["timestamp"].dt.strftime("%Y-%m-%d")
    with pytest.raises(touchline.InputError, match="Every conversion is at midnight"):
        incremental(logs)
    at_day_end = {"sources": {"conversions": {"select": {"timestamp": "timestamp || ' 23:59:59'"}}}}
    found = incremental(logs, settings=at_day_end).loc["quick", "conversions"]
    assert found == pytest.approx(credit(logs["truth"], "credit")["quick"], rel=0.25)


DAYS = np.array([0.1, 1.0, 4.0])
SEQUENCES = stages.Sequences(
    channel=np.array([0, 1, 0, 1, 1, 0, 0, 1]),
    gap=np.array([0, 2, 1, 1, 0, 0, 2, 2]),
    owner=np.array([0, 0, 0, 1, 1, 1, 2, 2]),
    closed=np.array([False, True, False]),
    drifted=np.array([True, False, False]),
)
POINT = np.random.default_rng(0).normal(-1, 0.7, 16)


def test_the_funnels_likelihood_equals_a_sum_over_every_course_of_stages():
    chain, generator = stages.Chain.at(POINT, DAYS), np.zeros((4, 4))
    for rate, (source, target) in zip(chain.rates, stages.DRIFTS, strict=True):
        generator[source, [3 if target is None else target, source]] += [rate, -rate]

    def chance(n):
        steps, total = np.flatnonzero(SEQUENCES.owner == n), 0
        for course in itertools.product(range(3), repeat=len(steps) + 1):
            weight = chain.first[course[0]]
            for step, (stage, following) in zip(steps, itertools.pairwise(course), strict=True):
                on, wait = (
                    chain.advance[SEQUENCES.channel[step], stage],
                    linalg.expm(generator * DAYS[SEQUENCES.gap[step]]),
                )
                closes = SEQUENCES.closed[n] and step == steps[-1]
                moved = (1 - on) * wait[stage, following] + on * wait[stage + 1, following]
                weight *= on * (stage == following == 2) if closes else moved
            total += weight * (generator[course[-1], 3] if SEQUENCES.drifted[n] else 1)
        return total

    assert np.exp(chain.passes(SEQUENCES).log_chance) == pytest.approx([*map(chance, range(3))])


def test_the_funnels_gradient():
    counts = np.array([1.0, 2, 3])

    def passes(point):
        return stages.Chain.at(point, DAYS).passes(SEQUENCES)

    numeric = optimize.approx_fprime(POINT, lambda point: counts @ passes(point).log_chance)
    assert passes(POINT).scores(counts, np.array([0, 1, 0]), 2).sum(axis=0) == pytest.approx(
        numeric, abs=1e-5
    )


def test_funnel_tells_an_opener_from_a_closer():
    random, users = np.random.default_rng(0), 12_000
    effects = {
        "opener": [0.3, 0, 0],
        "warmer": [0, 0.4, 0],
        "closer": [0, 0, 0.6],
        "inert": [0, 0, 0],
    }
    names, stage, rows = np.array([*effects]), np.zeros(users, int), []
    for day in range(12):
        live = np.flatnonzero(stage < 3)
        shown = random.integers(0, 4, len(live))
        stage[live] += random.random(len(live)) < np.array([*effects.values()])[shown, stage[live]]
        when = START + pd.Timedelta(days=day)
        rows.append(
            pd.DataFrame(
                {
                    "user_id": live,
                    "timestamp": when,
                    "channel": names[shown],
                    "conversion": stage[live] == 3,
                }
            )
        )
    found = touchline.attribute(pd.concat(rows), models="funnel", table="stage_effects")
    found = found.pivot_table("effect", "stage", "channel")
    assert found.idxmax(axis=1).to_dict() == {
        "dormant": "opener",
        "aware": "warmer",
        "considering": "closer",
    }
    earned = credit(touchline.attribute(pd.concat(rows), models="funnel"))
    assert earned["inert"] < min(earned["opener"], earned["warmer"], earned["closer"]) / 5
