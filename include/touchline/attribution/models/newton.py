"""Newton's method, for concave likelihoods with few parameters."""

from collections.abc import Callable

import numpy as np
import scipy  # which loads `optimize` only when it is used
from scipy import linalg, sparse

from touchline.arrays import Flags, Floats

# The gradient, and the information: minus the Hessian.
Slopes = tuple[Floats, Floats]
Step = Callable[[Floats, Floats], Floats]

RIDGE = 1e-8  # settles directions that the data leaves open


def gram(features: sparse.csr_array, weights: Floats) -> Floats:
    """The weighted sum of each row's outer product with itself."""
    rows, columns = features.shape
    if features.nnz * 30 > rows * columns < 3e7:  # BLAS wins unless it is large and very sparse
        scaled = features.toarray() * np.sqrt(weights)[:, None]
        return scaled.T @ scaled
    return (features.T @ (features * weights[:, None])).toarray()


def stepper(information: Floats, non_negative: bool) -> Step:
    """From a point and the gradient there, the peak of the quadratic with this curvature."""
    diagonal = np.diag(information)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    root = linalg.cholesky(information / np.outer(scale, scale) + RIDGE * np.eye(len(scale)))

    def step(point: Floats, gradient: Floats) -> Floats:
        target = root @ (point * scale) + linalg.solve_triangular(root, gradient / scale, "T")
        if non_negative:
            return scipy.optimize.nnls(root, target, maxiter=30 * len(scale))[0] / scale
        return linalg.solve_triangular(root, target) / scale

    return step


def maximise(
    value: Callable[[Floats], float],
    slopes: Callable[[Floats], Slopes],
    point: Floats,
    non_negative: bool,
    tolerance: float = 1e-9,
) -> Floats:
    best = value(point)
    for _ in range(200):
        gradient, information = slopes(point)
        move = stepper(information, non_negative)(point, gradient) - point
        promise = gradient @ move
        for size in 0.5 ** np.arange(40):
            if (reached := value(point + size * move)) >= best + 1e-4 * size * promise - tolerance:
                break
        else:
            break
        point, best = point + size * move, reached
        if promise < tolerance:
            break
    return point


def worth_keeping(point: Floats, information: Floats, toll: Floats) -> Flags:
    """Drop, weakest first, each parameter that adds less than its toll to the log likelihood."""
    kept = (point > 0) & (np.diag(information) > 0)
    place, scale = np.flatnonzero(kept), np.sqrt(np.diag(information)[kept])
    scaled = information[np.ix_(kept, kept)] / np.outer(scale, scale)
    size, covariance = point[kept] * scale, np.linalg.inv(scaled + RIDGE * np.eye(len(scale)))
    while len(open_ := np.flatnonzero(kept[place] & (toll[place] > 0))):
        gain = np.maximum(size[open_], 0) ** 2 / np.maximum(2 * np.diag(covariance)[open_], 1e-300)
        worth = gain / toll[place[open_]]
        if worth.min() >= 1:
            break
        weakest = open_[np.argmin(worth)]
        # The others take up what they can of it.
        pull = covariance[weakest] / covariance[weakest, weakest]
        size -= pull * size[weakest]
        covariance -= np.outer(pull, covariance[weakest])
        kept[place[weakest]] = False
    return kept | (toll == 0)
