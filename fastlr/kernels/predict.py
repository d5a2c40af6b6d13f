"""Scores and probabilities for rows that have not been checked yet."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import by_type, inline, kernel
from fastlr.kernels.losses import exponentiate, scale_row, sigmoid, softplus
from fastlr.kernels.rows import rows_are_sound
from fastlr.kernels.simd import element, lanes, load, load_as, repeat, store, total
from fastlr.kernels.tiles import TILE_ROWS, copy_rows, tile_scores

SCORES, PROBABILITIES, LOG_PROBABILITIES, BEST_CLASS = range(4)


@by_type
def _write(
    tile: Any, spare: Any, n_scores: Any, one_vs_rest: Any, output: Any, out: Any, start: Any, count: Any
) -> Any:
    """Write what `output` names, for a tile of scores, to out[start : start + count]."""

    def logistic(
        tile: Any, spare: Any, n_scores: int, one_vs_rest: bool, output: int, out: Any, start: int, count: int
    ) -> None:
        if output != SCORES:
            for r in range(0, count, lanes(tile)):
                z = load(tile, r)
                store(spare, r, sigmoid(0 - z) if output == PROBABILITIES else 0 - softplus(z))
                store(tile, r, sigmoid(z) if output == PROBABILITIES else 0 - softplus(0 - z))
        for r in range(count):
            out[np.uintp(start + r), 0] = element(spare, r)
            out[np.uintp(start + r), out.shape[1] - 1] = element(tile, r)  # scores have only this column

    def softmax(
        tile: Any, spare: Any, n_scores: int, one_vs_rest: bool, output: int, out: Any, start: int, count: int
    ) -> None:
        width = tile.shape[1]
        if output == BEST_CLASS:
            for slot in range(count):
                best, top = 0, element(tile, slot * width)
                for k in range(1, n_scores):
                    score = element(tile, slot * width + k)
                    best, top = (k, score) if score > top else (best, top)
                out[start + slot, 0] = best
            return
        for slot in range(count if output != SCORES else 0):
            positions = range(slot * width, (slot + 1) * width, lanes(tile))
            if one_vs_rest:  # normalised sigmoids are the softmax of their logarithms
                for position in positions:
                    store(tile, position, 0 - softplus(0 - load(tile, position)))
            top, rest = exponentiate(tile, slot, n_scores, spare, slot)
            if output == PROBABILITIES:
                scale_row(spare, slot, 1 / (1 + rest))
            else:
                log_total = math.log1p(rest)
                for position in positions:
                    store(tile, position, (load(tile, position) - top) - log_total)
        copy_rows(spare if output == PROBABILITIES else tile, 0, out, start, count)

    return logistic if tile.ndim == 1 else softmax


@inline
def are_finite(tile: Any, count: int) -> bool:
    size = count * (tile.size // TILE_ROWS)
    zeros = repeat(0.0, tile)
    for position in range(0, size, lanes(tile)):
        zeros += load_as(tile, position, size - position, tile) * 0
    return total(zeros) == 0


@kernel
def predict_rows(
    X: Any,
    scores: Any,
    coef: Any,
    intercept: Any,
    one_vs_rest: bool,
    output: int,
    tiles: Any,
    out: Any,
    start: int,
    stop: int,
) -> bool:
    """Fill out[start:stop]. Return False at a corrupt row or a score that is not finite.

    `tiles` is a pair of tiles. BEST_CLASS is for several scores only. One of X and its `scores` is None.
    """
    tile, spare = tiles[0], tiles[1]
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        if scores is not None:
            copy_rows(scores, first, tile, 0, end - first)
        if X is not None:
            if not rows_are_sound(X, first, end, len(coef)):
                return False
            tile_scores(X, first, end, coef, intercept, tile)
        if not are_finite(tile, end - first):
            return False
        _write(tile, spare, len(intercept), one_vs_rest, output, out, first, end - first)
    return True
