"""Sharing out a total within bounds. Amounts are whole cents."""

import numpy as np

from touchline.arrays import Floats, Ints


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


def equalised(
    level: Floats, reference: Floats, elasticity: Floats, low: Ints, high: Ints, total: int
) -> Ints:
    """Maximise the sum of level x (budget / reference)^elasticity, by giving all one slope."""
    works = level > 0
    slope = np.log(np.where(works, level * elasticity / reference, 1))  # at the reference
    high = np.where(works, high, low)

    def budgets(log_slope: float) -> Floats:
        growth = np.exp(((slope - log_slope) / (1 - elasticity)).clip(-200, 200))
        return (reference * growth).clip(low, high)

    flattest, steepest = slope.min(initial=0) - 200, slope.max(initial=0) + 200
    for _ in range(64):
        middle = (flattest + steepest) / 2
        flattest, steepest = (
            (middle, steepest) if budgets(middle).sum() > total else (flattest, middle)
        )
    return _rounded(budgets(steepest), low, high, total)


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
