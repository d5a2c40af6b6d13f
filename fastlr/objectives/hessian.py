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
        pooled = hessian.trace(axis1=0, axis2=2) if len(hessian) > 1 else hessian[0, :, 0]
        squares, sums, curvature = pooled.diagonal()[:-1], pooled[-1, :-1], pooled[-1, -1]
        if not (objective.fit_intercept and curvature > 0):
            break
        raw, offset = centre * centre * curvature, sums / curvature
        is_uncentred, constant = offset * sums > _OFFSET_LIMIT * squares, squares < CONSTANT_BELOW * raw
        if rounds_left and np.count_nonzero(is_uncentred > constant):
            centre = centre + offset
            continue
        for column in constant.nonzero()[0]:
            hessian[:, column, :, column] += CONSTANT_CURVATURE * raw[column] * np.eye(len(hessian))
        break
    return hessian, centre


class ExactInverse:
    """The inverse of the objective's Hessian at `coef`."""

    def __init__(self, objective: Objective, coef: np.ndarray, centre: np.ndarray) -> None:
        hessian, self.centre = centred_hessian(objective, coef, centre)
        n_scores, width = coef.shape[1], len(coef)
        same_column = np.einsum("ajbj->jab", hessian)  # a writable view
        matrix = hessian.reshape(coef.size, coef.size)
        self._free: np.ndarray | slice = slice(0, width - 1 + objective.fit_intercept)
        if n_scores == 1:
            same_column[:-1] += objective.l2
            matrix = matrix[self._free, self._free]
        else:
            # Softmax ignores what all classes share. Hold the best determined class still, and penalise
            # the coefficients as they will be once their mean is removed.
            same_column[:-1] += objective.l2 * (np.identity(n_scores) - 1 / n_scores)
            is_free = np.zeros((n_scores, width), bool)
            is_free[:, self._free] = True
            is_free[same_column[-1].diagonal().argmax()] = False
            self._free = is_free.ravel().nonzero()[0]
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
        solved.ravel()[self._free] = self._factor.solve(centred.ravel()[self._free])
        solved[:, -1] -= solved[:, :-1] @ self.centre
        if len(solved) > 1:
            solved -= solved.sum(axis=0) / len(solved)
        return solved.T.copy()
