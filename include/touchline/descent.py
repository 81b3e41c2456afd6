"""Gradient descent for the small networks."""

from collections.abc import Callable, Sequence

import numpy as np

from touchline.arrays import Floats


def adam(
    weights: Sequence[Floats], gradients: Callable[[int], Sequence[Floats]], steps: int, rate: float
) -> None:
    """Move the weights in place, at a rate that falls to 0. `gradients` takes the step, from 0."""
    moments = [np.zeros((2, *weight.shape)) for weight in weights]
    for step in range(1, steps + 1):
        stride = rate * (1 - step / steps) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        for weight, slope, (mean, square) in zip(
            weights, gradients(step - 1), moments, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            weight -= stride * mean / (np.sqrt(square) + 1e-10)
