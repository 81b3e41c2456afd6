from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import march
from touchline import InputError, allocate_budget, clock
from touchline.budget import solve
from touchline.budget.curves import Curves
from touchline.budget.explain import Explained
from touchline.budget.planner import Planner
from touchline.budget.record import Earnings, Record
from touchline.calendar import Calendar
from touchline.settings import Budget

DAYS = clock.days_from(march(1), march(1) + 55 * clock.DAY)


def record(seed=0, count=4, swing=0.4, follows=0.0, powers=None, campaigns=("",), scale=1):
    """Channels a, b... whose credit is a known power of spend, times the day's demand."""
    random, rows = np.random.default_rng(seed), count * len(campaigns)
    demand = np.exp(random.normal(0, 0.3, len(DAYS)))
    size = np.exp(random.normal(0, swing, (rows, len(DAYS)))) * demand**follows
    powers = random.uniform(0.3, 0.9, (rows, 1)) if powers is None else np.array(powers)[:, None]
    conversions = random.poisson(random.uniform(20, 200, (rows, 1)) * size**powers * demand) * 1.0
    amounts = np.stack([conversions, conversions * 20 * scale])
    draws = amounts.sum(axis=2)[..., None, None] / 2 * random.normal(1, 0.05, (2, rows, 2, 50))
    return Record(
        DAYS,
        pd.DataFrame(product("abcdefgh"[:count], campaigns), columns=["channel", "campaign"]),
        spend=(random.uniform(300, 1500, (rows, 1)) * size).round(2) * scale,
        touches=random.poisson(5000 * size**powers * demand) * 1.0,
        usable=np.ones(size.shape, bool),
        earnings=Earnings(amounts, np.ones(size.shape), draws, random.poisson(300 * demand) * 1.0),
    )


def plan(cells, method="curves", **rules):
    decisions = Planner(cells, Budget.parse(rules, "the test"), Calendar()).decide(method)
    explained = [Explained(decision, 0) for decision in decisions]
    rows = pd.concat(own.rows({}) for own in explained).set_index("channel")
    return rows, explained[-1].summary()


@settings(max_examples=40)
@given(
    st.integers(0, 1000),
    st.integers(1, 6),
    st.sampled_from(["curves", "linear"]),
    st.sampled_from([0, 0.1, 0.3, 1]),
    st.sampled_from([0.01, 0.4]),
    st.floats(0, 1.2),
)
def test_a_plan_is_feasible_no_worse_and_blind_to_names_and_currency(
    seed, count, method, change, swing, more
):
    cells = record(seed, count, swing)
    current = solve.cents(cells.current).sum()
    total = int(current * (1 + change * more)) / 100
    rows, summary = plan(cells, method, max_change=change, total=total)
    assert (
        rows["budget"]
        .between(rows["current"] / (1 + change) - 1e-6, rows["current"] * (1 + change) + 1e-6)
        .all()
    )
    assert rows["budget"].to_numpy() == pytest.approx(rows["budget"].round(2).to_numpy(), abs=1e-9)
    assert rows["budget"].sum() + summary["unspent"] == pytest.approx(total, abs=1e-6)
    assert summary["unspent"] == 0 or (rows["budget"] == rows["cap"]).all()
    assert summary["expected_gain"] >= -0.01

    renamed = replace(cells, keys=cells.keys.assign(channel=list("zyxwvu"[:count])))
    backwards = plan(renamed, method, max_change=change, total=total)[0]["budget"].to_numpy()[::-1]
    assert backwards == pytest.approx(rows["budget"].to_numpy(), abs=0.011)
    in_yen = (
        plan(
            record(seed, count, swing, scale=128),
            method,
            max_change=change,
            total=128 * total + 4 * (change > 0),
        )
        if change
        else None
    )
    assert not in_yen or in_yen[0]["budget"].to_numpy() / 128 == pytest.approx(
        rows["budget"].to_numpy(), abs=0.2
    )


