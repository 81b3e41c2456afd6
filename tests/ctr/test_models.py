import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from tests.ctr.logs import company_log, prepared
from touchline import boosting
from touchline.ctr import stages
from touchline.ctr.features import Features
from touchline.ctr.models import BLENDERS, MODELS, sgd
from touchline.ctr.models.base import UNLABELLED
from touchline.ctr.models.logistic import SLOPE_VARIANCE, Logistic
from touchline.ctr.models.naive_bayes import good_turing
from touchline.ctr.models.ranknet import RankNet
from touchline.ctr.models.stack import Calibration, rising_fit
from touchline.ctr.outcomes import Outcomes


@pytest.fixture(scope="module")
def lessons():
    return prepared(company_log(6000))[2]


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1))
def test_auc_and_log_loss_equal_scikit_learns(rows):
    score, clicks, misses = np.array([*rows, (1, 1, 1)], float).T
    outcomes, chance = Outcomes(clicks, clicks + misses), (score + 1) / 6
    expanded = np.repeat([1, 0], len(score)), np.tile(chance, 2)
    weight = np.append(clicks, misses)
    assert outcomes.auc(chance) == pytest.approx(roc_auc_score(*expanded, sample_weight=weight))
    assert outcomes.log_loss(chance) == pytest.approx(log_loss(*expanded, sample_weight=weight))


@pytest.mark.parametrize("name", MODELS)
def test_each_family_beats_chance(lessons, name):
    scores = stages.train(name, lessons).scores
    assert Outcomes(lessons.clicks, lessons.impressions).auc(scores) > 0.62


@pytest.mark.parametrize("name", BLENDERS)
def test_each_blender_beats_its_inputs(name):
    random = np.random.default_rng(0)
    parts = random.normal(size=(2, 6000))
    outcomes = Outcomes(random.binomial(1, expit(parts.sum(axis=0) - 2)) * 1.0, np.ones(6000))
    features = Features(rows=np.arange(6000), numbers={f"score:{n}": parts[n] for n in (0, 1)})
    learn, test = np.arange(4000), np.arange(4000, 6000)
    blender = BLENDERS[name].model_copy().fit(features.take(learn), outcomes.take(learn), 0)
    blended = outcomes.take(test).auc(blender.score(features.take(test)))
    assert blended > max(outcomes.take(test).auc(part[test]) for part in parts) + 0.05


@pytest.mark.parametrize("name", ["regression_mf", "ranking_mf"])
def test_factors_find_a_taste_that_no_bias_can(name):
    random = np.random.default_rng(5)
    log = company_log(30_000)[["ad_id"]].assign(user_id=random.integers(1, 41, 30_000))
    suits = log["user_id"] % 2 == log["ad_id"].str[3:].astype(int) % 2
    taught = prepared(log.assign(click=random.binomial(1, np.where(suits, 0.6, 0.1))))[2]
    taught.shared.categories = {n: taught.shared.categories[n] for n in ("ad_id", "user_id")}
    outcomes = Outcomes(taught.clicks, taught.impressions)
    assert outcomes.auc(stages.train(name, taught).scores) > 0.7
    assert outcomes.auc(stages.train("logistic", taught).scores) < 0.55


@pytest.mark.parametrize("other", [sgd.SINGLE, 1])
def test_a_step_of_the_factorisation_machine_follows_the_gradient(other):
    random, single = np.random.default_rng(0), np.float32
    start, numbers = random.normal(0, 0.5, 2 + 5 + 4 * 3), random.normal(size=(2, 2))
    hot = np.array([[1, 1, 1, 0, 1], [0, 1, 0, 1, 1]])
    place, group = np.array([0, 1, 2, 3, -1], np.int32), np.array([0, 0, 1, 2], np.int32)

    def loss(flat):
        factors = flat[7:].reshape(4, 3)
        pairs = np.triu(factors @ factors.T * (group[:, None] != group))
        score = numbers @ flat[:2] + hot @ flat[2:7] + [row[:4] @ pairs @ row[:4] for row in hot]
        if other == sgd.SINGLE:
            return np.logaddexp(0, score[0]) - 0.25 * score[0]
        return np.logaddexp(0, score[1] - score[0])

    flat = start.astype(single)
    weights = sgd.Weights(flat[:2], flat[2:7], flat[7:].reshape(4, 3), place, group, 3)
    rows = sgd.Rows(numbers.astype(single), *map(np.int32, ([0, 4, 7], hot.nonzero()[1])))
    # With such sums of squares, AdaGrad's step is a thousandth of the gradient.
    squares = tuple(np.full(size, 1e6, single) for size in (2, 5, 4))
    how = sgd.Descent(1.0, squares, 0.0, np.zeros(5, single), np.zeros(4, single))
    sgd.descend(rows, np.array([[0, other]]), np.full(2, 0.25), weights, how)
    assert 1000 * (start - flat) == pytest.approx(approx_fprime(start, loss), abs=1e-3)


