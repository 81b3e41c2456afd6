"""How far a kind of forecast has missed in a rolling backtest, and so its 90% intervals."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.saved import Saved

Z90 = 1.645
PRIOR_DAYS = 3  # the doubt that a model states counts as this many days of backtest
PRIOR_CELLS = 20


class Forecast(NamedTuple):
    """The error's variance is `noise`, plus `scale`² times that of a relative error."""

    mean: Floats
    noise: Floats  # from the cohort's own users
    scale: Floats
    doubt: Floats  # the model's own variance for the relative error that a whole day shares


class Spread(Saved):
    noise_: float = 1
    doubt_: float = 1 + 1 / PRIOR_DAYS
    cohort_: float = 0.05**2  # the relative variance between one day's cohorts

    def fit(self, past: Forecast, actual: Floats, day: Ints) -> Self:
        if not len(actual):
            return self
        error, day = actual - past.mean, np.unique(day, return_inverse=True)[1]
        square = past.scale**2

        def by_day(values: Floats) -> Floats:
            weight = square / (past.noise + self.cohort_ * square)
            return np.bincount(day, weight * values) / np.bincount(day, weight)

        # Cohorts overlap and share their day's fortune, so it is days that count as evidence.
        shared, doubt = by_day(error / past.scale), by_day(past.doubt)
        least_noise = np.full(len(shared), np.inf)
        np.minimum.at(least_noise, day, past.noise / square)
        surprise = np.clip((shared**2 - least_noise / 2) / doubt, 0, 16)
        self.doubt_ = (PRIOR_DAYS + 1 + surprise.sum()) / (PRIOR_DAYS + len(shared))

        own = (error - shared[day] * past.scale) ** 2
        parts, usual = np.column_stack([past.noise, square]), np.array([self.noise_, self.cohort_])
        fitted = usual
        for _ in range(3):
            expected = parts @ fitted
            prior = np.sqrt(PRIOR_CELLS) * np.array([1, 0.1])
            fitted = (
                nnls(
                    np.vstack([parts / expected[:, None], np.diag(prior / usual)]),
                    np.append(np.minimum(own / expected, 16), prior),
                )[0]
                + 1e-6 * usual
            )
        self.noise_, self.cohort_ = map(float, fitted)
        return self

    def interval(self, forecast: Forecast, most: float) -> tuple[Floats, Floats]:
        relative = self.doubt_ * forecast.doubt + self.cohort_
        reach = Z90 * np.sqrt(self.noise_ * forecast.noise + relative * forecast.scale**2)
        return np.maximum(forecast.mean - reach, 0), np.minimum(forecast.mean + reach, most)


def of_rate(mean: Floats, doubt: Floats | float, users: Floats) -> Forecast:
    """A share of users, whose relative error is one in the log odds."""
    mean = np.clip(mean, 1e-4, 1 - 1e-4)
    scale = mean * (1 - mean)
    return Forecast(mean, scale / np.maximum(users, 1), scale, np.broadcast_to(doubt, mean.shape))


def beside(forecast: Forecast, actual: Floats, day: int, kept: arrays.Flags) -> Floats:
    """Some cells of a backtest."""
    return np.stack([column[kept] for column in (*forecast, actual, np.full(actual.shape, day))])


class Backtest:
    """Past forecasts beside what happened."""

    def __init__(self) -> None:
        self.cells: list[Floats] = [np.empty((len(Forecast._fields) + 2, 0))]

    def columns(self) -> tuple[Forecast, Floats, Ints]:
        *forecast, actual, day = np.hstack(self.cells)
        return Forecast(*forecast), actual, day.astype(int)