@given(
    st.lists(
        st.tuples(st.integers(-1, 4), st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=4
    ),
    st.integers(0, 12),
)
def test_both_solvers_equal_brute_force(channels, spare):
    level, low, room = np.array(channels).T
    total, power = int(low.sum()) + spare, np.linspace(0.3, 0.9, len(low))
    every = np.array(
        [own for own in product(*map(range, low, low + room + 1, strict=True)) if sum(own) <= total]
    )
    assert level @ solve.linear(level * 1.0, low, low + room, total) == (every @ level).max()
    fine = solve.Equaliser(
        lambda cents: level.clip(0) * power * (cents / 1000) ** (power - 1),
        1000 * low,
        1000 * (low + room),
    ).shared(1000 * total)
    assert level.clip(0) @ (fine / 1000) ** power >= (every**power @ level.clip(0)).max() - 1e-3


def test_spend_that_follows_demand_does_not_pass_for_a_steeper_curve():
    powers = [0.3, 0.5, 0.7, 0.9]
    curves = Curves.of(record(follows=1.5, swing=0.2, powers=powers), Calendar())
    assert curves.elasticity == pytest.approx(powers, abs=0.08)
    assert not curves.assumed.any()


def test_marginal_roi_is_equal_where_no_bound_binds():
    rows, summary = plan(record(), max_change=100)
    assert rows["bound"].isna().all()
    assert np.ptp(rows["marginal_roi"]) < 1e-3
    assert 0 < summary["gain_low"] < summary["expected_gain"] < summary["gain_high"]


def test_steady_spend_gives_assumed_curves_that_move_little_unless_the_total_must():
    cells = record(swing=0.01)
    rows, _ = plan(cells)
    assert set(rows["curve"]) == {"assumed"}
    assert (rows["budget"] / rows["current"]).between(1 / 1.1, 1.1).all()
    assert "cap: assumed curve" in set(rows["bound"])
    for factor in (0.85, 1.11, 1.25):
        rows, _ = plan(cells, total=round(factor * cells.current.sum(), 2))
        assert list(rows["budget"] / rows["current"]) == pytest.approx([factor] * 4, abs=1e-4)


def test_named_limits_outrank_the_largest_change():
    limits = {"A": {"fixed": 100}, "b": {"max": 200}, "c": {"min": 15_000}}
    rows, summary = plan(record(), channels=limits, total=60_000)
    assert list(rows["budget"][:3]) == [100, 200, 15_000]
    assert list(rows["bound"]) == ["fixed: fixed", "fixed: max", "fixed: min", "cap: max_change"]
    assert "at its cap" in summary["why_unspent"]


def test_a_channel_with_no_touches_is_held_and_one_with_no_spend_stays_out():
    cells = record()
    cells.touches[0], cells.earnings.amounts[:, 0], cells.spend[1] = 0, 0, 0
    rows, _ = plan(cells)
    assert list(rows.index) == ["a", "c", "d"]
    assert (rows["budget"]["a"], rows["curve"]["a"]) == (rows["current"]["a"], "held")
    assert list(cells.returns()["status"]) == ["untracked", "unpaid", "paid", "paid"]


@pytest.mark.parametrize("method", ["curves", "linear"])
def test_a_target_gives_the_largest_plan_that_meets_it(method):
    wide = {"max_change": 3}
    rows, _ = plan(record(), method, **wide)
    roi = rows["expected_value"].sum() / rows["budget"].sum()
    for scenario, target in {"target_roi": roi, "target_cpa": 20 / roi}.items():
        found, _ = plan(record(), method, scenario=scenario, target=target, **wide)
        assert found["budget"].sum() == pytest.approx(rows["budget"].sum(), rel=1e-3)
    capped = plan(record(), method, scenario="target_roi", target=roi, total=10**6, **wide)[1]
    assert "miss the target" in capped["why_unspent"]


def test_a_campaign_with_a_total_is_planned_by_itself():
    cells = record(campaigns=("always", "sale"))
    sale, rest = cells.current[1::2].sum().round(), cells.current[::2].sum().round()
    cap = cells.current[:2].sum().round()
    rules = {"campaigns": {"Sale": {"total": sale}}, "channels": {"a": {"fixed": cap}}}
    rows, _ = plan(cells, total=sale + rest, **rules)
    assert rows.groupby(rows["campaign"].fillna(""))["budget"].sum().to_dict() == pytest.approx(
        {"": rest, "sale": sale}
    )
    assert rows["budget"]["a"].sum() == pytest.approx(cap)
    assert list(rows["budget"]["a"]) == pytest.approx(list(rows["current"]["a"]), abs=1)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            {"total": 100},
            r"floors add up to [\d,.]+, which is over the total, 100.00: . [\d,.]+ \(max_change",
        ),
        ({"channels": {"b": {"min": 90_000}}}, r"b 90,000.00 \(min\)"),
        ({"channels": {"b": {"min": 5, "max": 4}}}, "b: its min, 5.00, is over its max, 4.00"),
        ({"channels": {"radio": {"min": 5}}}, "Unknown paid channel .* 'radio'.* a, b, c, d"),
        ({"campaigns": {"sale": {"total": 5}}}, "Unknown paid campaign"),
        ({"scenario": "target_roi", "target": 500}, "the best ROI is"),
        ({"scenario": "target_cpa"}, "needs a target"),
    ],
)
def test_impossible_limits_are_named(rules, message):
    with pytest.raises(InputError, match=message):
        plan(record(), **rules)


TABLE = """Channel;ROI;Max spend;Min spend
search;3,5;1.000,00;
=tv;0;500;100
mail;8;200,505;
Total;;1.700;
"""


def test_the_command_solves_a_table_as_people_save_it(tmp_path, cli):
    (path := tmp_path / "roi.csv").write_text(TABLE)
    assert [tuple(row.values()) for row in cli.rows("budget", path, "--total", 1000)] == [
        ("search", 699.5, 2448.25),
        ("=tv", 100, 0),
        ("mail", 200.5, 1604),
    ]
    assert "699.50 is left unspent" in cli("budget", path, "--total", 2000).err
    assert "=tv 100.00 (min_spend)" in cli("budget", path, "--total", 50, status=2).err
    cli("budget", path, "--total", "nan", status=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channel": ["a", "A"]}, "A has more than one row"),
        ({"min_spend": [0, 7]}, "b: its min_spend, 7.00, is over its max_spend, 5.00"),
        ({"roi": [1, None]}, "roi is empty"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        allocate_budget(pd.DataFrame({"channel": ["a", "b"], "roi": 1, "max_spend": 5} | change), 9)


def test_ties_go_by_name_and_huge_or_tiny_figures_are_exact():
    table = pd.DataFrame(
        {"channel": ["b", "a", "c"], "roi": [1e-9, 1e-9, 2e-9], "max_spend": [1e12, 1e12, 0.03]}
    )
    for rows in (table, table[::-1]):
        budgets = allocate_budget(rows, 1.5e12).set_index("channel")["budget"]
        assert budgets.to_dict() == {"a": 1e12, "b": 499_999_999_999.97, "c": 0.03}
