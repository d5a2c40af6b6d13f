"""Products of X with the coefficients, for a tile of a few adjacent rows that then stay in cache.

With one score a row, `coef` and the tile are 1-D. With several, `coef` is (columns, classes) and the
tile is (TILE_ROWS, classes padded to whole vectors). Sums have one more row than `coef`, for the intercept.
"""

from typing import Any

import numpy as np

from fastlr.kernels.jit import by_type, inline
from fastlr.kernels.rows import (
    STREAM_LEAD,
    is_dense,
    is_fortran,
    prefetch_coefficients,
    row_axpy,
    row_dot,
    row_outer,
    row_scores,
    row_squares_dot,
    term,
)
from fastlr.kernels.simd import aligned_zeros, element, lanes, load, load_as, padded, prefetch, repeat, store

TILE_ROWS = 16  # a whole number of vectors of any type
_STRIP_ROWS = 8  # dense rows that share each load of the coefficients: one register each
_COLUMN_LEAD = 64  # rows to fetch ahead in each column of an array stored by columns


def new_tiles(count: int, n_scores: int, dtype: Any = np.float64) -> np.ndarray:
    """Scratch space: an array of `count` tiles."""
    return aligned_zeros(
        (count, TILE_ROWS) if n_scores == 1 else (count, TILE_ROWS, padded(n_scores, dtype)), dtype
    )


def sums_shape(n_columns: int, n_scores: int, dtype: Any = np.float64) -> tuple[int, ...]:
    """The padded shape of an array that rows are added to. Its last row is the intercept's."""
    return (padded(n_columns + 1, dtype),) if n_scores == 1 else (n_columns + 1, padded(n_scores, dtype))


@by_type
def _steps(X: Any) -> Any:
    """How many positions apart the rows of a dense X are, and its columns."""
    return (lambda X: (1, X.shape[0])) if is_fortran(X) else (lambda X: (X.shape[1], 1))


@inline
def _strip_scores(X: Any, i: int, coef: Any, intercept: Any, tile: Any, slot: int, squared: Any) -> None:
    """`row_scores` for dense rows i to i + 7."""
    d, stride, width = X.shape[1], coef.shape[1], tile.shape[1]
    down, across = _steps(X)
    for k in range(0, width, lanes(tile)):
        z0 = z1 = z2 = z3 = z4 = z5 = z6 = z7 = load_as(intercept, k, stride - k, tile)
        for j in range(d):
            w, p = load_as(coef, j * stride + k, stride - k, tile), i * down + j * across
            prefetch(X, (i + _STRIP_ROWS) * d + j * _STRIP_ROWS if across == 1 else p + _COLUMN_LEAD)
            z0 += term(np.float64(element(X, p)), squared) * w
            z1 += term(np.float64(element(X, p + down)), squared) * w
            z2 += term(np.float64(element(X, p + 2 * down)), squared) * w
            z3 += term(np.float64(element(X, p + 3 * down)), squared) * w
            z4 += term(np.float64(element(X, p + 4 * down)), squared) * w
            z5 += term(np.float64(element(X, p + 5 * down)), squared) * w
            z6 += term(np.float64(element(X, p + 6 * down)), squared) * w
            z7 += term(np.float64(element(X, p + 7 * down)), squared) * w
        p = slot * width + k
        store(tile, p, z0)
        store(tile, p + width, z1)
        store(tile, p + 2 * width, z2)
        store(tile, p + 3 * width, z3)
        store(tile, p + 4 * width, z4)
        store(tile, p + 5 * width, z5)
        store(tile, p + 6 * width, z6)
        store(tile, p + 7 * width, z7)


@inline
def _strip_outer(X: Any, i: int, tile: Any, slot: int, sums: Any, squared: Any) -> None:
    """`row_outer` for dense rows i to i + 7."""
    d, width = X.shape[1], tile.shape[1]
    for k in range(0, width, lanes(tile)):
        p = slot * width + k
        r0, r1 = load(tile, p), load(tile, p + width)
        r2, r3 = load(tile, p + 2 * width), load(tile, p + 3 * width)
        r4, r5 = load(tile, p + 4 * width), load(tile, p + 5 * width)
        r6, r7 = load(tile, p + 6 * width), load(tile, p + 7 * width)
        for j in range(d):
            g, p = load(sums, j * width + k), i * d + j
            g += term(np.float64(element(X, p)), squared) * r0
            g += term(np.float64(element(X, p + d)), squared) * r1
            g += term(np.float64(element(X, p + 2 * d)), squared) * r2
            g += term(np.float64(element(X, p + 3 * d)), squared) * r3
            g += term(np.float64(element(X, p + 4 * d)), squared) * r4
            g += term(np.float64(element(X, p + 5 * d)), squared) * r5
            g += term(np.float64(element(X, p + 6 * d)), squared) * r6
            g += term(np.float64(element(X, p + 7 * d)), squared) * r7
            store(sums, j * width + k, g)


