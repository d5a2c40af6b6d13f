"""The size of each column of X."""

from typing import Any

import numpy as np

from fastlr.kernels.jit import kernel
from fastlr.kernels.rows import column_at, row_span, value_at
from fastlr.kernels.simd import element

FILLED, SUM, SQUARES = range(3)


@kernel
def add_column_moments(X: Any, weight: Any, moments: Any, start: int, stop: int) -> None:
    """For rows [start, stop), add weight * (x != 0, x, x^2) to the three rows of `moments`."""
    for i in range(start, stop):
        first, end = row_span(X, i)
        row_weight = element(weight, i)
        for p in range(first, end):
            j, x = np.uintp(column_at(X, p, first)), value_at(X, p)
            moments[FILLED, j] += row_weight * (x != 0)
            moments[SUM, j] += row_weight * x
            moments[SQUARES, j] += row_weight * x * x
