"""The size of each column of X, which sets its rate in a descent."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import inline, kernel
from fastlr.kernels.rows import column_at, row_span, value_at
from fastlr.kernels.simd import element

FILLED, SUM, SQUARES = range(3)
_CENTRED_ABOVE = 0.25  # mean^2 / E[x^2]. Such a column is in this share of rows or more, so centring is cheap
_VARIANCE_ROUNDING = 1e-12  # of the raw second moment, from which the variance is a difference
_LEAST_SIZE = 1e-200  # smaller columns count as this large, which keeps their rates finite
_SAFE_GROWTH = 4.0  # of a column's size in one chunk


@kernel
def add_column_moments(X: Any, weight: Any, moments: Any, merged: Any, start: int, stop: int) -> bool:
    """For rows [start, stop), add weight * (x != 0, x, x^2) to each column's row of `moments`.

    A value that is stored in several parts is first added up in `merged`, which has a zero for each column.
    If that is None, which is faster, give up and return False at a row whose columns do not increase.
    """
    for i in range(start, stop):
        first, end = row_span(X, i)
        row_weight, previous = element(weight, i), -1
        if merged is not None:
            for p in range(first, end):
                merged[np.uintp(column_at(X, p, first))] += value_at(X, p)
        for p in range(first, end):
            column, x = column_at(X, p, first), value_at(X, p)
            j = np.uintp(column)
            if merged is not None:
                x, merged[j] = merged[j], 0.0
            elif column <= previous:
                return False
            previous = column
            moments[j, FILLED] += row_weight if x != 0 else 0.0
            moments[j, SUM] += row_weight * x
            moments[j, SQUARES] += row_weight * x * x
    return True


@inline
def _scale(moments: Any, j: Any, share: float, may_centre: bool) -> tuple[float, float, float]:
    """Column j's mean square where it is not zero, the share of rows where it is not, and its centre.

    `share` is one over the total weight.
    """
    filled, mean, square = moments[j, FILLED], moments[j, SUM] * share, moments[j, SQUARES] * share
    if may_centre and mean * mean > _CENTRED_ABOVE * square and square > _LEAST_SIZE:
        return max(square - mean * mean, _VARIANCE_ROUNDING * square), 1.0, mean
    size = moments[j, SQUARES] / (filled if filled > 0 else 1.0)
    return max(size, _LEAST_SIZE), filled * share, 0.0


@kernel
def measure_columns(
    moments: Any, total_weight: float, may_centre: bool, size: Any, root_frequency: Any, centre: Any
) -> float:
    """Fill in each column's `_scale`. Return the weight of the zeros that centring fills in, or NaN on overflow."""
    filled_in = 0.0
    for j in range(np.uintp(len(moments))):
        if moments[j, SQUARES] == math.inf:
            return math.nan
        size[j], frequency, centre[j] = _scale(moments, j, 1 / total_weight, may_centre)
        root_frequency[j] = math.sqrt(frequency)
        if centre[j]:
            filled_in += total_weight - moments[j, FILLED]
    return filled_in


@kernel
def damp_grown_columns(
    earlier: Any, earlier_weight: float, may_centre: bool, size: Any, weights: Any, intercept: Any
) -> None:
    """Shrink the coefficients of columns whose `size` is far above what their `earlier` moments gave.

    Left as they are, those would give huge scores, which the new, lower rates could not undo.
    """
    for j in range(np.uintp(len(earlier))):
        earlier_size, frequency, centre = _scale(earlier, j, 1 / earlier_weight, may_centre)
        if min(frequency, size[j] - _SAFE_GROWTH * earlier_size) > 0:
            factor = math.sqrt(_SAFE_GROWTH * earlier_size) / math.sqrt(size[j])
            for k in range(len(intercept)):
                intercept[k] += centre * weights[j, k] * (1 - factor)  # a typical earlier row keeps its score
                weights[j, k] *= factor


@kernel
def fill_inertia(size: Any, root_frequency: Any, factors: Any, out: Any, start: int, stop: int) -> None:
    """out[start:stop] = size * (a + b * sqrt(frequency) + c * frequency), for the `factors` a, b and c."""
    a, b, c = factors
    for j in range(np.uintp(start), np.uintp(stop)):
        out[j] = size[j] * (a + root_frequency[j] * (b + c * root_frequency[j]))
