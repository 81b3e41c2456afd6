from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import touchline
from tests import reference
from tests.support import credit
from touchline import arrays


@settings(max_examples=80)
@given(reference.logs, reference.rules, st.randoms())
def test_rule_models_equal_brute_force_in_any_row_order(log, rules, random):
    expected = defaultdict(float)
    for (_, *key), total in reference.expected(*log, rules).items():
        expected[*key] += total
    touches, conversions, links = (random.sample(rows, len(rows)) for rows in log)
    result = touchline.attribute(
        reference.frame(touches, reference.Touch),
        reference.frame(conversions, reference.Conversion),
        identities=reference.frame(links, reference.Link),
        models=reference.RULES,
        settings=rules,
        by="campaign",
    )
    keys = ["model", "conversion_type", "channel", "campaign"]
    found = result.set_index(keys)[["conversions", "value"]].stack().to_dict()
    assert reference.nonzero(found) == pytest.approx(reference.nonzero(expected))


@pytest.mark.parametrize("span", [5, 10**6, 2**61])
def test_sort_order_equals_lexsort(span):
    random = np.random.default_rng(span)
    keys = [random.integers(0, top, 5000) for top in (300, span, 4)]
    keys[1][::2] = keys[1][0] + random.integers(0, 3, 2500)
    order = arrays.sort_order(*keys)
    assert (order == np.lexsort(keys[::-1])).all()


def log(*rows):
    """Rows of (user, day in March, channel, value)."""
    frame = pd.DataFrame(rows, columns=["user_id", "day", "channel", "value"])
    return frame.assign(
        timestamp=pd.Timestamp("2026-02-28") + pd.to_timedelta(frame.pop("day"), "D")
    )


def attributed(*rows, model="last_touch", column="conversions", **options):
    return credit(touchline.attribute(log(*rows), models=model, **options), column)


def test_position_is_40_20_40():
    rows = [("u", 1, "a", None), ("u", 2, "b", None), ("u", 3, "c", None), ("u", 4, "d", 1)]
    shares = {"a": 0.4, "b": 0.1, "c": 0.1, "d": 0.4}
    assert attributed(*rows, model="position") == pytest.approx(shares)


def test_a_zero_value_is_still_a_conversion():
    assert attributed(("u", 1, "a", None), ("u", 2, "b", 0)) == {"b": 1}


def test_a_log_whose_every_row_has_a_value_mostly_zero_is_not_guessed_at():
    with pytest.raises(touchline.InputError, match="Add a `conversion` column"):
        attributed(("u", 1, "a", 0), ("u", 2, "b", 0), ("u", 3, "b", 9))


def test_the_second_purchase_after_one_click_is_unattributed_unless_touches_are_reused():
    rows = [("u", 1, "a", None), ("u", 2, None, 5), ("u", 3, None, 7)]
    assert attributed(*rows, column="value") == {"a": 5, "(unattributed)": 7}
    assert attributed(*rows, settings={"attribution": {"reuse_touches": True}}) == {"a": 2}


def test_same_second_touches_are_ordered_by_name_and_conversions_share_the_journey():
    rows = [("u", 1, "b", None), ("u", 1, "a", None), ("u", 1, None, 5), ("u", 1, None, 5)]
    assert attributed(*rows) == {"b": 2}
    assert attributed(*rows, model="first_touch") == {"a": 2}
    each = touchline.attribute(log(*rows), models="last_touch", by="conversion")
    assert each["conversion_id"].nunique() == 2


def test_a_refund_takes_value_back_and_ends_no_journey():
    rows = [("u", 1, "a", 50), ("u", 2, "b", None), ("u", 3, None, -20), ("u", 4, None, 9)]
    assert attributed(*rows) == {"a": 1, "b": 1}
    assert attributed(*rows, column="value") == {"a": 30, "b": 9}


def test_a_refund_may_have_its_orders_id_and_a_type_of_its_own():
    orders = log(("u", 2, None, 50), ("u", 3, None, 0), ("u", 4, None, -20)).assign(
        conversion_id=["o1", "s1", "o1"], conversion_type=["Purchase", "signup", "refund"]
    )
    result = touchline.attribute(log(("u", 1, "a", None)), orders, models="linear")
    assert credit(result, "value", "conversion_type") == {"purchase": 30, "signup": 0}


