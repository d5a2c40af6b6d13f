"""The coefficients during a descent. `kernels.lazy` explains their form."""

from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import read_only
from fastlr.kernels.columns import fill_inertia
from fastlr.kernels.lazy import SHRINK, THRESHOLD, Iterate
from fastlr.kernels.rows import Csr
from fastlr.kernels.settling import Penalty, blend, rebase
from fastlr.kernels.simd import aligned_zeros, padded
from fastlr.sgd.scales import Scales

_SETTLED_PER_THREAD = 1 << 19  # fewer coefficients are better left in the cache of the thread that descends
NO_INERTIA = np.empty(0)


def split_columns(n_columns: int, n_scores: int, n_threads: int) -> list[tuple[int, int]]:
    """One range of columns for each thread of a pass in `kernels.settling`."""
    return threads.split(n_columns, n_threads, _SETTLED_PER_THREAD // n_scores, padded(1))


class Coefficients:
    """They come out as a (columns + 1, scores) array that ends with the intercept."""

    def __init__(
        self, n_columns: int, weights: np.ndarray | None, intercept: np.ndarray, n_threads: int
    ) -> None:
        """No `weights` are zeros."""
        self.n_columns, self.n_scores = n_columns, len(intercept)
        self._sums = aligned_zeros(
            (padded(n_columns),) if self.n_scores == 1 else (n_columns, padded(self.n_scores))
        )
        self._by_column = self._sums.reshape(len(self._sums), -1)
        self._filled = self._by_column[:n_columns, : self.n_scores]
        if weights is not None:
            self._filled[:] = weights
        self._intercept = np.zeros(self._by_column.shape[1])
        self._intercept[: self.n_scores] = intercept
        self._clock, self.inertia = np.array([1.0, 0.0]), NO_INERTIA
        self.centred, self._means = np.empty(0, np.intp), np.empty(0)
        self._parts = split_columns(n_columns, self.n_scores, n_threads)
        self._rebased_shrink = self._faded = self._kept = 1.0  # for `penalty`

    @property
    def shrink(self) -> float:
        return float(self._clock[SHRINK])

    @property
    def threshold(self) -> float:
        return float(self._clock[THRESHOLD])

    def held(self) -> np.ndarray:
        """What an L1 penalty remembers: how close each zero coefficient is to the threshold."""
        return self._filled.clip(-self.threshold, self.threshold)

    def hold(self, held: np.ndarray, threshold: float) -> None:
        """Bring back `held()`, while there is no threshold. The coefficients do not change."""
        held = held.clip(-threshold, threshold)
        self._filled += np.where(self._filled == 0, held, np.copysign(threshold, self._filled))
        self._clock[THRESHOLD] = threshold

    def _centre_scores(self) -> Any:
        if len(self.centred) == 0:
            return 0.0
        sums, (shrink, threshold) = self._by_column[self.centred], self._clock
        inertia = self.inertia[self.centred] if len(self.inertia) else 0.0
        return (self._means / (inertia + shrink)) @ (sums - sums.clip(-threshold, threshold))

    def centre_on(self, centre: np.ndarray) -> None:
        """Measure the columns from `centre`, once. The intercept makes up for it, so no score changes."""
        self.centred = np.flatnonzero(centre != 0)
        self._means = centre[self.centred]
        self._intercept += self._centre_scores()

    def rebase(
        self, shrink: float, kept: float, scales: Scales | None = None, factors: tuple[float, ...] = ()
    ) -> tuple[float, float]:
        """Change the rates but not the coefficients, and return |w|_1 and |w|^2.

        The L1 threshold is multiplied by `kept`. The new inertia is that of `scales` and `factors`, or none.
        """
        inertia = NO_INERTIA
        if scales is not None:
            inertia = np.empty(padded(self.n_columns))
            inertia[self.n_columns :] = 1.0

        def change(part: tuple[int, int]) -> tuple[float, float]:
            if scales is not None:
                fill_inertia(scales.size, scales.root_frequency, factors, inertia, *part)
            return rebase(self._sums, self._clock, self.inertia, shrink, inertia, kept, *part)

        magnitudes, squares = zip(*threads.run(change, self._parts), strict=True)
        self._faded *= self._rebased_shrink / self.shrink if self.shrink else 1.0
        self._clock[SHRINK], self._clock[THRESHOLD] = shrink, kept * self.threshold
        self.inertia, self._rebased_shrink, self._kept = inertia, shrink, kept * self._kept
        return sum(magnitudes), sum(squares)

    def penalty(self) -> Penalty:
        """What the steps up to the last `rebase` would have done to a further column, which no row held."""
        return Penalty(self.shrink * self._faded, self.shrink, self._kept, self.threshold)

    def blend_into(self, out: np.ndarray, share: float) -> np.ndarray:
        """Move `out` `share` of the way to the coefficients, and return it."""
        intercept = (self._intercept - self._centre_scores())[: self.n_scores]
        out[-1] = intercept if share == 1 else out[-1] + share * (intercept - out[-1])
        threads.run(
            lambda part: blend(self._by_column, self._clock, self.inertia, out, share, *part), self._parts
        )
        return out

    def export(self) -> np.ndarray:
        return self.blend_into(np.empty((self.n_columns + 1, self.n_scores)), 1.0)

    def centre_row(self, is_dense: bool) -> Any:
        """The centre as one row of X."""
        if not is_dense:
            return Csr(*map(read_only, (self._means, self.centred, np.array([0, len(self.centred)]))))
        row = np.zeros((1, self.n_columns))
        row[0, self.centred] = self._means
        return row

    def iterate(self, centre_row: Any, intercept_inertia: float, l1: float, l2: float) -> Iterate:
        """The kernels' view, through which they change this object."""
        inertia: Any = self.inertia
        if len(inertia) == 0:
            is_plain = not (l1 or self.threshold)
            inertia, centre_row = (None, None) if is_plain else (np.zeros(padded(self.n_columns)), centre_row)
        return Iterate(
            self._sums, self._intercept, self._clock, inertia, centre_row, intercept_inertia, l1, l2
        )
