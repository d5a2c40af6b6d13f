"""Minimising a quadratic with an explicit Hessian, plus an L1 penalty."""

import math
from typing import Any

import numpy as np

from fastlr.kernels.jit import kernel


@kernel
def sweep_matrix(hessian: Any, l1: Any, slope: Any, w: Any) -> int:
    """One sweep of coordinate descent on `w`, keeping `slope` current. Count the signs that change."""
    changes = 0
    for c in range(len(w)):
        pull = hessian[c, c] * w[c] - slope[c]
        new = 0.0 if abs(pull) <= l1[c] else w[c] - (slope[c] + math.copysign(l1[c], pull)) / hessian[c, c]
        if new != w[c]:
            step = new - w[c]
            changes += l1[c] > 0 and np.sign(new) != np.sign(w[c])
            w[c] = new
            for other in range(len(w)):
                slope[np.uintp(other)] += step * hessian[np.uintp(c), np.uintp(other)]
    return changes


@kernel
def remove_from_factor(upper: Any, index: int) -> None:
    """Make the Cholesky factor U (U.T @ U is the matrix) that of the matrix with one row and column of I."""
    size, spare = len(upper), upper[index]
    for row in range(index + 1, size):  # rotate the removed row into those below it
        radius = math.hypot(upper[row, row], spare[row])
        cosine, sine, kept = upper[row, row] / radius, spare[row] / radius, upper[row]
        for column in range(row, size):
            at = np.uintp(column)
            kept[at], spare[at] = cosine * kept[at] + sine * spare[at], cosine * spare[at] - sine * kept[at]
    for other in range(size):
        upper[index, other] = upper[other, index] = other == index
