"""Verdicts on tests whose outcomes are drawn directly."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import march
from touchline.errors import InputError
from touchline.retention.campaigns import Campaign
from touchline.retention.trial import Moments, Subjects, Today, Trial
from touchline.retention.verdict import Reading

SEGMENTS = [("(all)", "(all)"), *(("city", str(n)) for n in range(6))]
EVEN = {"control": 0.5, "coupon": 0.5}


def members(day, user, bucket=None, buckets=("control", "coupon")):
    return SimpleNamespace(
        campaign=Campaign(name="c"),
        day=SimpleNamespace(date=march(day), segments=SEGMENTS),
        buckets=list(buckets),
        user=user.astype(np.uint64),
        bucket=user % 2 if bucket is None else bucket,
        segment=np.column_stack([user * 0, 1 + user // 2 % 6]),
    )


def after(past, today, outcome):
    """The trial and its subjects, with one more whole day."""
    trial, subjects = past or (Trial.beginning(today), [])
    trial = Trial(name="c", since=trial.since, last=today.day.date).including(today)
    merged = trial.merged([*subjects, Subjects.of(today, outcome)]).subjects
    trial.count_in(merged)
    return trial, [merged]


def read(past, today, chances, **declared):
    """The verdicts, and their segments, with as many of today's members as have chances."""
    trial, subjects = past or (Trial.beginning(today).including(today), [])
    joined = Today(trial, subjects, today)
    for so_far in chances:
        moments = Moments(*trial.pooled + joined.change(so_far)), Moments(*trial.actual)
        crossovers = trial.crossovers + joined.crossovers(len(so_far))
        campaign, day = Campaign(name="c", **declared), today.day.date
        yield from Reading(campaign, trial, *moments, crossovers, 0, 1, day, 11, True).verdicts()


def fortnight(seed, effect=lambda user: 0):
    """Every verdict of a test whose users come back often, and differ a lot."""
    random, trial = np.random.default_rng(seed), None
    habit = random.beta(1, 1.5, 3000)
    for day in range(1, 15):
        user = random.permutation(np.flatnonzero(random.random(3000) < habit))
        today = members(day, user)
        yield from read(trial, today, [habit[user][:n] for n in (200, 600, 3000)], shares=EVEN)
        returned = random.random(len(user)) < habit[user] + effect(user) * (user % 2)
        trial = after(trial, today, returned)


def test_few_a_a_tests_ever_raise_a_verdict():
    raised = [
        any(
            v["verdict"] != "wait" or any(s["differs"] for s in segments)
            for v, segments in fortnight(seed)
        )
        for seed in range(60)
    ]
    assert sum(raised) <= 3


@pytest.mark.parametrize(("lift", "verdict"), [(0.1, "keep"), (-0.1, "stop")])
def test_an_effect_that_only_actuals_show_is_awaited_and_then_found(lift, verdict):
    (first, _), *_, (last, _) = fortnight(1, lambda user: lift)
    assert (first["verdict"], last["verdict"], last["basis"]) == ("wait", verdict, "actuals")
    assert "Actuals are due on 2026-03-03" in first["message"]


def test_the_segment_that_differs_is_named():
    *_, (verdict, segments) = fortnight(1, lambda user: 0.35 * (user // 2 % 6 == 4))
    assert [segment["tag_value"] for segment in segments if segment["differs"]] == ["4"]
    assert "It differs for city = 4" in verdict["message"]


def test_a_user_counts_once_and_buckets_are_not_shrunk():
    user = np.arange(200)
    trial = after(None, members(1, user), user % 2 == 1)
    [(verdict, _)] = read(trial, members(2, user[:100]), [np.full(100, 0.5)])
    assert (verdict["users"], verdict["actual_lift"], verdict["lift"]) == (100, 1, 0.75)


def test_a_forecast_carries_the_noise_of_the_outcome():
    user = np.arange(2000)
    [(verdict, _)] = read(None, members(1, user), [0.5 + 0.03 * (user % 2)])
    assert verdict["verdict"] == "wait"
    assert verdict["high"] - verdict["lift"] > 2 * np.sqrt(2 * 0.25 / 1000)


@pytest.mark.parametrize(
    ("user", "bucket", "declared", "why"),
    [
        (
            range(2000),
            [0] * 1150 + [1] * 850,
            {"shares": EVEN},
            "coupon has 850 (42.5%, declared 50.0%)",
        ),
        (range(40), [0] * 40, {"shares": EVEN}, "coupon has 0 "),
        (range(200), [0, 1] * 100, {"shares": {"control": 1}}, "declared 0.0%"),
        ([*range(200), 0], [0, 1] * 100 + [1], {}, "more than one bucket: 1 of 200"),
        (range(200), [0, 1] * 100, {"control": "holdout"}, "no bucket is called 'holdout'"),
    ],
)
def test_a_broken_split_withholds_the_verdict(user, bucket, declared, why):
    today = members(1, np.array(user), np.array(bucket))
    verdict, segments = list(read(None, today, [np.full(len(bucket), 0.5)], **declared))[-1]
    assert (verdict["verdict"], verdict.get("lift"), segments) == ("withheld", None, [])
    assert why in verdict["message"]


def shares(text):
    row = dict.fromkeys(["kind", "control_bucket", "start", "end"]) | {"shares": text}
    return Campaign.declared("c", [row]).shares


@pytest.mark.parametrize(
    "text",
    [
        "a=25, b c=75",
        "a:0.25;b c:.75",
        '{"a": 1, "b c": 3}',
        "a = 25% | b c = 75 %",
        "a=0,25; b c=0,75",
    ],
)
def test_shares_are_read_as_people_write_them(text):
    assert shares(text) == {"a": 0.25, "b c": 0.75}


def test_a_bucket_may_begin_with_a_digit():
    assert shares("control=50,10off=25,20% off=25") == {
        "control": 0.5,
        "10off": 0.25,
        "20% off": 0.25,
    }


@pytest.mark.parametrize("text", ["50/50", "a=50, b", "a=1, A=1", "a=0", "a=-1, b=2"])
def test_unclear_shares_are_refused(text):
    with pytest.raises(InputError, match="must name each bucket once"):
        shares(text)
