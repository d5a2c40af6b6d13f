"""Loss and gradient of rows that have not been checked yet, which saves reading them twice."""

import math
from typing import Any

from fastlr.kernels.jit import kernel
from fastlr.kernels.losses import loss_and_residuals
from fastlr.kernels.predict import are_finite
from fastlr.kernels.rows import rows_are_sound
from fastlr.kernels.tiles import TILE_ROWS, tile_accumulate, tile_scores


@kernel
def add_gradient(
    X: Any,
    n_columns: int,
    labels: Any,
    weight: Any,
    n_classes: int,
    coef: Any,
    intercept: Any,
    tile: Any,
    sums: Any,
    start: int,
    stop: int,
) -> float:
    """Add the rows' gradient to `sums` and return their loss: NaN at a corrupt row or a score that is not finite."""
    loss = 0.0
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        if not rows_are_sound(X, first, end, n_columns):
            return math.nan
        tile_scores(X, first, end, coef, intercept, tile)
        if not are_finite(tile, end - first):
            return math.nan
        loss += loss_and_residuals(tile, n_classes, labels, weight, first, end - first)
        tile_accumulate(X, first, end, tile, sums, None)
    return loss
