"""Newton's method, for concave likelihoods with few parameters."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, sparse

from touchline.attribution.arrays import Floats

# The gradient, and the information: minus the Hessian.
Slopes = tuple[Floats, Floats]
Step = Callable[[Floats, Floats], Floats]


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
    # The ridge settles directions that the data leaves open.
    root = linalg.cholesky(information / np.outer(scale, scale) + 1e-8 * np.eye(len(scale)))

    def step(point: Floats, gradient: Floats) -> Floats:
        target = root @ (point * scale) + linalg.solve_triangular(root, gradient / scale, "T")
        if non_negative:
            return optimize.nnls(root, target, maxiter=30 * len(scale))[0] / scale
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
