"""Each coefficient's own curvature, once its column is centred, which separates it from the intercept."""

import numpy as np

from fastlr.kernels.vectors import scale_centred
from fastlr.objectives.duality import LEAST_CURVATURE, VARIANCE_ROUNDING
from fastlr.objectives.objective import Objective
from fastlr.objectives.vectors import by_rows


class Diagonal:
    """Measured at `coef`, in one pass. Arrays have a column for each score, and then for each of `groups`."""

    def __init__(self, objective: Objective, coef: np.ndarray, groups: np.ndarray | None = None) -> None:
        self._objective, self._own = objective, slice(coef.shape[1])
        sums, squares = objective.loss.moments(coef, groups)
        self.l2 = np.full(sums.shape[1], objective.l2)
        if groups is not None:
            self.l2[coef.shape[1] :] *= groups.sum(axis=0) * (1 - groups.mean(axis=0))
        self.total, self.squares = np.maximum(sums[-1], LEAST_CURVATURE), squares[:-1]
        self.intercept_inverse = objective.fit_intercept / self.total
        self.centre = sums[:-1] * self.intercept_inverse
        variance = self.squares - self.centre * sums[:-1]
        self.variance = np.maximum(variance, VARIANCE_ROUNDING * self.squares, out=variance)

    def inverse(self, ridge: float = 1.0) -> np.ndarray:
        """One over each curvature, with the penalty counted `ridge` times. Zero where there is none."""
        curvature = self.variance + ridge * self.l2
        curvature[curvature <= np.finfo(float).tiny] = np.inf
        return np.reciprocal(curvature, out=curvature)

    def centred(self, gradient: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The gradient of these columns, once centred."""
        return gradient[:-1][columns] - self.centre[columns, : gradient.shape[1]] * gradient[-1]

    def solve(self, gradient: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """Scale each centred gradient by `inverse`, and return that step for the columns as they are."""
        step, gradient = np.empty(gradient.shape), np.ascontiguousarray(gradient)

        def scale(start: int, stop: int) -> np.ndarray:
            shift = np.zeros(gradient.shape[1])
            scale_centred(gradient, self.centre, inverse, step, shift, start, stop)
            return shift

        shifts = by_rows(scale, inverse.shape, self._objective.loss.n_threads)
        step[-1] = gradient[-1] * self.intercept_inverse - sum(shifts)
        return step

    def duality_gap(self, gradient: np.ndarray) -> float:
        """Bound the decrease that `gradient` allows, from the penalty's curvature alone."""
        if not self._objective.l2:
            return np.inf
        centred, imbalance = self.centred(gradient), gradient[-1] ** 2 @ self.intercept_inverse[self._own]
        return float(np.vdot(centred, centred) / (2 * self._objective.l2) + imbalance)
