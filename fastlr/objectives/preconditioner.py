"""An approximate inverse Hessian that undoes the columns' offsets, scales and correlations.

Each score is treated alone, as is each isolated group of classes. The columns with the most curvature get a
dense block, estimated from sampled rows; the rest get only their diagonal.
"""

from functools import partial
from typing import Any

import numpy as np

from fastlr.kernels.vectors import remove_means
from fastlr.objectives.cholesky import CONSTANT_BELOW, CONSTANT_CURVATURE, DISTRUST, Cholesky
from fastlr.objectives.diagonal import Diagonal
from fastlr.objectives.duality import VARIANCE_ROUNDING
from fastlr.objectives.groups import isolated_groups
from fastlr.objectives.objective import Objective
from fastlr.objectives.vectors import by_rows

_ROWS_PER_COLUMN = 8  # sampled for each column of a block: more are more exact, and slower to multiply
_LEAST_ROWS, _LEAST_ROWS_EACH = 2000, 500  # over all blocks, and for each
_FREE_FLOPS = 2e8  # a millisecond or two, which any problem may spend on its blocks
_FREE_BYTES = 1 << 23  # likewise for memory; beyond it, blocks take at most a fraction of X
_SHARE_OF_X = 1 / 8
_WHOLE_BYTES = 1 << 28  # blocks that cover every column are worth more
_WIDEST_BLOCK = 4096
_LEAST_SQUARES = 1e-280
_FLOAT32_RANGE = 1e30


class Preconditioner:
    """Built at `coef`, in about the time of `passes` gradients. `dtype` is the precision to try first.

    Outside the blocks, the penalty counts `ridge` times.
    """

    def __init__(
        self,
        objective: Objective,
        coef: np.ndarray,
        passes: float,
        dtype: Any = np.float64,
        ridge: float = 1.0,
    ) -> None:
        self._objective, self.dtype = objective, dtype
        # Where X is still ignored, every score's block is the same but for a factor.
        are_alike = coef.shape[1] > 1 and not coef[:-1].any()
        has_groups = len(coef) <= _WIDEST_BLOCK and not are_alike
        self._groups = isolated_groups(objective.loss, coef) if has_groups else None
        self.diagonal = diagonal = Diagonal(objective, coef, self._groups)
        self.duality_gap = diagonal.duality_gap

        # Columns that the penalty dominates gain nothing from a block.
        heaviness = diagonal.squares.sum(axis=1)
        columns, width = np.flatnonzero(heaviness > objective.l2 / 10), block_width(objective, passes)
        self.is_complete = len(columns) <= width  # whether it knows the curvature in every direction
        if not self.is_complete:
            columns = np.sort(columns[np.argpartition(-heaviness[columns], width)[:width]])
        self._columns, self._inverse = columns, diagonal.inverse(1 if self.is_complete else ridge)
        self._inverse[columns] = 0
        self._huge = columns[diagonal.variance[columns].max(axis=1) > 4 * DISTRUST * objective.l2]
        self._blocks = self._factorise(coef, are_alike) if len(columns) else []
        self.is_complete &= all(block.is_resolved for block in self._blocks)

    def _factorise(self, coef: np.ndarray, are_alike: bool) -> list[Cholesky]:
        diagonal, columns = self.diagonal, self._columns
        raw, centres = diagonal.squares[columns].T, diagonal.centre[columns].T.copy()
        # A sample can miss a rare column, whose exact variance is known.
        least = (diagonal.variance[columns].T - VARIANCE_ROUNDING * raw) / 2
        # Half of a sample goes by curvature. Half goes by share of each column, or rare ones would be missed.
        shares = len(columns) * np.maximum(raw.T + diagonal.l2, _LEAST_SQUARES)
        n_sampled = max(_ROWS_PER_COLUMN * len(columns), _LEAST_ROWS / len(raw), _LEAST_ROWS_EACH)
        rates = n_sampled / 2 / np.vstack([shares, diagonal.total])
        model = diagonal.total.argmax()
        if are_alike:  # one block serves all, and is worth more rows
            rates *= len(raw) ** 0.5 * (np.arange(len(raw)) == model)

        def factorise(index: int, block: np.ndarray) -> Cholesky:
            own = np.maximum(block.diagonal(), least[index])
            own += (own <= CONSTANT_BELOW * raw[index]) * CONSTANT_CURVATURE * raw[index]
            return Cholesky(block, own + diagonal.l2[index])

        if not 1 / _FLOAT32_RANGE < diagonal.l2[0] + raw.min() <= diagonal.l2[0] + raw.max() < _FLOAT32_RANGE:
            self.dtype = np.float64
        while True:
            grams = self._objective.loss.sampled_blocks(
                coef, self._groups, columns, centres, rates, self.dtype
            )
            if are_alike:
                grams = [grams[model] * float(total / diagonal.total[model]) for total in diagonal.total]
            blocks = [factorise(index, grams.pop(0)) for index in range(len(grams))]
            if self.dtype == np.float64 or all(block.is_resolved for block in blocks):
                return blocks
            self.dtype = np.float64

    def apply(self, gradient: np.ndarray) -> np.ndarray:
        """The approximate inverse Hessian times `gradient`."""
        step = self._solve(gradient)
        if step.shape[1] > 1:  # adding one vector to every class changes no probability
            by_rows(partial(remove_means, step), step.shape, self._objective.loss.n_threads)
        return step

    def _solve(self, gradient: np.ndarray) -> np.ndarray:
        n_scores, groups = gradient.shape[1], self._groups
        if groups is not None:
            gradient = np.hstack([gradient, gradient @ groups])
        step = self.diagonal.solve(gradient, self._inverse)
        if self._blocks:
            parts = zip(self._blocks, self.diagonal.centred(gradient, self._columns).T, strict=True)
            step[self._columns] = solved = np.transpose([block.solve(part) for block, part in parts])
            step[-1] -= np.einsum("jk,jk->k", self.diagonal.centre[self._columns], solved)
        return step if groups is None else step[:, :n_scores] + step[:, n_scores:] @ groups.T

    def decrement_bound(self, gradient: np.ndarray, size: float) -> float:
        """Bound the true decrement of `gradient`, given size = gradient . apply(gradient).

        Most columns are vouched for by the penalty. Those on a much larger scale must rely on the distrusted
        preconditioner, as every column does when there is no penalty.
        """
        bound = min(DISTRUST * abs(size), 2 * self.duality_gap(gradient))
        if self._objective.l2 and len(self._huge):
            huge = np.zeros_like(gradient)
            huge[self._huge] = self.diagonal.centred(gradient, self._huge)
            own = 2 * DISTRUST * np.vdot(huge, self._solve(huge))
            bound = min(bound, 4 * self.duality_gap(gradient - huge) + own)
        return float(bound)


def block_width(objective: Objective, passes: float) -> int:
    """How many columns the dense blocks can have, within memory and the time of `passes` gradients."""
    extent = objective.loss.extent
    flops = (_FREE_FLOPS + passes * objective.loss.pass_flops) / extent.n_scores
    by_time = max(
        (flops / (_ROWS_PER_COLUMN + 1)) ** (1 / 3), min((flops / extent.n_rows) ** 0.5, flops ** (1 / 3))
    )
    fits_whole = 8 * extent.n_scores * extent.n_columns**2 <= max(_WHOLE_BYTES, extent.nbytes / 2)
    by_memory = (max(_FREE_BYTES, _SHARE_OF_X * extent.nbytes) / (8 * extent.n_scores)) ** 0.5
    by_memory = max(by_memory, fits_whole * extent.n_columns)
    return int(min(by_time, by_memory, _WIDEST_BLOCK))