@by_type
def _class_scores(X: Any, start: Any, stop: Any, coef: Any, intercept: Any, tile: Any, squared: Any) -> Any:
    def sparse(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any, squared: Any) -> None:
        for i in range(start, stop):
            prefetch_coefficients(X, i, coef)
        for i in range(start, stop):
            row_scores(X, i, coef, intercept, tile, i - start, squared)

    def dense(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any, squared: Any) -> None:
        rest = stop - (stop - start) % _STRIP_ROWS
        for i in range(start, rest, _STRIP_ROWS):
            _strip_scores(X, i, coef, intercept, tile, i - start, squared)
        for i in range(rest, stop):
            row_scores(X, i, coef, intercept, tile, i - start, squared)

    return dense if is_dense(X) else sparse


@by_type
def tile_scores(X: Any, start: Any, stop: Any, coef: Any, intercept: Any, tile: Any) -> Any:
    """tile[: stop - start] = X[start:stop] @ coef + intercept."""

    def one_score(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any) -> None:
        for i in range(start, stop):
            tile[np.uintp(i - start)] = row_dot(X, i, coef, STREAM_LEAD) + element(intercept, 0)

    def one_score_by_columns(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any) -> None:
        for i in range(start, stop, lanes(tile)):
            scores = repeat(element(intercept, 0), tile)
            for j in range(X.shape[1]):
                prefetch(X, j * len(X) + i + _COLUMN_LEAD)
                scores += load_as(X, j * len(X) + i, stop - i, tile) * element(coef, j)
            store(tile, i - start, scores)

    def several(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any) -> None:
        _class_scores(X, start, stop, coef, intercept, tile, None)

    return several if tile.ndim == 2 else one_score_by_columns if is_fortran(X) else one_score


@by_type
def tile_squared_scores(X: Any, start: Any, stop: Any, coef: Any, intercept: Any, tile: Any) -> Any:
    """`tile_scores` for the squares of X."""

    def one_score(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any) -> None:
        for i in range(start, stop):
            tile[np.uintp(i - start)] = row_squares_dot(X, i, coef) + element(intercept, 0)

    def several(X: Any, start: int, stop: int, coef: Any, intercept: Any, tile: Any) -> None:
        _class_scores(X, start, stop, coef, intercept, tile, True)

    return several if tile.ndim == 2 else one_score


@inline
def _add_to_intercept(tile: Any, count: int, sums: Any) -> None:
    width = tile.shape[1]
    for slot in range(count):
        for k in range(0, width, lanes(tile)):
            position = (len(sums) - 1) * width + k
            store(sums, position, load(sums, position) + load(tile, slot * width + k))


@by_type
def tile_accumulate(X: Any, start: Any, stop: Any, tile: Any, sums: Any, squared: Any) -> Any:
    """sums += [X[start:stop], 1].T @ tile, with X squared unless `squared` is None.

    The intercept's sum is the last row of `sums`.
    """

    def one_score(X: Any, start: int, stop: int, tile: Any, sums: Any, squared: Any) -> None:
        intercept_sum = 0.0
        for i in range(start, stop):
            factor = element(tile, i - start)
            if factor != 0:
                row_axpy(X, i, factor, sums, squared)
                intercept_sum += factor
        sums[len(sums) - 1] += intercept_sum

    def sparse(X: Any, start: int, stop: int, tile: Any, sums: Any, squared: Any) -> None:
        for i in range(start, stop):
            prefetch_coefficients(X, i, sums)
        for i in range(start, stop):
            row_outer(X, i, tile, i - start, sums, squared)
        _add_to_intercept(tile, stop - start, sums)

    def dense(X: Any, start: int, stop: int, tile: Any, sums: Any, squared: Any) -> None:
        rest = stop - (stop - start) % _STRIP_ROWS
        for i in range(start, rest, _STRIP_ROWS):
            _strip_outer(X, i, tile, i - start, sums, squared)
        for i in range(rest, stop):
            row_outer(X, i, tile, i - start, sums, squared)
        _add_to_intercept(tile, stop - start, sums)

    return one_score if tile.ndim == 1 else dense if is_dense(X) else sparse


@by_type
def copy_rows(source: Any, source_row: Any, target: Any, target_row: Any, count: Any) -> Any:
    """Copy `count` rows between a tile and an array with one row per sample, padded or not."""

    def one_score(source: Any, source_row: int, target: Any, target_row: int, count: int) -> None:
        for r in range(count):
            target[np.uintp(target_row + r)] = element(source, source_row + r)

    def several(source: Any, source_row: int, target: Any, target_row: int, count: int) -> None:
        for r in range(count):
            for k in range(min(source.shape[1], target.shape[1])):
                target[np.uintp(target_row + r), np.uintp(k)] = source[np.uintp(source_row + r), np.uintp(k)]

    return one_score if source.ndim == 1 else several
