"""An approximate inverse Hessian that undoes the columns' offsets, scales and correlations.

Each score is treated alone. Columns are centred implicitly, which separates them from the intercept. The
columns with the most curvature get a dense block, estimated from sampled rows; the rest get its diagonal.
"""

from typing import Any

import numpy as np

from fastlr.objectives.cholesky import CONSTANT_BELOW, CONSTANT_CURVATURE, DISTRUST, Cholesky
from fastlr.objectives.duality import LEAST_CURVATURE, VARIANCE_ROUNDING
from fastlr.objectives.objective import Objective

_ROWS_PER_COLUMN = 8  # sampled for each column of a block: more are more exact, and slower to multiply
_LEAST_ROWS = 2000  # over all scores
_FREE_FLOPS = 2e8  # a millisecond or two, which any problem may spend on its blocks
_FREE_BYTES = 1 << 23  # likewise for memory; beyond it, blocks take at most a fraction of X
_SHARE_OF_X = 1 / 8
_WHOLE_BYTES = 1 << 28  # blocks that cover every column are worth more
_WIDEST_BLOCK = 4096
_FLOAT32_RANGE = 1e30


class Preconditioner:
    """Built at `coef`, in about the time of `passes` gradients. `dtype` is the precision to try first."""

    def __init__(
        self, objective: Objective, coef: np.ndarray, passes: float, dtype: Any = np.float64
    ) -> None:
        self._l2 = objective.l2
        sums, squares = objective.loss.moments(coef)
        curvature, squares = np.maximum(sums[-1], LEAST_CURVATURE), squares[:-1]
        self._centre = sums[:-1] * (objective.fit_intercept / curvature)
        self._intercept_inverse = objective.fit_intercept / curvature
        variance = squares - self._centre * sums[:-1]
        diagonal = np.maximum(variance, VARIANCE_ROUNDING * squares) + self._l2
        self._inverse = 1 / np.where(diagonal > np.finfo(float).tiny, diagonal, np.inf)

        # Columns that the penalty dominates gain nothing from a block.
        heaviness = squares.sum(axis=1)
        columns, width = np.flatnonzero(heaviness > self._l2 / 10), block_width(objective, passes)
        self.is_complete = len(columns) <= width  # whether it knows the curvature in every direction
        if not self.is_complete:
            columns = np.sort(columns[np.argpartition(-heaviness[columns], width)[:width]])
        self._columns, self._huge = columns, columns[diagonal[columns].max(axis=1) > 4 * DISTRUST * self._l2]
        self._blocks: list[Cholesky] = []
        self.dtype = dtype
        if len(columns) == 0:
            return
        raw, centres = squares[columns].T, self._centre[columns].T.copy()
        # A sample can miss a rare column, whose exact variance is known.
        least = (variance[columns].T - VARIANCE_ROUNDING * raw) / 2
        rates = max(_ROWS_PER_COLUMN * len(columns), _LEAST_ROWS / len(curvature)) / curvature

        def factorise(score: int, block: np.ndarray) -> Cholesky:
            own = np.maximum(block.diagonal(), least[score])
            own += (own <= CONSTANT_BELOW * raw[score]) * CONSTANT_CURVATURE * raw[score]
            return Cholesky(block, own + self._l2)

        if not 1 / _FLOAT32_RANGE < self._l2 + raw.min() <= self._l2 + raw.max() < _FLOAT32_RANGE:
            self.dtype = np.float64
        while True:
            blocks = objective.loss.sampled_blocks(coef, columns, centres, rates, self.dtype)
            self._blocks = [factorise(score, blocks.pop(0)) for score in range(len(blocks))]
            is_resolved = all(block.is_resolved for block in self._blocks)
            if is_resolved or self.dtype == np.float64:
                break
            self.dtype = np.float64
        self.is_complete &= is_resolved

    def apply(self, gradient: np.ndarray) -> np.ndarray:
        """The approximate inverse Hessian times `gradient`."""
        result = self._solve_each_score(gradient)
        if result.shape[1] > 1:  # adding one vector to every class changes no probability
            result -= result.mean(axis=1, keepdims=True)
        return result

    def _solve_each_score(self, gradient: np.ndarray) -> np.ndarray:
        result = np.empty_like(gradient)
        centred = gradient[:-1] - self._centre * gradient[-1]
        np.multiply(centred, self._inverse, out=result[:-1])
        if self._blocks:
            parts = zip(self._blocks, centred[self._columns].T, strict=True)
            result[self._columns] = np.transpose([block.solve(part) for block, part in parts])
        result[-1] = gradient[-1] * self._intercept_inverse - np.einsum("jk,jk->k", self._centre, result[:-1])
        return result

    def overstatement(self, fresh: "Preconditioner") -> float:
        """The largest factor by which a coefficient's curvature has fallen since this one was built."""
        return float(np.max(fresh._inverse / np.where(self._inverse > 0, self._inverse, np.inf)))

    def best_single_gain(self, gradient: np.ndarray) -> float:
        """The most that moving one centred coefficient would gain."""
        return float(np.max((gradient[:-1] - self._centre * gradient[-1]) ** 2 * self._inverse)) / 2

    def duality_gap(self, gradient: np.ndarray) -> float:
        """Bound the decrease that `gradient` allows, from the penalty's curvature alone."""
        if not self._l2:
            return np.inf
        centred = gradient[:-1] - self._centre * gradient[-1]
        return float(np.vdot(centred, centred)) / (2 * self._l2) + float(
            gradient[-1] ** 2 @ self._intercept_inverse
        )

    def decrement_bound(self, gradient: np.ndarray, size: float) -> float:
        """Bound the true decrement of `gradient`, given size = gradient . apply(gradient).

        Most columns are vouched for by the penalty. Those on a much larger scale must rely on the distrusted
        preconditioner, as every column does when there is no penalty.
        """
        bound = min(DISTRUST * abs(size), 2 * self.duality_gap(gradient))
        if self._l2 and len(self._huge):
            huge = np.zeros_like(gradient)
            huge[self._huge] = gradient[self._huge] - self._centre[self._huge] * gradient[-1]
            bound = min(
                bound,
                4 * self.duality_gap(gradient - huge)
                + 2 * DISTRUST * np.vdot(huge, self._solve_each_score(huge)),
            )
        return float(bound)


def block_width(objective: Objective, passes: float) -> int:
    """How many columns the dense blocks can have, within memory and the time of `passes` gradients."""
    extent = objective.loss.extent
    flops = (_FREE_FLOPS * (passes > 0) + passes * objective.loss.pass_flops) / extent.n_scores
    by_time = max(
        (flops / (_ROWS_PER_COLUMN + 1)) ** (1 / 3), min((flops / extent.n_rows) ** 0.5, flops ** (1 / 3))
    )
    fits_whole = 8 * extent.n_scores * extent.n_columns**2 <= max(_WHOLE_BYTES, extent.nbytes / 2)
    by_memory = (max(_FREE_BYTES, _SHARE_OF_X * extent.nbytes) / (8 * extent.n_scores)) ** 0.5
    by_memory = max(by_memory, fits_whole * extent.n_columns)
    return int(min(by_time, by_memory, _WIDEST_BLOCK))
