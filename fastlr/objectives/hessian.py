"""The whole Hessian of a problem with few coefficients, in coordinates where it is well conditioned."""

import numpy as np

from fastlr.objectives.cholesky import CONSTANT_BELOW, CONSTANT_CURVATURE, DISTRUST, Cholesky
from fastlr.objectives.objective import Objective

_OFFSET_LIMIT = 1 - 1e-5  # a column's offset may be this share of its second moment before digits are lost
_CENTRING_ROUNDS = 4


def centred_hessian(
    objective: Objective, coef: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The loss's Hessian for the columns [X - centre, 1] (see `Loss.hessian`), and the centre that it used.

    `centre` is a first guess, replaced when it lies far from the columns' means.
    """
    for rounds_left in reversed(range(_CENTRING_ROUNDS)):
        hessian = objective.loss.hessian(coef, centre)
        pooled = hessian.trace(axis1=0, axis2=2)
        squares, sums, curvature = pooled.diagonal()[:-1], pooled[-1, :-1], pooled[-1, -1]
        if not (objective.fit_intercept and curvature > 0):
            break
        raw = centre * centre * curvature
        constant = squares < CONSTANT_BELOW * raw
        if rounds_left and ((sums / curvature * sums > _OFFSET_LIMIT * squares) & ~constant).any():
            centre = centre + sums / curvature
            continue
        for column in np.flatnonzero(constant):
            hessian[:, column, :, column] += CONSTANT_CURVATURE * raw[column] * np.eye(len(hessian))
        break
    return hessian, centre


class ExactInverse:
    """The inverse of the objective's Hessian at `coef`."""

    def __init__(self, objective: Objective, coef: np.ndarray, centre: np.ndarray) -> None:
        hessian, self.centre = centred_hessian(objective, coef, centre)
        n_scores, n_columns = coef.shape[1], len(coef) - 1
        free = np.ones(coef.shape[::-1], bool)
        free[:, -1] = objective.fit_intercept
        penalty = np.eye(n_scores)
        if n_scores > 1:
            # Softmax ignores what all classes share. Hold the best determined class still, and penalise
            # the coefficients as they will be once their mean is removed.
            free[hessian[:, -1, :, -1].diagonal().argmax()] = False
            penalty -= 1 / n_scores
        columns = np.arange(n_columns)
        hessian[:, columns, :, columns] += objective.l2 * penalty
        self._free = np.flatnonzero(free)
        matrix = hessian.reshape(coef.size, coef.size)
        if len(self._free) < coef.size:
            matrix = matrix.take(self._free, axis=0).take(self._free, axis=1)
        self._factor = Cholesky(matrix, matrix.diagonal().copy())

    @property
    def is_resolved(self) -> bool:
        return self._factor.is_resolved

    def duality_gap(self, gradient: np.ndarray) -> float:
        """No bound is offered: the decrement is a better one."""
        return np.inf

    def decrement_bound(self, gradient: np.ndarray, size: float) -> float:
        """Bound the true decrement of `gradient`, given size = gradient . apply(gradient)."""
        return DISTRUST * abs(size)

    def apply(self, gradient: np.ndarray) -> np.ndarray:
        """The inverse Hessian times `gradient`."""
        centred = gradient.T.copy()
        centred[:, :-1] -= centred[:, -1:] * self.centre
        solved = np.zeros(centred.shape)
        solved.flat[self._free] = self._factor.solve(centred.flat[self._free])
        solved[:, -1] -= solved[:, :-1] @ self.centre
        if len(solved) > 1:
            solved -= solved.sum(axis=0) / len(solved)
        return solved.T.copy()
