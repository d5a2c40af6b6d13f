"""Dense, centred and weighted copies of a few rows, whose Gram matrix BLAS then forms."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import by_type, kernel
from fastlr.kernels.losses import curvatures, exponentiate, scale_row
from fastlr.kernels.randomness import uniform
from fastlr.kernels.rows import column_at, is_dense, prefetch_row, row_span, row_squares_dot, value_at
from fastlr.kernels.simd import element
from fastlr.kernels.tiles import TILE_ROWS, copy_rows


@by_type
def _centred_row(X: Any, i: Any, columns: Any, slots: Any, centre: Any, row: Any) -> Any:
    """row[: len(columns)] = X[i, columns] - centre. `slots` inverts `columns`, sending the rest just past them."""

    def dense(X: Any, i: int, columns: Any, slots: Any, centre: Any, row: Any) -> None:
        first, end = row_span(X, i)
        if len(columns) == end - first:  # columns are sorted, so this is all of them
            for j in range(len(columns)):
                row[np.uintp(j)] = value_at(X, first + j) - element(centre, j)
        else:
            for j in range(len(columns)):
                row[np.uintp(j)] = value_at(X, first + element(columns, j)) - element(centre, j)

    def sparse(X: Any, i: int, columns: Any, slots: Any, centre: Any, row: Any) -> None:
        for j in range(len(columns)):
            row[np.uintp(j)] = -element(centre, j)
        first, end = row_span(X, i)
        for p in range(first, end):
            row[np.uintp(element(slots, column_at(X, p, first)))] += value_at(X, p)

    return dense if is_dense(X) else sparse


@kernel
def gather_rows(
    X: Any, rows: Any, factors: Any, columns: Any, slots: Any, centre: Any, row: Any, out: Any
) -> None:
    """out[r, f] = factors[r, f] * [X[rows[r], columns] - centre, 1]. `row` is scratch space for that last vector."""
    for r in range(len(rows)):
        prefetch_row(X, rows[min(r + 2, len(rows) - 1)])
        _centred_row(X, rows[r], columns, slots, centre, row)
        row[len(columns)] = 1.0
        for f in range(factors.shape[1]):
            factor = factors[r, f]
            for j in range(len(row)):
                out[np.uintp(r), np.uintp(f), np.uintp(j)] = factor * element(row, j)


@by_type
def _hessian_roots(tile: Any, n_classes: Any, weight: Any, start: Any, count: Any) -> Any:
    def logistic(tile: Any, n_classes: int, weight: Any, start: int, count: int) -> None:
        curvatures(tile, n_classes, weight, start, count)
        for slot in range(count):
            tile[slot] = math.sqrt(tile[slot])

    def softmax(tile: Any, n_classes: int, weight: Any, start: int, count: int) -> None:
        for slot in range(count):
            _, rest = exponentiate(tile, slot, n_classes, tile, slot)
            scale_row(tile, slot, math.sqrt(weight[start + slot]) / (1 + rest))

    return logistic if tile.ndim == 1 else softmax


@kernel
def hessian_factors(
    weight: Any, n_classes: int, scores: Any, tile: Any, out: Any, start: int, stop: int
) -> None:
    """The `factors` whose Gram matrix gives the Hessian: sqrt(weight p (1 - p)), or sqrt(weight) p for softmax."""
    for first in range(start, stop, TILE_ROWS):
        count = min(TILE_ROWS, stop - first)
        copy_rows(scores, first - start, tile, 0, count)
        _hessian_roots(tile, n_classes, weight, first, count)
        copy_rows(tile, 0, out, first - start, count)


@kernel
def measure_rarity(X: Any, column_shares: Any, out: Any, start: int, stop: int) -> None:
    """out[i] = (1 + x_i^2 . column_shares) / 2."""
    for i in range(start, stop):
        out[i] = (1 + row_squares_dot(X, i, column_shares)) / 2


@kernel
def sample_rows(
    weight: Any,
    rarity: Any,
    n_classes: int,
    scores: Any,
    rates: Any,
    seed: int,
    tile: Any,
    out: Any,
    start: int,
    stop: int,
) -> int:
    """Pick each (row, score) with chance rates[score] * rarity * curvature, and return how many were picked.

    Each row of `out` gets a row, a score and the factor that makes the sample's Gram matrix unbiased.
    """
    picked, width = 0, tile.size // TILE_ROWS
    for first in range(start, stop, TILE_ROWS):
        count = min(TILE_ROWS, stop - first)
        copy_rows(scores, first - start, tile, 0, count)
        curvatures(tile, n_classes, weight, first, count)
        for slot in range(count):
            draw = uniform(seed, first + slot)
            for k in range(len(rates)):
                curvature, rate = element(tile, slot * width + k), rates[k] * rarity[first + slot]
                if draw < curvature * rate:
                    out[picked, 0], out[picked, 1] = first + slot, k
                    out[picked, 2] = math.sqrt(max(curvature, 1 / rate))
                    picked += 1
    return picked
