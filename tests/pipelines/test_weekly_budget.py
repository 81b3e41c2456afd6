from datetime import date

import numpy as np
import pandas as pd
import pytest

from benchmarks.markets import Auction, Spending
from tests.ctr.logs import company_log
from touchline import InputError, RunError, attribute
from touchline.bidding.uplift import qini
from touchline.budget import solve
from touchline.ctr.models import MODELS
from touchline.pipelines import weekly
from touchline.pipelines.budget import reading

LAST = date(2026, 2, 25)  # of 56 days
CURVES = "FROM budget_plan WHERE method = 'curves' AND NOT replay ORDER BY channel"


def small_logs(delay=0):
    """Each day a's 30 touches cost 10 and bring 6 orders of 5, and b's cost as much and bring 3."""
    days = pd.date_range("2026-01-01 10:00", periods=56)
    touches = pd.DataFrame(
        [(f"{day:%j}{c}{n}", day, c, n) for day in days for c in "ab" for n in range(30)],
        columns=["user_id", "timestamp", "channel", "n"],
    )
    orders = touches[touches["n"] < touches["channel"].map({"a": 6, "b": 3})]
    orders = orders[["user_id"]].assign(
        timestamp=orders["timestamp"] + pd.Timedelta(days=delay, hours=1), value=5
    )
    spend = pd.DataFrame(
        [(day.date(), c, 10) for day in days for c in "ab"], columns=["date", "channel", "cost"]
    )
    return {"touchpoints": touches, "conversions": orders, "spend": spend}


def planned(site, logs, settings=""):
    site.configure(f"[budget]\nmodel = 'last_touch'\n{settings}")
    site.fill(logs)
    weekly.run(site.workspace, LAST, ["budget"])


def test_conversions_that_are_still_to_come_are_not_waste(site):
    logs = small_logs(delay=10)
    logs["spend"] = pd.concat([logs["spend"], logs["spend"][::2].assign(channel="radio")])
    logs["touchpoints"] = pd.concat(
        [logs["touchpoints"], logs["conversions"][::9].assign(channel="seo", user_id="x")]
    )
    planned(site, logs)
    returns = """SELECT channel, status, cost, matured_cost, roi FROM budget_returns
        WHERE campaign IS NULL ORDER BY 1"""
    assert site.rows(returns) == [
        ("a", "paid", 280, pytest.approx(180), pytest.approx(3)),
        ("b", "paid", 280, pytest.approx(180), pytest.approx(1.5)),
        ("radio", "untracked", 280, pytest.approx(180), None),
        ("seo", "unpaid", 0, 0, None),
    ]
    assert site.rows(f"SELECT channel, current, budget, current_value {CURVES}") == [
        ("a", 70, 76.36, pytest.approx(210, rel=0.02)),
        ("b", 70, 63.64, pytest.approx(105, rel=0.02)),
        ("radio", 70, 70, None),
    ]


def test_missing_days_are_named_and_left_out_and_many_block(site):
    logs = small_logs()
    logs["spend"] = logs["spend"].drop([100, 102])
    logs["touchpoints"] = logs["touchpoints"][
        logs["touchpoints"]["timestamp"] != "2026-02-10 10:00"
    ]
    planned(site, logs)
    assert reading.explanation(site.workspace)[-2:] == [
        "Left out 2026-02-20 to 2026-02-21 for a: `spend` seems to lack rows.",
        "Left out 2026-02-10 for every channel: `touchpoints` seems to lack rows.",
    ]
    assert site.rows(f"SELECT current {CURVES}") == [(70,), (70,)]


@pytest.mark.parametrize(
    ("source", "kept", "part"),
    [
        ("spend", "not (channel == 'a' and 70 < index < 106)", "budget"),
        ("spend", "channel == 'b' or index > 92", "budget"),
        ("conversions", "not '2026-02-05' < timestamp < '2026-02-19'", "budget"),
        ("conversions", "not '2026-02-05' < timestamp < '2026-02-19'", "bids"),
    ],
)
def test_a_long_gap_blocks(site, source, kept, part):
    logs = small_logs()
    site.fill(logs | {source: logs[source].query(kept)})
    with pytest.raises(RunError, match="missing_data"):
        weekly.run(site.workspace, LAST, [part])


def test_a_fee_is_spread_a_new_channel_counts_from_its_start_and_a_rebate_not_at_all(site):
    logs = small_logs()
    late = logs["touchpoints"].query("channel == 'b' or timestamp > '2026-02-19'")
    fees = pd.DataFrame({"date": ["2026-01-02", "2026-01-27"], "channel": "b", "cost": 250})
    daily = logs["spend"][98::2].astype({"date": str})
    rebate = daily[:1].assign(campaign="refund", cost=-500)
    planned(site, logs | {"touchpoints": late, "spend": pd.concat([fees, daily, rebate])})
    assert site.rows(f"SELECT current {CURVES}") == [(70,), (70,)]


@pytest.mark.parametrize(
    ("source", "change", "settings", "message"),
    [
        ("conversions", {"user_id": "nobody"}, "", "No paid channel shows any return"),
        ("spend", {"channel": "search ads"}, "", "Spend is on: search ads. Touches are from: a, b"),
        ("spend", {"campaign": "sale"}, "campaigns.sale.total = 140", "name no campaign"),
    ],
)
def test_logs_that_do_not_meet_give_no_plan(site, source, change, settings, message):
    logs = small_logs()
    with pytest.raises(InputError, match=message):
        planned(site, logs | {source: logs[source].assign(**change)}, settings)


