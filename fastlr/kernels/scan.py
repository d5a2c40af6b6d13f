"""The first pass over X, which no other kernel may precede: it checks the structure and measures the rows."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import kernel
from fastlr.kernels.rows import load_values, row_span, rows_are_sound
from fastlr.kernels.simd import element, lanes, repeat, total, where

_CHECKED_ROWS = 64  # rows whose indices are checked in one vector loop


@kernel
def scan_rows(X: Any, n_columns: int, squared_norms: Any, start: int, stop: int) -> float:
    """Set squared_norms[i] = |x_i|^2. Return how many stored values are 1, or NaN if the structure is corrupt."""
    ones = repeat(0.0, squared_norms)
    for first in range(start, stop, _CHECKED_ROWS):
        end = min(first + _CHECKED_ROWS, stop)
        if not rows_are_sound(X, first, end, n_columns):
            return math.nan
        for i in range(first, end):
            row_first, row_end = row_span(X, i)
            squares = repeat(0.0, squared_norms)
            for p in range(row_first, row_end, lanes(squared_norms)):
                x = load_values(X, p, row_end - p, squared_norms)
                squares += x * x
                ones += where(x == 1, 1, 0)
            squared_norms[i] = total(squares)
    return total(ones)


@kernel
def count_nonzeros(X: Any, like: Any, counts: Any, start: int, stop: int) -> None:
    """counts[i] = how many values of dense row i are not zero. `like` is any float64 array."""
    for i in range(start, stop):
        first, end = row_span(X, i)
        found = repeat(0.0, like)
        for p in range(first, end, lanes(like)):
            found += where(load_values(X, p, end - p, like) == 0, 0, 1)
        counts[i] = total(found)


@kernel
def copy_nonzeros(X: Any, data: Any, indices: Any, indptr: Any, start: int, stop: int) -> None:
    """Fill in rows [start, stop) of the CSR form of dense X, whose `indptr` is known."""
    for i in range(start, stop):
        first, end = row_span(X, i)
        slot, row_end = np.uintp(indptr[i]), np.uintp(indptr[i + 1])
        for p in range(first, end):
            if slot == row_end:
                break
            data[slot], indices[slot] = element(X, p), p - first  # a zero is overwritten by the next value
            slot += np.uintp(element(X, p) != 0)


@kernel
def columns_increase(X: Any, rows: Any) -> bool:
    """Whether each of these rows of sparse X lists its columns in order, and none twice."""
    for i in rows:
        first, end = row_span(X, i)
        for p in range(first + 1, end):
            if element(X.indices, p - 1) >= element(X.indices, p):
                return False
    return True
