"""A column-major copy of some columns of X, and the products with them.

Rows of weight zero are left out, and the rest are numbered from 0. A column stored for every row is read
as a dense vector, less its offset, so that a large mean cancels before any product is formed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastlr.kernels.jit import by_type, inline, kernel
from fastlr.kernels.rows import prefetch_span, row_span, value_at
from fastlr.kernels.simd import absolute, element, lanes, load, load_as, repeat, store, total

_PREFETCHED_ENTRIES = 64  # by then the hardware's own prefetcher has recognised the column


class Columns(NamedTuple):
    """`values` is None when every value is 1. Spans and offsets are indexed by the column's number in X."""

    values: Any
    rows: np.ndarray
    spans: np.ndarray  # (columns, 2): the first position, and the one after the last
    offsets: np.ndarray
    n_rows: int


@kernel
def count_entries(X: Any, rows: Any, counts: Any, start: int, stop: int) -> bool:
    """Add the entries in each column of the sparse X[rows[start:stop]] to `counts`.

    Return whether the columns of every row ascend, which rules out duplicates.
    """
    ascends: Any = True
    for r in range(start, stop):
        first, end = row_span(X, element(rows, r))
        last = np.intp(-1)
        for p in range(first, end):
            j = np.intp(element(X.indices, p))
            counts[np.uintp(j)] += 1
            ascends &= j > last
            last = j
    return ascends


@by_type
def _set_value(values: Any, position: Any, value: Any) -> Any:
    def write(values: Any, position: int, value: float) -> None:
        values[position] = value

    return (lambda values, position, value: None) if values == types.none else write


@kernel
def transpose(
    X: Any, rows: Any, wanted: Any, cursors: Any, out: Any, found: Any, start: int, stop: int
) -> None:
    """Append the `wanted` columns of the sparse X[rows[start:stop]] to `out`, each at its cursor.

    `found` is scratch space for a row's positions, which are listed first to avoid unpredictable branches.
    """
    for r in range(start, stop):
        first, end = row_span(X, element(rows, r))
        count = 0
        for p in range(first, end):
            found[np.uintp(count)] = p
            count += element(wanted, element(X.indices, p))
        for entry in range(count):
            p = element(found, entry)
            j = np.uintp(element(X.indices, p))
            position = np.uintp(cursors[j])
            cursors[j] += 1
            out.rows[position] = r
            _set_value(out.values, position, value_at(X, p))


@kernel
def accumulate_gram(
    X: Any, rows: Any, slots: Any, offsets: Any, h: Any, found: Any, row: Any, out: Any, start: int, stop: int
) -> None:
    """Add h_r x_r x_r' to the lower triangle of `out`, for the sparse X[rows[start:stop]] less `offsets`.

    Column j goes to slots[j], which ascend with it, or is skipped if that is -1. `found` and `row` are scratch.
    """
    for r in range(start, stop):
        first, end = row_span(X, element(rows, r))
        count = 0
        for p in range(first, end):
            slot = element(slots, element(X.indices, p))
            found[np.uintp(count)], row[np.uintp(count)] = slot, value_at(X, p)
            count += slot >= 0
        for a in range(count):
            row[np.uintp(a)] -= element(offsets, element(found, a))
            factor, line = element(h, r) * element(row, a), np.uintp(element(found, a))
            for b in range(a + 1):
                out[line, np.uintp(element(found, b))] += factor * element(row, b)


@by_type
def _value(values: Any, position: Any) -> Any:
    if values == types.none:
        return lambda values, position: 1.0
    return lambda values, position: np.float64(element(values, position))


@by_type
def _values(values: Any, position: Any, count: Any, like: Any) -> Any:
    if values == types.none:
        return lambda values, position, count, like: repeat(1.0, like)
    return lambda values, position, count, like: load_as(values, position, count, like)


@inline
def _span(A: Any, j: int) -> tuple[int, int]:
    return element(A.spans, 2 * j), element(A.spans, 2 * j + 1)


@inline
def _product(A: Any, position: int, h: Any, u: Any) -> float:
    i = element(A.rows, position)
    return _value(A.values, position) * _value(h, i) * element(u, i)


@by_type
def _prefetch(array: Any, first: Any, end: Any) -> Any:
    if array == types.none:
        return lambda array, first, end: None
    return lambda array, first, end: prefetch_span(array, first, end)


