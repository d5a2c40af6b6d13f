"""Sums over rows, one for each column and score, that several threads add to."""

from functools import partial
from typing import Any

import numpy as np

from fastlr.kernels.passes import drain_sums
from fastlr.kernels.simd import private_zeros
from fastlr.kernels.tiles import sums_shape
from fastlr.objectives.vectors import by_rows


class Sums:
    """`own` holds a private array for each thread, shaped as `tiles.sums_shape` says."""

    def __init__(self, n_columns: int, n_scores: int, n_threads: int, dtype: Any = np.float64) -> None:
        self._shape = (n_columns + 1, n_scores)
        self._block, self.own = private_zeros(n_threads, sums_shape(n_columns, n_scores, dtype), dtype)

    def drain(self) -> np.ndarray:
        """Return the threads' total, shaped like coefficients, and start again from zero."""
        out, n_rows = np.empty(self._shape), len(self.own[0])
        width = self.own[0].size // n_rows
        by_rows(partial(drain_sums, self._block, width, n_rows - 1, out), self._shape, len(self.own))
        return out
