"""The kernels of a factorisation machine that learns from single rows and from pairs of rows.

A score is the numbers' slopes, the one-hots' biases, and the dot product of the summed factors of
each two groups of one-hots.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from touchline.arrays import Floats, Ints

SINGLE = -1  # in place of a pair's second row


class Rows(NamedTuple):
    numbers: Floats
    starts: Ints  # of each row's one-hots
    columns: Ints


class Weights(NamedTuple):
    slopes: Floats
    biases: Floats
    factors: Floats  # [place, factor]
    place: Ints  # each one-hot's, or -1 if it has no factors
    group: Ints  # each place's
    groups: int


class Descent(NamedTuple):
    """AdaGrad's sums of squared gradients, and the pull to 0 each time that a weight is met."""

    rate: float
    squares: tuple[Floats, ...]  # for the slopes, the biases and each place's factors
    slope_pull: float
    bias_pull: Floats
    factor_pull: Floats


@njit(nogil=True, cache=True, fastmath=True)
def scores(rows: Rows, weights: Weights) -> Floats:
    sums = np.empty((weights.groups + 1, weights.factors.shape[1]), np.float32)
    found = np.empty(len(rows.numbers), np.float32)
    for row in range(len(found)):
        found[row] = _score(rows, row, weights, sums)
    return found


@njit(nogil=True, cache=True, fastmath=True)
def descend(rows: Rows, steps: Ints, rates: Floats, weights: Weights, how: Descent) -> None:
    """Each of the `steps` is a clicked row and an unclicked one, or any row and SINGLE."""
    sums = np.empty((2, weights.groups + 1, weights.factors.shape[1]), np.float32)
    for step in range(len(steps)):
        row, other = steps[step, 0], steps[step, 1]
        score = _score(rows, row, weights, sums[0])
        if other == SINGLE:
            slope = 1 / (1 + np.exp(-min(max(score, -30), 30))) - rates[row]
        else:
            lead = score - _score(rows, other, weights, sums[1])
            slope = -1 / (1 + np.exp(min(max(lead, -30), 30)))
            _move(rows, other, -slope, weights, how, sums[1])
        _move(rows, row, slope, weights, how, sums[0])
        for n in range(len(weights.slopes)):
            value = rows.numbers[row, n] - (0 if other == SINGLE else rows.numbers[other, n])
            gradient = slope * value + (how.slope_pull * weights.slopes[n] if n else 0)
            how.squares[0][n] += gradient**2
            weights.slopes[n] -= how.rate * gradient / np.sqrt(how.squares[0][n])


@njit(nogil=True, cache=True)
def meetings(rows: Rows, uses: Ints, size: int) -> Ints:
    """How often each one-hot is met, if each row is used so many times."""
    met = np.zeros(size, np.int64)
    for row in range(len(uses)):
        for n in range(rows.starts[row], rows.starts[row + 1]):
            met[rows.columns[n]] += uses[row]
    return met


@njit(forceinline=True, fastmath=True)
def _score(rows: Rows, row: int, weights: Weights, sums: Floats) -> float:
    """Leaves each group's summed factors in `sums`, and then their total."""
    total = 0.0
    for n in range(len(weights.slopes)):
        total += rows.numbers[row, n] * weights.slopes[n]
    sums[:] = 0
    for n in range(rows.starts[row], rows.starts[row + 1]):
        total += weights.biases[rows.columns[n]]
        place = weights.place[rows.columns[n]]
        if place >= 0:
            group = weights.group[place]
            for k in range(sums.shape[1]):
                sums[group, k] += weights.factors[place, k]
    for group in range(weights.groups):
        for k in range(sums.shape[1]):
            total += sums[group, k] * sums[weights.groups, k]
            sums[weights.groups, k] += sums[group, k]
    return total


@njit(forceinline=True, fastmath=True)
def _move(rows: Rows, row: int, slope: float, weights: Weights, how: Descent, sums: Floats) -> None:
    for n in range(rows.starts[row], rows.starts[row + 1]):
        column = rows.columns[n]
        gradient = slope + how.bias_pull[column] * weights.biases[column]
        how.squares[1][column] += gradient**2
        weights.biases[column] -= how.rate * gradient / np.sqrt(how.squares[1][column])
        place = weights.place[column]
        if place >= 0:
            group, squares = weights.group[place], 0.0
            stride = how.rate / np.sqrt(how.squares[2][place] + slope**2 / 16)
            for k in range(sums.shape[1]):
                gradient = slope * (sums[weights.groups, k] - sums[group, k])
                gradient += how.factor_pull[place] * weights.factors[place, k]
                weights.factors[place, k] -= stride * gradient
                squares += gradient**2
            how.squares[2][place] += squares / sums.shape[1]