@inline
def prefetch_column(A: Any, j: int) -> None:
    """Start fetching the beginning of a column."""
    first, end = _span(A, j)
    _prefetch(A.rows, first, min(end, first + _PREFETCHED_ENTRIES))
    _prefetch(A.values, first, min(end, first + _PREFETCHED_ENTRIES))


@inline
def column_dot(A: Any, j: int, h: Any, u: Any) -> float:
    """sum_i a_ij h_i u_i, where None stands for ones. Vectors over the rows are padded, with h * u zero there."""
    first, end = _span(A, j)
    if end - first == A.n_rows:
        even = odd = repeat(0.0, u)
        for i in range(0, A.n_rows, lanes(u)):
            x = _values(A.values, first + i, A.n_rows - i, u) - element(A.offsets, j)
            even, odd = odd, even + x * (_values(h, i, lanes(u), u) * load(u, i))
        return total(even + odd)
    a = b = c = d = 0.0  # four sums, so that no addition waits for the one before it
    while first + 4 <= end:
        a += _product(A, first, h, u)
        b += _product(A, first + 1, h, u)
        c += _product(A, first + 2, h, u)
        d += _product(A, first + 3, h, u)
        first += 4
    for p in range(first, end):
        a += _product(A, p, h, u)
    return (a + b) + (c + d)


@inline
def column_axpy(A: Any, j: int, factor: float, u: Any) -> None:
    """u += factor * a_j."""
    first, end = _span(A, j)
    if end - first == A.n_rows:
        for i in range(0, A.n_rows, lanes(u)):
            x = _values(A.values, first + i, A.n_rows - i, u) - element(A.offsets, j)
            store(u, i, load(u, i) + factor * x)
    else:
        for p in range(first, end):
            u[np.uintp(element(A.rows, p))] += factor * _value(A.values, p)


@inline
def coupled_dot(A: Any, j: int, weight: Any, p: Any, change: Any, mean: Any) -> float:
    """sum_i a_ij weight_i p_i (change_i - mean_i): how a softmax slope has moved. The column must not be full."""
    first, end = _span(A, j)
    result = 0.0
    for position in range(first, end):
        i = element(A.rows, position)
        lead = element(change, i) - element(mean, i)
        result += _value(A.values, position) * element(weight, i) * element(p, i) * lead
    return result


@inline
def coupled_axpy(A: Any, j: int, factor: float, p: Any, change: Any, mean: Any) -> None:
    """change += factor * a_j, and mean += factor * a_j * p. The column must not be full."""
    first, end = _span(A, j)
    for position in range(first, end):
        i, step = np.uintp(element(A.rows, position)), factor * _value(A.values, position)
        change[i] += step
        mean[i] += step * element(p, i)


@kernel
def column_dots(A: Any, columns: Any, chosen: Any, u: Any, out: Any) -> None:
    """out[chosen] = u @ A[:, columns[chosen]]."""
    for c in chosen:
        out[c] = column_dot(A, columns[c], None, u)


@kernel
def add_columns(A: Any, columns: Any, chosen: Any, factors: Any, u: Any) -> None:
    """u += A[:, columns[chosen]] @ factors[chosen]."""
    for c in chosen:
        if factors[c] != 0:
            column_axpy(A, columns[c], factors[c], u)


@kernel
def column_moments(A: Any, columns: Any, chosen: Any, residual: Any, h: Any, out: Any) -> None:
    """out[:, c] = the sums of residual * a, h * a, h * a^2 and h * |a|, for each chosen a = A[:, columns[c]]."""
    for c in chosen:
        first, end = _span(A, columns[c])
        if end - first == A.n_rows:
            slopes = sums = squares = sizes = repeat(0.0, h)
            for i in range(0, A.n_rows, lanes(h)):
                xs = _values(A.values, first + i, A.n_rows - i, h) - element(A.offsets, columns[c])
                slopes += xs * load(residual, i)
                sums += xs * load(h, i)
                squares += xs * load(h, i) * xs
                sizes += absolute(xs * load(h, i))
            slope, summed, squared, size = total(slopes), total(sums), total(squares), total(sizes)
        else:
            slope = summed = squared = size = 0.0
            for p in range(first, end):
                x, i = _value(A.values, p), element(A.rows, p)
                slope += x * element(residual, i)
                summed += x * element(h, i)
                squared += x * element(h, i) * x
                size += abs(x * element(h, i))
        out[0, c], out[1, c], out[2, c], out[3, c] = slope, summed, squared, size
