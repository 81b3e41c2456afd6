import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_expit

from tests.support import march, product
from touchline.calendar import Calendar
from touchline.pipelines.hourly.backtest import errors, summary
from touchline.retention.cohorts import steadied
from touchline.retention.models.mixed import Design, MixedLogistic
from touchline.retention.models.network import Network
from touchline.retention.spread import Spread, of_rate
from touchline.simulate.product import SEASONS

random = np.random.default_rng(0)


def test_the_networks_gradients_match_its_loss():
    inputs, rate, kept = random.normal(size=(20, 3)), random.random(20), random.random((20, 4))
    network = Network(units=4, steps=20).fit(inputs, rate)
    for weight, gradient in zip(
        network.weights_, network.gradients(inputs, rate, kept), strict=True
    ):
        start = weight.ravel().copy()

        def loss(values, weight=weight):
            weight.flat = values
            return np.mean((network.forward(inputs, kept)[1] - rate) ** 2)

        assert gradient.ravel() == pytest.approx(approx_fprime(start, loss), abs=1e-6)
        weight.flat = start


def test_the_regression_finds_the_posterior_mode_and_doubts_what_it_never_saw():
    x, level = random.normal(size=500).astype(np.float32), random.integers(3, size=(500, 1))
    label = random.random(500) < expit(x + level[:, 0] - 1)
    levels = [("b:all",), ("b:all", "b:one"), ("b:all", "b:two")]
    model = MixedLogistic(deviations={"a": 2, "b": 0.5}, fixed=["a", "b"])
    model.fit([Design({"a:x": x}, level, levels)], [label])

    matrix = np.column_stack([x, np.ones(500), level == 1, level == 2])
    mode = minimize(
        lambda b: (
            ((b / [2, 0.5, 0.5, 0.5]) ** 2).sum() / 2
            - log_expit((2 * label - 1) * (matrix @ b)).sum()
        ),
        np.zeros(4),
    )
    assert model.log_odds(Design({"a:x": x}, level, levels)) == pytest.approx(
        matrix @ mode.x, abs=0.005
    )
    seen, unseen = (
        Design({}, np.zeros((1, 1), int), [("b:all", *more)]) for more in ((), ("b:new",))
    )
    assert model.doubt(unseen.totals(), 1) - model.doubt(seen.totals(), 1) == pytest.approx(0.25)


def test_intervals_learn_how_far_days_and_cohorts_stray():
    def days(count):
        day, users = np.repeat(np.arange(count), 40), random.integers(20, 2000, count * 40)
        truth = expit(random.normal(0, 0.4, count)[day] + random.normal(0, 0.2, len(day)))
        return (
            of_rate(np.full(len(day), 0.5), 0.2**2, users),
            random.binomial(users, truth) / users,
            day,
        )

    spread, (forecast, actual, _) = Spread().fit(*days(100)), days(500)
    low, high = spread.interval(forecast, 1)
    assert 0.86 < np.mean((low <= actual) & (actual <= high)) < 0.94


def test_a_small_cohort_borrows_and_a_large_one_does_not():
    exposed = np.array([[5002.0, 6000], [5000, 5000], [2, 1000]])[..., None]
    retained = np.array([[2502.0, 2600], [2500, 2500], [2, 100]])[..., None]
    rates = steadied(retained, exposed)[..., 0]
    assert rates[1, 0] == pytest.approx(0.5, abs=0.001)
    assert 0.1 < rates[2, 0] < 0.25


def test_the_calendar_knows_a_countrys_days_off():
    china = Calendar(country="CN", special_days={"sale": [march(8)]})
    days = [march(1).replace(year=2025, month=10, day=day) for day in (7, 11, 12, 13)]
    assert list(map(china.is_off, days)) == [True, False, True, False]  # a Saturday is worked
    assert (china.occasions(march(8)), Calendar().is_off(march(8))) == (["sale"], True)


def test_best_halves_the_articles_error_when_days_swing(site):
    site.fill(product(17, 12_000, seasons=SEASONS["office"]))
    table = summary(errors(site.workspace, [march(13), march(15), march(17)])).to_pandas()
    error = table[table["users_over"] == 100].set_index("model")["above_floor"]
    assert error["best"] < min(error[["cart", "gbdt", "nn"]].min() / 2, error["last_week"])
