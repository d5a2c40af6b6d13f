"""Dense, centred and weighted copies of a few rows, whose Gram matrix BLAS then forms."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import by_type, kernel
from fastlr.kernels.losses import curvatures, exponentiate, scale_row
from fastlr.kernels.randomness import uniform
from fastlr.kernels.rows import column_at, is_dense, prefetch_row, row_span, value_at
from fastlr.kernels.simd import element, lanes, load, load_as, prefetch, store
from fastlr.kernels.tiles import TILE_ROWS, copy_rows, tile_squared_scores


@by_type
def _centred_row(X: Any, i: Any, upcoming: Any, columns: Any, slots: Any, centre: Any, row: Any) -> Any:
    """row[: len(columns)] = X[i, columns] - centre. `slots` inverts `columns`, sending the rest just past them."""

    def dense(X: Any, i: int, upcoming: int, columns: Any, slots: Any, centre: Any, row: Any) -> None:
        first, end = row_span(X, i)
        if len(columns) == end - first:  # columns are sorted, so this is all of them
            whole = len(columns) - len(columns) % lanes(row)
            for j in range(0, whole, lanes(row)):
                prefetch(X, upcoming * len(columns) + j)
                store(row, j, load_as(X, first + j, lanes(row), row) - load(centre, j))
            for j in range(whole, len(columns)):
                row[np.uintp(j)] = value_at(X, first + j) - element(centre, j)
        else:
            for j in range(len(columns)):
                row[np.uintp(j)] = value_at(X, first + element(columns, j)) - element(centre, j)

    def sparse(X: Any, i: int, upcoming: int, columns: Any, slots: Any, centre: Any, row: Any) -> None:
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
        _centred_row(X, rows[r], rows[min(r + 1, len(rows) - 1)], columns, slots, centre, row)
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
def compute_curvatures(
    weight: Any, n_classes: int, scores: Any, as_factors: bool, tile: Any, out: Any, start: int
) -> None:
    """out = weight p (1 - p), for the `scores` of the rows from `start` on.

    Or the factors whose Gram matrix gives the Hessian: the root of that, or sqrt(weight) p for softmax.
    """
    for first in range(0, len(scores), TILE_ROWS):
        count = min(TILE_ROWS, len(scores) - first)
        copy_rows(scores, first, tile, 0, count)
        if as_factors:
            _hessian_roots(tile, n_classes, weight, start + first, count)
        else:
            curvatures(tile, n_classes, weight, start + first, count)
        copy_rows(tile, 0, out, first, count)


@kernel
def sample_rows(
    X: Any, h: Any, rates: Any, base_rates: Any, seed: int, tile: Any, out: Any, start: int, stop: int
) -> int:
    """Pick each (row, block) with chance h * (x^2 @ rates + base_rates), and return how many were picked.

    Each row of `out` gets a row, a block and the factor that makes the sample's Gram matrix unbiased.
    """
    picked, n_blocks, width = 0, len(base_rates), tile.size // TILE_ROWS
    for first in range(start, stop, TILE_ROWS):
        end = min(first + TILE_ROWS, stop)
        tile_squared_scores(X, first, end, rates, base_rates, tile)
        for i in range(first, end):
            draw = uniform(seed, i)
            for k in range(n_blocks):
                curvature, rate = (
                    element(h, (i - start) * n_blocks + k),
                    element(tile, (i - first) * width + k),
                )
                if draw < curvature * rate:
                    out[picked, 0], out[picked, 1] = i, k
                    out[picked, 2] = math.sqrt(max(curvature, 1 / rate))
                    picked += 1
    return picked
