"""Bins of elapsed time, fine at first and then wider."""

import numpy as np

from touchline import clock
from touchline.arrays import Floats, Ints

FIRST_MICROS = 5 * 60 * 10**6
PER_DOUBLING = 3
# A purchase this soon after a touch is part of the same visit.
SESSION_MICROS = clock.MICROS_PER_HOUR


def age_bin(micros: Ints) -> Ints:
    doublings = np.log2(np.maximum(micros / FIRST_MICROS, 2 ** (-1 / PER_DOUBLING) * 1.01))
    return (PER_DOUBLING * doublings + 1).astype(np.int16)


def edges_days(longest_micros: int) -> Floats:
    """The bounds of enough bins to hold that age."""
    bins = int(age_bin(np.array([longest_micros]))[0]) + 1
    return (
        np.append(0, np.exp2(np.arange(bins) / PER_DOUBLING)) * FIRST_MICROS / clock.MICROS_PER_DAY
    )
