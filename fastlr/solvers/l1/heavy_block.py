"""Moves one score's longest columns together, using their Gram matrix.

Frequent columns overlap, and one-hot ones are often exactly dependent. Coordinate descent then needs
thousands of sweeps, each of which reads those columns in full; on their Gram matrix a sweep is nearly free.
"""

import math

import numpy as np

from fastlr import threads
from fastlr.kernels.coordinate import Coordinates, sweep_matrix
from fastlr.kernels.simd import aligned_zeros
from fastlr.kernels.transposed import column_dots
from fastlr.objectives.working_columns import THREAD_ENTRIES, WorkingColumns, cut
from fastlr.solvers.l1.active_set import minimise_model

_ENTRIES_PER_CELL = (
    4  # of a score's columns, for each cell of the Gram matrix: a wider one is slower to sweep
)
_WIDEST = 2048
_LEAST_ENTRIES_PER_ROW = (2, 10)  # for two classes, and for softmax, where a block cannot undo their coupling
_CELLS_PER_ENTRY = 4  # sweeping this many cells takes as long as one entry of a column
_FACTORISED_CELLS_PER_ENTRY = 10  # likewise for width^3, which is what an exact solve costs
_DENSE_PRODUCTS_PER_ENTRY = 30  # likewise for the products that BLAS adds to a Gram matrix
_STALE = 1.3  # the ratio by which the curvature may have changed since the Gram matrix was formed


def heavy_members(subset: WorkingColumns, score: int, awake: np.ndarray) -> np.ndarray:
    """Which working coefficients a block would hold: none, if its passes over the rows would cost more."""
    own = subset.of_score[score]
    width = min(math.isqrt(int(subset.lengths[own].sum()) // _ENTRIES_PER_CELL), _WIDEST)
    members = np.sort(own[(-subset.lengths[own]).argsort(kind="stable")[:width]])
    is_heavy = (
        subset.lengths[members] @ awake[members]
        >= _LEAST_ENTRIES_PER_ROW[len(subset.of_score) > 1] * subset.store.columns.n_rows
    )
    return members if is_heavy else members[:0]


def forming_cost(subset: WorkingColumns, members: np.ndarray) -> float:
    """The time to form a block, in entries swept."""
    store, entries = subset.store, float(subset.lengths[members].sum())
    products = entries * entries / store.columns.n_rows
    if store.matrix.is_dense:
        return entries + products / _DENSE_PRODUCTS_PER_ENTRY
    return store.matrix.n_entries + products / 4


class HeavyBlock:
    """Formed for rows of curvature `h`. It serves later models too, since each step's length is checked."""

    def __init__(
        self, subset: WorkingColumns, model: Coordinates, members: np.ndarray, h: np.ndarray, n_threads: int
    ) -> None:
        self._positions, centre = subset.positions[members], model.centre[members]
        self._gram = subset.store.gram(subset.columns[members], h) - np.outer(centre * h.sum(), centre)
        self._curvature = model.curvature[members]
        n_threads = max(1, min(n_threads, int(subset.lengths[members].sum()) // THREAD_ENTRIES))
        self._changes = aligned_zeros((n_threads, len(h)))
        self.is_stale = False
        self.locate(subset, model, subset.scores[members[0]])

    def locate(self, subset: WorkingColumns, model: Coordinates, score: int) -> None:
        """Find the block's coefficients in a working set that has grown, or has a new model."""
        own = subset.of_score[score]
        self.members = own[subset.positions[own].searchsorted(self._positions)]
        self._shares = cut(self.members, subset.lengths, len(self._changes))
        self._entries = int(subset.lengths[self.members].sum())
        curvature = model.curvature[self.members]
        self.is_stale |= np.median(np.abs(np.log(curvature / self._curvature))) > math.log(_STALE)

    def _minimise(self, l1: float, ridge: np.ndarray, slope: np.ndarray, w: np.ndarray) -> np.ndarray:
        width, l1s = len(w), np.full(len(w), l1)
        self._gram.flat[:: width + 1] = self._curvature + ridge
        if width**3 <= _FACTORISED_CELLS_PER_ENTRY * self._entries:
            return minimise_model(self._gram.copy(), slope, l1s, w)[0]
        moved, slope = w.copy(), slope.copy()
        for _ in range(1 + _CELLS_PER_ENTRY * self._entries // width**2):
            sweep_matrix(self._gram, l1s, slope, moved)
        return moved

    def update(
        self,
        l1: float,
        subset: WorkingColumns,
        model: Coordinates,
        h: np.ndarray,
        u: np.ndarray,
        w: np.ndarray,
        state: np.ndarray,
    ) -> None:
        """Like `kernels.coordinate.sweep`, for the block's coefficients at once."""
        members, n_threads, values = self.members, len(self._changes), np.empty(len(w))
        pull, centre = np.multiply(h, u, out=self._changes[0]), model.centre[members]
        threads.run_each(
            lambda share: column_dots(subset.store.columns, subset.columns, share, pull, values),
            self._shares,
            n_threads,
        )
        old, ridge = w[members], model.ridge[members]
        slope = model.slope[members] + values[members] - centre * state[0] + ridge * old
        values[members] = step = self._minimise(l1, ridge, slope, old) - old

        def spread(thread: int) -> None:
            self._changes[thread] = 0
            subset.add(self._shares[thread::n_threads], values, self._changes[thread])

        threads.run(spread, range(n_threads))
        change, moved = self._changes[0], float(centre @ step) * state[1]
        for other in self._changes[1:]:
            change += other
        curved = np.einsum("i,i,i", h, change, change) - moved * moved / state[1] + ridge * step @ step
        gain = l1 * (np.abs(old) - np.abs(old + step)).sum() - slope @ step
        length = 1.0
        if curved > _STALE * gain > 0:
            length, self.is_stale = gain / curved, True
            change *= length
        u += change
        w[members] += length * step
        state[0] += length * moved
