"""The rows' scores at the latest coefficients, kept so that each use of the Hessian need not compute them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.damping import damp_scores
from fastlr.kernels.passes import compute_scores
from fastlr.kernels.tiles import new_tiles

ALLOWANCE_BYTES = 1 << 28  # an array may take this, or as much as X


def weights_and_intercept(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of a solver's coefficients, as the kernels take them."""
    return coef[:-1, 0] if coef.shape[1] == 1 else coef[:-1], coef[-1]


class Scores:
    """`stored` belongs to the coefficients `owner`, which are recognised by identity."""

    def __init__(self, matrix: CheckedMatrix, n_scores: int, n_threads: int) -> None:
        self._matrix, self._n_scores = matrix, n_scores
        self.tiles = [(tile, spare) for tile, spare in (new_tiles(2, n_scores) for _ in range(n_threads))]
        self.owner: np.ndarray | None = None
        self._damped = self.new_rows(0)
        self._damped_owner: np.ndarray | None = None

    def new_rows(self, count: int) -> np.ndarray:
        return np.empty(count if self._n_scores == 1 else (count, self._n_scores))

    @cached_property
    def stored(self) -> np.ndarray:
        """Every row's scores, or no row's if they would take too much memory."""
        fits = 8 * self._matrix.n_rows * self._n_scores <= max(ALLOWANCE_BYTES, self._matrix.nbytes)
        return self.new_rows(self._matrix.n_rows * fits)

    def compute(
        self, coef: np.ndarray, share: Share, start: int, stop: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        out, tile = self.new_rows(stop - start) if out is None else out, self.tiles[share.index][0]
        compute_scores(self._matrix.rows, *weights_and_intercept(coef), tile, out, start, stop)
        return out

    def sweep(
        self, coef: np.ndarray, shares: list[Share], step: Callable[[Share, np.ndarray, int, int], Any]
    ) -> list[Any]:
        """Return `step(share, scores, start, stop)` for every chunk of rows, with its scores at `coef`."""
        is_damped = coef is self._damped_owner
        stored, is_known = self._damped if is_damped else self.stored, is_damped or coef is self.owner
        if not is_known:
            self.owner = None

        def visit(share: Share, start: int, stop: int) -> Any:
            scores = stored[start:stop] if len(stored) else None
            if scores is None or not is_known:
                scores = self.compute(coef, share, start, stop, scores)
            return step(share, scores, start, stop)

        results = threads.run(lambda share: [visit(share, *chunk) for chunk in share], shares)
        if not is_known:
            self.owner = coef
        return [result for part in results for result in part]

    def damp(
        self,
        coef: np.ndarray,
        shares: list[Share],
        step: np.ndarray,
        length: float,
        barrier: float,
        again: bool,
    ) -> None:
        """See `Loss.damp`. Nothing is damped where scores are too many to store."""
        if len(self.stored) == 0:
            return
        again, self._damped_owner = again and self._damped_owner is not None, None
        damped = self._damped = self._damped if again else np.empty_like(self.stored)

        def update(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            changes = self.compute(step, share, start, stop)
            if not again:
                damped[start:stop] = scores - length * changes
            damp_scores(scores, changes, length, barrier, new_tiles(4, self._n_scores), damped[start:stop])

        self.sweep(coef, shares, update)
        self._damped_owner = coef
