"""Passes over rows [start, stop) of X that read each row from memory once.

`tile`, `change` and `sums` have the shapes that `tiles` gives them. `scores` holds the current
scores of the rows from `start` on.
"""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import kernel
from fastlr.kernels.losses import loss_and_residuals, overdraft, residual_changes
from fastlr.kernels.predict import are_finite
from fastlr.kernels.rows import rows_are_sound
from fastlr.kernels.tiles import TILE_ROWS, copy_rows, tile_accumulate, tile_scores


@kernel
def compute_scores(X: Any, coef: Any, intercept: Any, tile: Any, scores: Any, start: int, stop: int) -> None:
    """scores = X[start:stop] @ coef + intercept."""
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        tile_scores(X, first, end, coef, intercept, tile)
        copy_rows(tile, 0, scores, first - start, end - first)


@kernel
def compute_residuals(
    labels: Any, weight: Any, n_classes: int, scores: Any, tile: Any, out: Any, start: int, stop: int
) -> None:
    """out[start:stop] = weight * (p - y)."""
    for first in range(start, stop, TILE_ROWS):
        count = min(TILE_ROWS, stop - first)
        copy_rows(scores, first - start, tile, 0, count)
        loss_and_residuals(tile, n_classes, labels, weight, first, count)
        copy_rows(tile, 0, out, first, count)


@kernel
def accumulate_loss(
    X: Any,
    labels: Any,
    weight: Any,
    n_classes: int,
    coef: Any,
    intercept: Any,
    tile: Any,
    sums: Any,
    all_scores: Any,
    must_check: bool,
    start: int,
    stop: int,
) -> float:
    """Return the weighted loss of the rows, and add its gradient to `sums` unless that is None.

    Their scores are kept in all_scores[start:stop], unless that is empty. With `must_check`, the rows may
    be unchecked: the loss is NaN at a corrupt row or a score that is not finite.
    """
    loss = 0.0
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        if must_check and not rows_are_sound(X, first, end, len(coef)):
            return math.nan
        tile_scores(X, first, end, coef, intercept, tile)
        if must_check and not are_finite(tile, end - first):
            return math.nan
        if len(all_scores):
            copy_rows(tile, 0, all_scores, first, end - first)
        loss += loss_and_residuals(tile, n_classes, labels, weight, first, end - first)
        if sums is not None:
            tile_accumulate(X, first, end, tile, sums, None)
    return loss


@kernel
def accumulate_hessian_product(
    X: Any,
    labels: Any,
    weight: Any,
    n_classes: int,
    scores: Any,
    coef: Any,
    intercept: Any,
    tile: Any,
    change: Any,
    sums: Any,
    start: int,
    stop: int,
) -> None:
    """Add the Hessian of the rows' loss times the direction (coef, intercept) to `sums`."""
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        tile_scores(X, first, end, coef, intercept, change)
        copy_rows(scores, first - start, tile, 0, end - first)
        residual_changes(tile, change, n_classes, labels, weight, first, end - first)
        tile_accumulate(X, first, end, tile, sums, None)


@kernel
def accumulate_moments(X: Any, h: Any, tile: Any, sums: Any, squares: Any, start: int, stop: int) -> None:
    """Add h * x to `sums` and h * x^2 to `squares`, where `h` holds the curvatures of the rows from `start` on."""
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        copy_rows(h, first - start, tile, 0, end - first)
        tile_accumulate(X, first, end, tile, sums, None)
        tile_accumulate(X, first, end, tile, squares, True)


@kernel
def total_overdraft(
    labels: Any,
    weight: Any,
    squared_norms: Any,
    n_classes: int,
    scores: Any,
    changes: Any,
    allowed: float,
    tile: Any,
    change: Any,
    start: int,
    stop: int,
) -> float:
    """The sum of weight * |x| * `losses.overdraft`, for the `changes` in the rows' scores."""
    result = 0.0
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        copy_rows(scores, first - start, tile, 0, end - first)
        copy_rows(changes, first - start, change, 0, end - first)
        for i in range(first, end):
            excess = overdraft(tile, change, i - first, n_classes, labels[i], allowed)
            if excess > 0:
                result += weight[i] * squared_norms[i] ** 0.5 * excess
    return result


@kernel
def drain_sums(sums: Any, width: int, intercept_row: int, out: Any, start: int, stop: int) -> None:
    """out[start:stop] = the total of the threads' sums, in their order; those rows are then zeroed.

    sums[thread] is flat, with `width` numbers a row. The last row of `out` comes from its `intercept_row`.
    """
    for j in range(start, stop):
        first = (j if j < len(out) - 1 else intercept_row) * width
        for k in range(out.shape[1]):
            total = 0.0
            for thread in range(len(sums)):
                total += sums[np.uintp(thread), np.uintp(first + k)]
                sums[np.uintp(thread), np.uintp(first + k)] = 0.0
            out[np.uintp(j), np.uintp(k)] = total