def test_ranknets_gradients_equal_finite_differences():
    random, net = np.random.default_rng(0), RankNet(families=[], units=3)
    better, worse = random.normal(size=(2, 7, 4))

    def loss(flat):
        net.weights_ = [flat[:12].reshape(4, 3), flat[12:15], flat[15:]]
        lead = net.forward(better)[1] - net.forward(worse)[1]
        return np.logaddexp(0, -lead).mean() + 0.05 * (flat[:12] ** 2).sum()

    numeric = approx_fprime(flat := random.normal(size=18), loss)
    loss(flat)
    found = np.concatenate([part.ravel() for part in net.gradients(better, worse, 0.1)])
    assert found == pytest.approx(numeric, abs=1e-5)


def test_logistic_regression_ends_where_its_gradient_is_zero(lessons):
    features, outcomes = lessons.features(0, [3, 4, 5]), lessons.outcomes([3, 4, 5])
    model = Logistic(sweeps=500).fit(features, outcomes, 0)
    surprise = outcomes.clicks - expit(model.score(features))
    prior = np.repeat(model.variances_, features.sizes(model.categories_, []))
    hot = features.one_hots(model.categories_, [])
    assert surprise @ hot == pytest.approx(model.weights_ / prior, abs=0.05)
    assert model.standard_.names == features.names(UNLABELLED)
    assert surprise @ model.standard_(features) == pytest.approx(
        model.slopes_[1:] / SLOPE_VARIANCE, abs=0.1
    )


def test_good_turing_gives_the_unseen_the_share_of_those_seen_once():
    counts = np.repeat([0, 1, 2, 3, 50], [2000, 1000, 400, 200, 20]) * 1.0
    assert good_turing(counts)[counts == 0].sum() == pytest.approx(1000 / counts.sum(), rel=0.15)


def test_a_rising_fit_equals_scikit_learns_unless_a_slope_would_be_negative():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3000, 3))
    clicks = random.binomial(1, expit(inputs @ [1, 0.5, -1] - 2))
    slopes, intercept = rising_fit(inputs, Outcomes(clicks * 1.0, np.ones(3000)), 0, 1)
    peer = LogisticRegression(tol=1e-8).fit(inputs[:, :2], clicks)
    assert [*slopes, intercept] == pytest.approx([*peer.coef_[0], 0, *peer.intercept_], abs=2e-3)


def test_calibration_follows_a_bend_and_keeps_the_order():
    random = np.random.default_rng(0)
    score = np.sort(random.normal(size=20_000))
    truth = -3 + np.where(score > 0, 2, 0.5) * score
    outcomes = Outcomes(random.binomial(50, expit(truth)) * 1.0, np.full(20_000, 50.0))
    found = Calibration.bent(score, outcomes)(score)
    assert np.abs(found - truth).mean() < 0.03
    assert (np.diff(found) > 0).all()


def test_a_forest_scores_as_lightgbm_does():
    random = np.random.default_rng(0)
    data = np.column_stack([random.normal(size=(3000, 3)), random.integers(64, size=3000)]).astype(
        "f4"
    )
    data[random.random(3000) < 0.2, 0] = np.nan
    label = np.nan_to_num(data[:, 0], nan=2) * data[:, 1] + data[:, 2] + data[:, 3] % 3
    settings = {"num_leaves": 32, "min_data_per_group": 5, "min_data_in_leaf": 5}
    booster = boosting.train(
        settings, 30, {"data": data, "label": label, "categorical_feature": [3]}
    )
    data[:100, 1] = np.nan  # which it never met
    assert boosting.Forest.of(booster)(data) == pytest.approx(booster.predict(data), abs=1e-9)
