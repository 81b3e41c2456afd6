import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfVectorizer

from tests.ctr.logs import company_log, prepared
from touchline.ctr import counts, lessons
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.split import Split
from touchline.ctr.text import Language


@pytest.mark.parametrize("days", [None, 20])
def test_pseudo_ctr_equals_a_count_of_the_other_rows(days):
    log = company_log(1500, days=days).assign(impression=3)
    _, _, taught = prepared(log, reserve=True)
    learned = taught.split.rounds[-1].learns
    found = taught.features(len(taught.split.rounds) - 1, list(range(30))).number(
        "pseudo_ctr:ad_id"
    )
    for row in range(0, len(log), 37):
        part = taught.part[row]
        others = log[
            np.isin(taught.part, learned) & (taught.part < part if days else taught.part != part)
        ]
        rate = (others["click"].sum() + 0.5) / (3 * len(others) + 1)
        own, prior = others[others["ad_id"] == log["ad_id"][row]], 3.75 / rate
        pseudo = (own["click"].sum() + rate * prior) / (3 * len(own) + prior)
        assert found[row] == pytest.approx(logit(pseudo) - logit(rate), abs=1e-5)


@pytest.mark.parametrize("days", [None, 20])
def test_no_click_reaches_its_own_rows_features_nor_a_reserved_one_any(days):
    log = company_log(1500, days=days)[["click", "ad_id", *["timestamp"] * bool(days)]]
    _, encoder, before = prepared(log, reserve=True)
    flipped = before.among([3, *before.split.judge])
    after = prepared(log.assign(click=log["click"] ^ flipped), reserve=True)[2]
    for old, new in zip(before.counted, after.counted, strict=True):
        assert all((old[name] == new[name])[before.part == 3].all() for name in old)
    assert (before.counted[-1]["mean_ctr:ad_id"] != after.counted[-1]["mean_ctr:ad_id"]).any()
    assert encoder.tallies[0].totals[1].sum() == (~before.among(before.split.judge)).sum()


@pytest.mark.parametrize("rows", [1000, 10**6])
@pytest.mark.parametrize("times", [0, 1, 5, 7, 1000])
@pytest.mark.parametrize("reserve", [False, True])
def test_each_held_out_part_is_predicted_once_by_a_fit_that_lacks_it(rows, times, reserve):
    split = Split.of(np.arange(times).repeat(50), rows, reserve)
    predicted = [part for each in split.rounds for part in each.predicts]
    assert predicted == [*split.blend, *split.choose, *split.judge]
    assert all([split.blend, split.choose, split.judge, *(each.learns for each in split.rounds)])
    assert bool(split.starts) == (times >= 5)
    for each in split.rounds:
        assert not {*each.learns} & {*each.predicts, *split.judge * bool(each.predicts)}
        assert not split.starts or max(each.learns) < min(each.predicts, default=99)


def test_a_large_log_is_counted_whole_and_its_sample_keeps_the_rate(monkeypatch):
    monkeypatch.setattr(lessons, "MOST_KEYS", 21_000)  # so in several batches
    log = company_log(40_000).assign(impression=2, user_id=np.arange(40_000) % 9000)
    _, encoder, taught = prepared(log, sample_rows=10_000)
    assert len(taught.part) == pytest.approx(10_000, rel=0.03)
    assert Outcomes(taught.clicks, taught.impressions).rate == pytest.approx(
        log["click"].mean() / 2, rel=0.05
    )
    [tally] = [
        t for f, t in zip(encoder.fields, encoder.tallies, strict=True) if f.name == "user_id"
    ]
    totals = log.groupby("user_id")[["click", "impression"]].sum()
    assert tally.known < len(totals)
    assert (tally.find(totals.index.to_numpy(np.uint64))[1] == totals.T.to_numpy()).all()


def test_past_the_limit_the_least_seen_keys_go():
    keys = np.array([1, 2, 3, 3], np.uint64)
    tally, _ = counts.Tally.of(keys[:1], [(keys, np.zeros(4, int), np.ones((2, 4)))], 1, [0], 2)
    assert tally.find(keys)[1][1].tolist() == [1, 0, 2, 2]


def test_ids_stay_exact_past_2_to_the_63_and_roles_are_inferred():
    log = company_log(1000).assign(
        url=np.uint64(2**64 - 5) + np.arange(1000, dtype=np.uint64) % np.uint64(3),
        code=["7", "007", "7.0", "7e+0"] * 250,
        title=[f"cheap flights {n % 50}" for n in range(1000)],
        request=[f"r{n}" for n in range(1000)],
        site="ours",
    )
    found, encoder, taught = prepared(log, roles={"Device": "ignore"})
    roles = {column.name: column.role for column in found.columns if column.role != "id"}
    assert roles == {"bid": "number", "title": "text"} | dict.fromkeys(
        ["request", "site", "device"], "ignore"
    )
    keys = {f.name: t.keys.tolist() for f, t in zip(encoder.fields, encoder.tallies, strict=True)}
    assert keys["url"] == [2**64 - 5, 2**64 - 4, 2**64 - 3]
    assert taught.shared.code("code")[:4].tolist() == [0, 1, 0, 0]


def test_an_interaction_becomes_a_field():
    assert "device x ad_format" in prepared(company_log())[2].shared.categories


def test_similarities_equal_scikit_learns_and_topics_join_related_words():
    random = np.random.default_rng(0)
    themes = [[f"{theme}{n}" for n in range(12)] for theme in "abcdef"]

    def texts(order):
        return pd.Series([" ".join(random.choice(themes[n], 4, replace=False)) for n in order])

    asked, shown = random.integers(6, size=(2, 600))
    frame = pd.DataFrame({"query": texts(asked), "title": texts(shown)})
    columns = {name: pa.chunked_array([frame[name].tolist()]) for name in frame}
    numbers = Language.of(columns, random).read(columns)[1]

    peer = TfidfVectorizer(binary=True).fit([*frame["query"].unique(), *frame["title"].unique()])
    peer.idf_ = peer.idf_ - 1
    cosine = peer.transform(frame["query"]).multiply(peer.transform(frame["title"])).sum(axis=1)
    assert numbers["tfidf:query with title"] == pytest.approx(np.ravel(cosine), abs=1e-5)
    apart = np.ravel(cosine) == 0
    related = Outcomes((asked == shown)[apart] * 1.0, np.ones(apart.sum()))
    assert related.auc(numbers["topics:query with title, 6"][apart]) > 0.95
