"""Sharing out a total within bounds. Amounts are whole cents."""

from collections.abc import Callable

import numpy as np

from touchline.arrays import Floats, Ints

GRID = 129


def cents(amounts: Floats | float) -> Ints:
    return np.rint(np.multiply(amounts, 100)).astype(np.int64)


def linear(roi: Floats, low: Ints, high: Ints, total: int) -> Ints:
    """Maximise the sum of roi x budget. It funds any positive ROI, and may leave money unspent."""
    from scipy.optimize import linprog

    room, spare = (high - low) * (roi > 0), total - low.sum()
    if not room.any() or spare <= 0:
        return low
    # Only the order of the ROIs matters. Ranks are safe from HiGHS's tolerances, and break ties.
    rank, unit = np.argsort(np.argsort(-roi, kind="stable")) - len(roi), max(spare / 1e6, 1)
    bounds = np.column_stack([0 * room, np.minimum(room, spare) / unit])
    solution = linprog(rank, np.ones((1, len(roi))), [spare / unit], bounds=bounds, method="highs")
    return _rounded(low + solution.x * unit, low, low + room, total)


class Equaliser:
    """Maximises a sum of concave returns, by giving them all one slope."""

    def __init__(self, slope: Callable[[Floats], Floats], low: Ints, high: Ints) -> None:
        """`slope` takes budgets, [any, channel]. A channel whose slope is 0 stays at its floor."""
        self._sizes = np.linspace(np.log(low.clip(0.1)), np.log(high.clip(0.1)), GRID)
        slopes = slope(np.exp(self._sizes))
        self._slopes = np.log(slopes.clip(1e-300))
        self._low, self._high = low, np.where(slopes[0] > 0, high, low)

    def shared(self, total: int) -> Ints:
        flattest, steepest = self._slopes.min(initial=0) - 1, self._slopes.max(initial=0) + 1
        for _ in range(56):
            middle = (flattest + steepest) / 2
            too_much = self._budgets(middle).sum() > total
            flattest, steepest = (middle, steepest) if too_much else (flattest, middle)
        return _rounded(self._budgets(steepest), self._low, self._high, total)

    def _budgets(self, slope: float) -> Floats:
        """Both in logs, in which a curve is nearly straight from one grid point to the next."""
        after = np.count_nonzero(self._slopes > slope, axis=0).clip(1, GRID - 1)
        cells = np.stack([after - 1, after]), np.arange(len(after))
        (steeper, flatter), (less, more) = self._slopes[cells], self._sizes[cells]
        way = ((steeper - slope) / (steeper - flatter).clip(1e-300)).clip(0, 1)
        return np.exp(less + way * (more - less)).clip(self._low, self._high)


def _rounded(exact: Floats, low: Ints, high: Ints, total: int) -> Ints:
    """The largest remainders get the cents that are left."""
    whole = np.floor(exact).astype(np.int64).clip(low, high)
    short = min(total, high.sum()) - whole.sum()
    for row in np.argsort((whole - exact) * np.sign(short), kind="stable"):
        if not short:
            break
        step = np.clip(np.sign(short), low[row] - whole[row], high[row] - whole[row])
        whole[row], short = whole[row] + step, short - step
    return whole
