"""The coefficients during a descent. `kernels.lazy` explains their form."""

from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import read_only
from fastlr.kernels.lazy import SHRINK, THRESHOLD, Iterate, blend, rebase
from fastlr.kernels.rows import Csr
from fastlr.kernels.simd import aligned_zeros, padded

_REBASED_PER_THREAD = 1 << 19  # fewer coefficients are better left in the cache of the thread that descends
_NO_INERTIA = np.empty(0)


class Coefficients:
    """Zero at first. Outside this class they are a (columns + 1, scores) array that ends with the intercept."""

    def __init__(self, n_columns: int, n_scores: int, n_threads: int) -> None:
        self.n_columns, self.n_scores = n_columns, n_scores
        self._sums = aligned_zeros((padded(n_columns),) if n_scores == 1 else (n_columns, padded(n_scores)))
        self._by_column = self._sums.reshape(len(self._sums), -1)
        self._intercept = aligned_zeros(self._by_column.shape[1:])
        self._clock = np.array([1.0, 0.0])
        self._inertia = _NO_INERTIA
        self._centred, self._means = np.empty(0, np.intp), np.empty(0)
        self._parts = threads.split(n_columns, n_threads, _REBASED_PER_THREAD // n_scores, padded(1))

    @property
    def shrink(self) -> float:
        return float(self._clock[SHRINK])

    @property
    def _filled(self) -> np.ndarray:
        return self._by_column[: self.n_columns, : self.n_scores]

    def assign(self, weights: np.ndarray | None, intercept: np.ndarray) -> None:
        """Set the coefficients of a new instance. No `weights` leaves them at zero."""
        self._intercept[: self.n_scores] = intercept
        if weights is not None:
            self._filled[:] = weights

    def pressure(self) -> tuple[np.ndarray, float] | None:
        """What an L1 penalty remembers: how close each zero coefficient is to the threshold, and that."""
        threshold = float(self._clock[THRESHOLD])
        return (self._filled.clip(-threshold, threshold), threshold) if threshold else None

    def restore_pressure(self, sums: np.ndarray, threshold: float) -> None:
        """Bring back `pressure()`, while there is no threshold. The coefficients do not change."""
        self._filled[:] += np.where(self._filled == 0, sums, threshold * np.sign(self._filled))
        self._clock[THRESHOLD] = threshold

    def _centre_scores(self) -> np.ndarray:
        sums, (shrink, threshold) = self._by_column[self._centred], self._clock
        inertia = self._inertia[self._centred] if len(self._inertia) else 0.0
        return (self._means / (inertia + shrink)) @ (sums - sums.clip(-threshold, threshold))

    def centre_on(self, columns: np.ndarray, means: np.ndarray) -> None:
        """Measure `columns` from their `means`. The intercept makes up for it, so no score changes."""
        self._intercept -= self._centre_scores()
        self._centred, self._means = columns, means
        self._intercept += self._centre_scores()

    def damp(self, columns: np.ndarray, factors: np.ndarray) -> None:
        """Multiply the coefficients of `columns` by `factors`."""
        sums, threshold = self._by_column[columns], self._clock[THRESHOLD]
        held = sums.clip(-threshold, threshold)
        self._by_column[columns] = held + factors[:, None] * (sums - held)

    def rebase(self, shrink: float, inertia: np.ndarray | None, kept: float) -> tuple[float, float]:
        """Change the rates but not the coefficients, and return |w|_1 and |w|^2.

        The L1 threshold is multiplied by `kept`.
        """
        new_inertia = _NO_INERTIA
        if inertia is not None:
            new_inertia = np.empty(padded(self.n_columns))
            new_inertia[: self.n_columns], new_inertia[self.n_columns :] = inertia, 1.0
        arguments = (self._sums, self._clock, self._inertia, shrink, new_inertia, kept)
        norms = threads.run(lambda part: rebase(*arguments, *part), self._parts)
        self._clock[:], self._inertia = (shrink, kept * self._clock[THRESHOLD]), new_inertia
        return sum(norm[0] for norm in norms), sum(norm[1] for norm in norms)

    def blend_into(self, out: np.ndarray, share: float) -> np.ndarray:
        """Move `out` `share` of the way to the coefficients, and return it."""
        intercept = (self._intercept - self._centre_scores())[: self.n_scores]
        out[-1] = intercept if share == 1 else out[-1] + share * (intercept - out[-1])
        threads.run(
            lambda part: blend(self._by_column, self._clock, self._inertia, out, share, *part), self._parts
        )
        return out

    def export(self) -> np.ndarray:
        return self.blend_into(np.empty((self.n_columns + 1, self.n_scores)), 1.0)

    def iterate(self, is_dense: bool, intercept_inertia: float, l1: float, l2: float) -> Iterate:
        """The kernels' view, through which they change this object."""
        inertia: Any = self._inertia
        centre: Any
        if not (len(inertia) or len(self._centred) or l1 or self._clock[THRESHOLD]):
            inertia = centre = None
        else:
            inertia = inertia if len(inertia) else np.zeros(padded(self.n_columns))
            if is_dense:
                centre = np.zeros((1, self.n_columns))
                centre[0, self._centred] = self._means
            else:
                centre = Csr(*map(read_only, (self._means, self._centred, np.array([0, len(self._means)]))))
        return Iterate(self._sums, self._intercept, self._clock, inertia, centre, intercept_inertia, l1, l2)
