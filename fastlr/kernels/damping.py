"""The curvature of a primal-dual Newton method (Chan, Golub and Mulet, 1999), as altered scores.

Far from the boundary a row has no curvature, so plain Newton steps keep throwing such rows across it. The
primal-dual method also tracks the probability a that the last step's linear model predicted. Where that
exceeds the true p, the Hessian uses p + (a - p) / (2 + m), where m is the score's distance below the row's top
one. The extra falls only as 1 / m, so the row is felt from afar, and it vanishes at the optimum.
"""

from typing import Any

import numpy as np

from fastlr.kernels.elementary import log_positive
from fastlr.kernels.jit import by_type, inline, kernel
from fastlr.kernels.losses import exponentiate, relative_changes, sigmoid
from fastlr.kernels.simd import absolute, lanes, load, maximum, minimum, store, where
from fastlr.kernels.tiles import TILE_ROWS, copy_rows

_LEAST_KEPT = 0.2  # of a probability, however negative the linear model says it becomes


@inline
def _extra(now: Any, before: Any, predicted_change: Any, margin: Any, barrier: float) -> Any:
    predicted = minimum(maximum(before + predicted_change, _LEAST_KEPT * before), 1)
    return (maximum(predicted, barrier / (2 + margin)) - now) / (2 + margin)


@by_type
def _damp(now: Any, change: Any, before: Any, damped: Any, n_classes: Any, barrier: Any, count: Any) -> Any:
    """Replace the tile `damped`, the scores that the last Hessian used. The other tiles are overwritten too."""

    def logistic(
        now: Any, change: Any, before: Any, damped: Any, n_classes: int, barrier: float, count: int
    ) -> None:
        for r in range(0, count, lanes(now)):
            z, used = load(now, r), load(damped, r)
            side = where(z < 0, 1, -1)  # toward the less likely class
            p, slope = sigmoid(side * z), sigmoid(used) * sigmoid(0 - used)
            extra = _extra(
                p, sigmoid(side * load(before, r)), side * slope * load(change, r), absolute(z), barrier
            )
            store(damped, r, where(extra > 0, side * log_positive((p + extra) / (1 - p)), z))

    def softmax(
        now: Any, change: Any, before: Any, damped: Any, n_classes: int, barrier: float, count: int
    ) -> None:
        width = now.shape[1]
        for slot in range(count):
            relative_changes(damped, change, slot, n_classes, 0)
            positions = range(slot * width, (slot + 1) * width, lanes(now))
            for position in positions:
                store(change, position, load(change, position) * load(damped, position))
            _, rest_before = exponentiate(before, slot, n_classes, before, slot)
            top, rest = exponentiate(now, slot, n_classes, damped, slot)
            for position in positions:
                z, p = load(now, position), load(damped, position) / (1 + rest)
                extra = _extra(
                    p, load(before, position) / (1 + rest_before), load(change, position), top - z, barrier
                )
                raised = top + log_positive((p + extra) * (1 + rest))
                store(damped, position, where(extra * (top - z) > 0, raised, z))

    return logistic if now.ndim == 1 else softmax


@kernel
def damp_scores(scores: Any, changes: Any, length: float, barrier: float, tiles: Any, damped: Any) -> None:
    """Update some rows' `damped` scores, after `length` times the step's `changes` has led to `scores`."""
    now, change, before, used = tiles[0], tiles[1], tiles[2], tiles[3]
    for first in range(0, len(scores), TILE_ROWS):
        count = min(TILE_ROWS, len(scores) - first)
        copy_rows(scores, first, now, 0, count)
        copy_rows(changes, first, change, 0, count)
        copy_rows(damped, first, used, 0, count)
        for position in range(0, now.size, lanes(now)):
            store(before, position, load(now, position) - np.float64(length) * load(change, position))
        _damp(now, change, before, used, scores.size // len(scores), barrier, count)
        copy_rows(used, 0, damped, first, count)
