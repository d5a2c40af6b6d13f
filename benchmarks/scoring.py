"""The one objective on which every library is judged. It shares no code with any of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits


def objective(
    coef: ArrayLike,
    intercept: ArrayLike,
    X: Any,
    y: np.ndarray,
    C: float,
    l1_ratio: float = 0.0,
    weight: np.ndarray | None = None,
) -> float:
    """Return `C * logloss + l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|^2`, in float64.

    `y` holds class numbers from 0. One row of `coef` means a sigmoid for class 1; more mean a softmax.
    """
    W = np.atleast_2d(np.asarray(coef, dtype=np.float64))
    with threadpool_limits(1):  # idle BLAS threads spin, and would slow whatever is timed next
        scores = X @ W.T + np.ravel(intercept)
    if len(W) == 1:
        losses = np.logaddexp(0.0, np.where(y == 1, -scores[:, 0], scores[:, 0]))
    else:
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    if weight is not None:
        losses *= weight
    return float(C * losses.sum() + l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * np.square(W).sum())