def test_channel_rules():
    names = ["fb", "Google Ads", "internal", "Direct", "[old] mail"]
    rows = [*(("u", n, name, None) for n, name in enumerate(names)), ("u", 9, None, 1)]
    channels = {
        "rename": {"FB": "facebook"},
        "groups": {"paid": ["google*", "facebook"], "mail": ["[old]*"]},
        "exclude": ["Internal"],
        "direct": ["direct"],
    }
    found = attributed(
        *rows, ("v", 1, "Direct", 1), model="linear", settings={"channels": channels}
    )
    assert found == pytest.approx({"paid": 2 / 3, "mail": 1 / 3, "Direct": 1})


def test_one_channel_spelled_two_ways_is_one_channel():
    rows = [("u", 1, "Café", 1), ("v", 1, "cafe\u0301", 1), ("w", 1, "Café", 1)]
    assert attributed(*rows) == {"Café": 3}


def test_a_tiny_half_life_does_not_lose_the_credit():
    rules = {"attribution": {"half_life_days": 0.001}}
    rows = [("u", 1, "a", None), ("u", 2, "b", None), ("u", 25, None, 1)]
    assert attributed(*rows, model="time_decay", settings=rules) == pytest.approx({"b": 1, "a": 0})


def test_roi_counts_spend_that_earned_nothing_and_only_the_logs_days():
    spend = pd.DataFrame(
        {"date": ["2026-03-01"] * 2 + ["2026-01-01"], "channel": [*"aba"], "cost": [20, 5, 99]}
    )
    result = touchline.attribute(
        log(("u", 1, "a", 50), ("v", 1, "c", 8)), models="linear", spend=spend
    )
    rows = result.set_index("channel")[["cost", "roi", "cpa"]].fillna(-1)
    assert rows.T.to_dict("list") == {"a": [20, 2.5, 20], "b": [5, 0, -1], "c": [-1, -1, -1]}


def test_mixed_currencies_need_rates():
    orders = log(("u", 1, "a", 10), ("v", 1, "a", 10)).assign(currency=["usd", "EUR"])
    with pytest.raises(touchline.InputError, match=r"EUR and USD.*rates"):
        touchline.attribute(orders, models="linear")
    rates = {"currency": "USD", "rates": {"EUR": 1.5}}
    assert credit(touchline.attribute(orders, models="linear", settings=rates), "value") == {
        "a": 25
    }


def test_integer_ids_meet_text_ids():
    touches = log((7, 1, "a", None))
    orders = log(("7", 2, None, 1), ("007", 2, None, 1))
    assert credit(touchline.attribute(touches, orders, models="linear")) == {
        "a": 1,
        "(unattributed)": 1,
    }


def test_a_currency_written_with_the_amount_counts():
    orders = log(("u", 1, "a", "$10.00"), ("v", 1, "a", "1500 JPY"), ("w", 1, "a", "¥500"))
    with pytest.raises(touchline.InputError, match="rates"):
        touchline.attribute(orders, models="linear")
    rates = {"currency": "USD", "rates": {"JPY": 0.01}}
    assert credit(touchline.attribute(orders, models="linear", settings=rates), "value") == {
        "a": 30
    }


def test_one_id_may_serve_two_types_and_several_refunds():
    orders = log(("u", 2, None, 100), ("v", 2, None, 0), ("u", 3, None, -30), ("u", 4, None, -20))
    orders = orders.assign(conversion_id=1, conversion_type=["order", "signup", "order", "order"])
    touches = log(("u", 1, "a", None)).set_index("user_id", drop=False)
    result = touchline.attribute(touches, orders, models="linear")
    assert credit(result, "value", "conversion_type") == {"order": 50, "signup": 0}


def test_a_missing_login_joins_no_strangers():
    links = pd.DataFrame({"anonymous_id": ["u", "v"], "user_id": "undefined"})
    found = attributed(("u", 1, "a", None), ("v", 2, None, 5), identities=links)
    assert found == {"(unattributed)": 1}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_frames_times_may_have_any_unit_and_zone(unit, zone):
    frame = log(("u", 1, "a", 5))
    frame["timestamp"] = frame["timestamp"].dt.as_unit(unit).dt.tz_localize(zone)
    each = touchline.attribute(frame, models="linear", by="conversion", timezone="Asia/Tokyo")
    assert each["conversion_id"].item() == "u@2026-02-28T15:00:00.000000Z"