def test_the_first_plan_stays_and_the_latest_is_shown(site, cli):
    planned(site, small_logs())
    arguments = "run", "weekly", "--date", LAST, "--part", "budget", "--workspace", site.root
    totals = "SELECT replay, budget FROM budget_summary WHERE method = 'curves' ORDER BY 1"
    cli(*arguments)
    assert site.rows(totals) == [(False, 140)]
    for total in (130, 150):
        cli(*arguments, "--total", total)
    assert site.rows(totals) == [(False, 140), (True, 150)]
    assert sum(row["budget"] for row in cli.rows("plan", "--workspace", site.root)) == 150
    assert "floors add up to 107.70" in cli(*arguments, "--total", 9, status=2).err


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda cents: cents + 1, "within_total"),
        (lambda cents: cents // 2, "within_max_change"),
        (lambda cents: cents - 1, "within_bounds"),
    ],
)
def test_a_wrong_plan_is_not_published(site, monkeypatch, spoil, check):
    monkeypatch.setattr(
        solve, "_rounded", lambda *given, rounded=solve._rounded: spoil(rounded(*given))
    )
    with pytest.raises(RunError, match=f"Check {check} blocks"):
        planned(site, small_logs())
    assert site.rows("FROM budget_plan") == []


def test_a_young_log_is_skipped_and_a_late_one_is_awaited(site):
    site.fill(small_logs())
    weekly.run(site.workspace, date(2026, 1, 3))
    assert (site.rows("FROM budget_plan"), site.status("failed")) == ([], [])
    with pytest.raises(RunError, match="its rows end on 2026-02-25"):
        weekly.run(site.workspace, date(2026, 3, 3))


def test_the_plan_gains_most_of_what_the_best_one_does_and_explains_itself(site, monkeypatch):
    for name in MODELS.keys() - {"logistic"}:
        monkeypatch.delitem(MODELS, name)
    market = Spending(60_000, 56, seed=2)
    ads = company_log(days=56, first="2026-01-01").assign(channel="Search")
    site.configure("[budget]\nmax_change = 1")
    site.fill(market.logs() | {"ad_logs": ads})
    weekly.run(site.workspace, LAST, ["ctr", "budget"])
    rows = reading.latest(site.workspace).to_pandas().set_index("channel")
    assert market.share_of_best(rows["budget"], 1) > 0.85
    assert (rows["bound"]["display"], rows["reversed_by"]["display"]) == (
        "floor: max_change",
        ["last_touch"],
    )
    growth = rows["expected_clicks"]["search"] / (ads["click"].sum() / 8)
    assert 1.3 < growth < 1.1 * (rows["budget"] / rows["current"])["search"]
    assert "hold out" in reading.explanation(site.workspace)[1]
    values = [
        value for (value,) in site.rows("SELECT expected_value FROM budget_frontier ORDER BY total")
    ]
    assert values == sorted(values)


@pytest.mark.parametrize("held_out_share", [0, 0.3])
def test_lift_bids_cause_more_and_last_touch_sees_less(site, held_out_share):
    market = Auction(40_000, 56, 1, held_out_share)
    site.fill(logs := market.logs())
    weekly.run(site.workspace, LAST, ["bids"])
    columns = ["user_id", "lift", "bid", "value_bid"]
    bids = pd.DataFrame(site.rows(f"SELECT {', '.join(columns)} FROM lift_bids"), columns=columns)
    (caused, credited), (by_value, credited_by_value) = (
        market.outcome(bids.set_index("user_id")[kind]) for kind in columns[2:]
    )
    assert (caused > 1.1 * by_value, credited < credited_by_value) == (True, True)
    assert bids["bid"].to_numpy() == pytest.approx(
        bids["lift"].clip(0).to_numpy() * logs["conversions"]["value"].mean(), rel=1e-3
    )

    sources = {name: logs.get(name) for name in ("conversions", "identities", "holdouts")}
    [effect] = attribute(logs["touchpoints"], **sources, models="incremental")["weight"].dropna()
    assert bids["lift"].mean() == pytest.approx(effect, rel=0.15)
    above = site.rows("SELECT avg(gain - random_gain) > 0 FROM lift_qini")
    assert above == [(True if held_out_share else None,)]


def test_the_lift_model_is_versioned_and_a_backfill_bids_with_its_own(site, cli):
    site.fill(Auction(5000, 56).logs())
    for day in (LAST, date(2026, 2, 18), LAST):
        weekly.run(site.workspace, day, ["bids"])
    assert site.rows("SELECT version, decision FROM promotions ORDER BY recorded_at") == [
        ("2026-02-25-001", "promoted"),
        ("2026-02-18-001", "not promoted"),
        ("2026-02-25-002", "promoted"),
    ]
    assert site.rows("SELECT DISTINCT version FROM lift_bids ORDER BY 1") == [
        ("2026-02-18-001",),
        ("2026-02-25-002",),
    ]
    cli("rollback", "lift", "--workspace", site.root)
    weekly.run(site.workspace, LAST, ["bids"])
    assert site.rows("SELECT max(version) FROM lift_bids") == [("2026-02-25-001",)]


def test_qini_equals_a_count_at_each_share():
    random = np.random.default_rng(0)
    score, (treated, converted) = random.permutation(200), random.random((2, 200)) < 0.5
    for share in (0.25, 0.5, 1):
        top = score >= 200 * (1 - share)
        gain = converted[top & treated].mean() - converted[top & ~treated].mean()
        assert qini(score, treated, converted, np.array([share])) == pytest.approx(
            gain * (top & treated).sum()
        )
