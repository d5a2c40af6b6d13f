"""The direction of L-BFGS (Liu and Nocedal, 1989), by the two-loop recursion."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.blas import daxpy, ddot

Pair = tuple[np.ndarray, np.ndarray, float]  # a step, the change in the gradient, and their product


def two_loop(
    gradient: np.ndarray, pairs: Sequence[Pair], inverse: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`inverse` applies the initial inverse Hessian, which the last pair rescales."""
    rest, shares = -gradient.ravel(), []
    for step, change, curvature in reversed(pairs):
        shares.append(ddot(step.ravel(), rest) / curvature)
        rest = daxpy(change.ravel(), rest, a=-shares[-1])
    direction = inverse(rest.reshape(gradient.shape)).ravel()
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / (np.vdot(change, inverse(change)) or curvature)
    for step, change, curvature in pairs:
        direction = daxpy(
            step.ravel(), direction, a=shares.pop() - ddot(change.ravel(), direction) / curvature
        )
    return direction.reshape(gradient.shape)
