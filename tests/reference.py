"""The journey rule and the rule models, one conversion at a time, as the manual words them."""

from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

import pandas as pd
from hypothesis import strategies as st

RULES = ["last_touch", "first_touch", "linear", "position", "time_decay", "custom"]
CUSTOM = {
    "channels": {"a": 0, "b": 3},
    "touch_types": {"view": 0.25},
    "positions": {"first": 2, "middle": 0.5},
    "half_life_days": 2,
}


class Touch(NamedTuple):
    user_id: str
    timestamp: object
    channel: str
    campaign: str
    touch_type: str


class Conversion(NamedTuple):
    user_id: str
    timestamp: object
    value: float
    conversion_type: str
    conversion_id: str


class Link(NamedTuple):
    anonymous_id: str
    user_id: str
    timestamp: object


def person(event, links):
    if any(link.user_id == event.user_id for link in links):
        return event.user_id
    own = [link for link in links if link.anonymous_id == event.user_id]
    if len({link.user_id for link in own}) > 1:
        times = [link.timestamp for link in own if link.timestamp]
        login = min((t for t in times if t >= event.timestamp), default=max(times, default="none"))
        own = [link for link in own if link.timestamp == login]
    users = {link.user_id for link in own}
    return users.pop() if len(users) == 1 else event.user_id


def journey(conversion, touches, conversions, settings):
    rules = settings["attribution"]
    earlier = [
        other.timestamp
        for other in conversions
        if (other.user_id, other.conversion_type)
        == (conversion.user_id, conversion.conversion_type)
        and other.value >= 0
        and other.timestamp < conversion.timestamp
        and not rules["reuse_touches"]
    ]
    held = []
    for touch in touches:
        days = rules["view_lookback_days" if touch.touch_type == "view" else "lookback_days"]
        if (
            touch.user_id == conversion.user_id
            and conversion.timestamp - timedelta(days) < touch.timestamp <= conversion.timestamp
            and all(touch.timestamp > time for time in earlier)
        ):
            held.append(touch)
    return sorted([t for t in held if t.channel not in settings["channels"]["direct"]] or held)


def weights(model, path, end):
    n, ages = len(path), [(end - touch.timestamp) / timedelta(1) for touch in path]
    if model == "last_touch":
        return [0] * (n - 1) + [1]
    if model == "first_touch":
        return [1] + [0] * (n - 1)
    if model == "position" and n > 2:
        return [0.4, *[0.2 / (n - 2)] * (n - 2), 0.4]
    if model == "time_decay":
        return [2 ** (-age / 7) for age in ages]
    if model == "custom":
        own = [
            CUSTOM["channels"].get(touch.channel, 1)
            * CUSTOM["touch_types"].get(touch.touch_type, 1)
            * (2 if i == 0 else 1 if i == n - 1 else 0.5)
            * 2 ** (-ages[i] / 2)
            for i, touch in enumerate(path)
        ]
        return own if any(own) else [1] * n
    return [1] * n


def expected(touches, conversions, links, settings, zone="UTC"):
    """{(date, model, type, channel, campaign, measure): total}"""
    touches = [t._replace(user_id=person(t, links)) for t in touches]
    conversions = [c._replace(user_id=person(c, links)) for c in conversions]
    totals = defaultdict(float)
    for claim in conversions:
        undone = [
            c
            for c in conversions
            if (c.user_id, c.conversion_type) == (claim.user_id, claim.conversion_type)
            and c.value >= 0
            and c.timestamp <= claim.timestamp
        ]
        original = max(undone, key=lambda c: c.timestamp, default=None)
        path = journey(original, touches, conversions, settings) if original else []
        day = claim.timestamp.tz_convert(zone).date()
        for model in RULES:
            own = weights(model, path, original.timestamp) if path else [1]
            places = [(t.channel, t.campaign) for t in path] or [("(unattributed)", "(none)")]
            for place, weight in zip(places, own, strict=True):
                key = (day, model, claim.conversion_type, *place)
                totals[*key, "conversions"] += weight / sum(own) * (claim.value >= 0)
                totals[*key, "value"] += weight / sum(own) * claim.value
    return totals


def nonzero(totals):
    return {key: total for key, total in totals.items() if abs(total) > 1e-9}


def frame(rows, kind):
    return pd.DataFrame(rows, columns=kind._fields)


# Few users and a coarse grid of times, so that ties and window edges are common.
START = pd.Timestamp("2026-03-06T00:00Z")
times = st.integers(0, 20).map(lambda n: START + timedelta(hours=6 * n))
ids = st.sampled_from(["u1", "u2", "anon1", "anon2"])
touches = st.builds(
    Touch,
    ids,
    times,
    st.sampled_from(["a", "b", "c", "direct"]),
    st.sampled_from(["x", "y"]),
    st.sampled_from(["click", "view"]),
)
conversions = st.builds(
    Conversion,
    ids,
    times,
    st.sampled_from([0.0, 10.0, 25.5, -5.0]),
    st.sampled_from(["purchase", "signup"]),
    st.uuids().map(str),
)
links = st.builds(Link, ids, st.sampled_from(["u1", "u2"]), st.none() | times)
logs = st.tuples(
    st.lists(touches, min_size=8, max_size=40),
    st.lists(conversions, min_size=2, max_size=10),
    st.lists(links, max_size=4),
)
rules = st.fixed_dictionaries(
    {
        "attribution": st.fixed_dictionaries(
            {
                "lookback_days": st.sampled_from([1, 2, 30]),
                "view_lookback_days": st.sampled_from([0, 0.5, 3]),
                "reuse_touches": st.booleans(),
                "custom": st.just(CUSTOM),
            }
        ),
        "channels": st.fixed_dictionaries({"direct": st.sampled_from([[], ["direct"]])}),
    }
)
