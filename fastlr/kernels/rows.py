"""Reading one row of X. With `tiles`, the only place that knows dense from sparse.

In a kernel X is a C-ordered 2-D array or a `Csr`. Either way a row is a span of positions, and each
position has a column and a value.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastlr.kernels.jit import by_type, inline
from fastlr.kernels.simd import (
    CACHE_LINE_BYTES,
    element,
    lanes,
    load,
    load_as,
    prefetch,
    repeat,
    store,
    total,
)

# Past this many cache lines the hardware's own prefetcher has recognised the row.
_PREFETCHED_LINES = 12
STREAM_LEAD = 512  # values to fetch ahead of a pass in order; the hardware alone leaves memory half idle


class Csr(NamedTuple):
    """The arrays of a CSR matrix. `data` is None when every value is 1, which saves reading them."""

    data: Any
    indices: np.ndarray
    indptr: np.ndarray


def is_dense(X: Any) -> bool:
    """Whether the Numba type of X is an array."""
    return isinstance(X, types.Array)


def is_fortran(X: Any) -> bool:
    """Whether it is an array stored by columns, which only `tiles.tile_scores` reads."""
    return is_dense(X) and X.layout == "F"


def _is_all_ones(X: Any) -> bool:
    return not is_dense(X) and X[0] == types.none


@by_type
def row_span(X: Any, i: Any) -> Any:
    """The first position of row i, and the one after its last."""
    if is_dense(X):
        return lambda X, i: (np.intp(i) * X.shape[1], (np.intp(i) + 1) * X.shape[1])
    return lambda X, i: (np.intp(element(X.indptr, i)), np.intp(element(X.indptr, i + 1)))


@by_type
def column_at(X: Any, position: Any, first: Any) -> Any:
    """The column of a position, in the row that starts at position `first`."""
    if is_dense(X):
        return lambda X, position, first: position - first
    return lambda X, position, first: np.intp(element(X.indices, position))


@by_type
def value_at(X: Any, position: Any) -> Any:
    """The value at a position, as a float64."""
    if is_fortran(X):
        return lambda X, position: np.float64(X[position // X.shape[1], position % X.shape[1]])
    if is_dense(X):
        return lambda X, position: np.float64(element(X, position))
    if _is_all_ones(X):
        return lambda X, position: 1.0
    return lambda X, position: np.float64(element(X.data, position))


@inline
def _stream(values: Any, position: int, count: int, like: Any) -> Any:
    prefetch(values, position + STREAM_LEAD)
    return load_as(values, position, count, like)


@by_type
def load_values(X: Any, position: Any, count: Any, like: Any) -> Any:
    """`simd.load_as` on the stored values, for a pass that reads them all in order."""
    if is_dense(X):
        return lambda X, position, count, like: _stream(X, position, count, like)
    return lambda X, position, count, like: _stream(X.data, position, count, like)


@by_type
def term(value: Any, squared: Any) -> Any:
    """`value`, or its square unless `squared` is None. The choice is made when compiling."""
    return (lambda value, squared: value) if squared == types.none else (lambda value, squared: value * value)


@by_type
def prefetch_entry(X: Any, position: Any) -> Any:
    """Start fetching the column and value at a position of sparse X."""

    def both(X: Any, position: int) -> None:
        prefetch(X.indices, position)
        prefetch(X.data, position)

    return (lambda X, position: prefetch(X.indices, position)) if _is_all_ones(X) else both


@by_type
def row_dot(X: Any, i: Any, coef: Any, lead: Any) -> Any:
    """x_i . coef, for a 1-D `coef`. Meanwhile fetch the entries `lead` positions further on."""

    def dense(X: Any, i: int, coef: Any, lead: int) -> float:
        n_columns, width = X.shape[1], lanes(coef)
        even = odd = repeat(0.0, coef)
        for j in range(0, n_columns, width):
            left = n_columns - j
            prefetch(X, i * n_columns + j + lead)
            even, odd = odd, even + load_as(X, i * n_columns + j, left, coef) * load_as(coef, j, left, coef)
        return np.float64(total(even + odd))

    def sparse(X: Any, i: int, coef: Any, lead: int) -> float:
        first, end = row_span(X, i)
        a = b = c = d = 0.0  # four sums, so that no addition waits for the one before it
        p = first
        while p + 4 <= end:
            prefetch_entry(X, p + lead)
            a += value_at(X, p) * element(coef, element(X.indices, p))
            b += value_at(X, p + 1) * element(coef, element(X.indices, p + 1))
            c += value_at(X, p + 2) * element(coef, element(X.indices, p + 2))
            d += value_at(X, p + 3) * element(coef, element(X.indices, p + 3))
            p += 4
        while p < end:
            a += value_at(X, p) * element(coef, element(X.indices, p))
            p += 1
        return (a + b) + (c + d)

    return dense if is_dense(X) else sparse


@by_type
def row_squares_dot(X: Any, i: Any, coef: Any) -> Any:
    """x_i^2 . coef, for a 1-D `coef`."""

    def dense(X: Any, i: int, coef: Any) -> float:
        n_columns, sums = X.shape[1], repeat(0.0, coef)
        for j in range(0, n_columns, lanes(coef)):
            values = _stream(X, i * n_columns + j, n_columns - j, coef)
            sums += values * values * load_as(coef, j, n_columns - j, coef)
        return total(sums)

    def sparse(X: Any, i: int, coef: Any) -> float:
        first, end = row_span(X, i)
        result = 0.0
        for p in range(first, end):
            result += value_at(X, p) ** 2 * element(coef, element(X.indices, p))
        return result

    return dense if is_dense(X) else sparse


@by_type
def row_axpy(X: Any, i: Any, factor: Any, out: Any, squared: Any) -> Any:
    """out += factor * x_i (see `term`), for a 1-D `out` that is padded to whole vectors."""

    def dense(X: Any, i: int, factor: float, out: Any, squared: Any) -> None:
        n_columns = X.shape[1]
        for j in range(0, n_columns, lanes(out)):
            values = load_as(X, i * n_columns + j, n_columns - j, out)
            store(out, j, load(out, j) + factor * term(values, squared))

    def sparse(X: Any, i: int, factor: float, out: Any, squared: Any) -> None:
        first, end = row_span(X, i)
        for p in range(first, end):
            out[np.uintp(element(X.indices, p))] += factor * term(value_at(X, p), squared)

    return dense if is_dense(X) else sparse


@inline
def row_scores(
    X: Any, i: int, coef: Any, intercept: Any, scores: Any, slot: int, squared: Any = None
) -> None:
    """scores[slot] = x_i @ coef + intercept (see `term`), for `coef` of shape (columns, classes).

    `scores` is padded to whole vectors; `coef` and `intercept` need not be.
    """
    first, end = row_span(X, i)
    stride = coef.shape[1]
    for k in range(0, scores.shape[1], lanes(scores)):
        sums = load_as(intercept, k, stride - k, scores)
        for p in range(first, end):
            w = load_as(coef, column_at(X, p, first) * stride + k, stride - k, scores)
            sums += term(value_at(X, p), squared) * w
        store(scores, slot * scores.shape[1] + k, sums)


@inline
def row_outer(X: Any, i: int, factors: Any, slot: int, out: Any, squared: Any) -> None:
    """out += outer(x_i, factors[slot]) (see `term`), with the classes of both padded to whole vectors."""
    first, end = row_span(X, i)
    stride = out.shape[1]
    for k in range(0, stride, lanes(out)):
        factor = load(factors, slot * stride + k)
        for p in range(first, end):
            position = column_at(X, p, first) * stride + k
            store(out, position, load(out, position) + term(value_at(X, p), squared) * factor)


@inline
def prefetch_span(array: Any, first: int, end: int) -> None:
    """Start fetching `array.flat[first:end]`, or the beginning of a long span."""
    step = CACHE_LINE_BYTES // array.itemsize
    last = min(end, first + _PREFETCHED_LINES * step) - 1
    while first < last:
        prefetch(array, first)
        first += step
    prefetch(array, last)


@by_type
def prefetch_row_span(X: Any, i: Any) -> Any:
    """Start fetching what `row_span` reads."""
    return (lambda X, i: None) if is_dense(X) else (lambda X, i: prefetch(X.indptr, i))


@by_type
def prefetch_row(X: Any, i: Any) -> Any:
    """Start fetching the columns and values of row i."""

    def sparse(X: Any, i: int) -> None:
        first, end = row_span(X, i)
        prefetch_span(X.indices, first, end)
        prefetch_span(X.data, first, end)

    if is_dense(X):
        return lambda X, i: prefetch_span(X, *row_span(X, i))
    return (lambda X, i: prefetch_span(X.indices, *row_span(X, i))) if _is_all_ones(X) else sparse


@by_type
def prefetch_coefficients(X: Any, i: Any, coef: Any) -> Any:
    """Start fetching the rows of a (columns, classes) array that row i of X touches."""

    def sparse(X: Any, i: int, coef: Any) -> None:
        first, end = row_span(X, i)
        stride = coef.shape[1]
        for p in range(first, end):
            start = element(X.indices, p) * stride
            prefetch_span(coef, start, start + stride)

    return (lambda X, i, coef: None) if is_dense(X) else sparse


@by_type
def rows_are_sound(X: Any, start: Any, stop: Any, n_columns: Any) -> Any:
    """Whether rows [start, stop) can be read without leaving any array."""

    def sparse(X: Any, start: int, stop: int, n_columns: int) -> bool:
        first, end = np.intp(element(X.indptr, start)), np.intp(element(X.indptr, stop))
        broken = first < 0 or end > len(X.indices)
        for i in range(start, stop):
            broken |= element(X.indptr, i) > element(X.indptr, i + 1)
        if broken or first == end:
            return not broken
        lowest = highest = element(X.indices, first)
        for p in range(first, end):
            lowest, highest = min(lowest, element(X.indices, p)), max(highest, element(X.indices, p))
        return lowest >= 0 and highest < n_columns

    return (lambda X, start, stop, n_columns: True) if is_dense(X) else sparse
