"""Proximal Newton steps from the Hessian of some columns, exact however those are scaled or correlated.

Under a weak penalty, light rows can be so badly wrong that they have no curvature, and steps then overshoot by
many orders of magnitude. After that happens they are damped, as in Levenberg and Marquardt's method.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastlr.objectives.duality import measure_shape
from fastlr.objectives.hessian import centred_hessian
from fastlr.objectives.objective import Loss, Objective, Point
from fastlr.solvers.l1.active_set import minimise_model

_UNFELT = 1e-13  # damping that holds back this share of the objective hides nothing that float64 could reach
_SHORT = 0.1  # a step cut below this share of its length calls for damping
_FIRST_DAMPING, _MOST_DAMPING = 1e-7, 1e12
_GROWTH, _DECAY = 10, 3  # of the damping, after a step that was cut short and after a full one


class ExactSteps:
    """Proposes steps for one fit, and learns from how much of each was taken."""

    def __init__(self, objective: Objective) -> None:
        self._objective, self._centre = objective, np.zeros(objective.loss.extent.n_columns)
        self._damping = 0.0  # the share of the curvature at the origin that is added
        self._last: tuple[Point, np.ndarray] | None = None

    @cached_property
    def _origin_curvature(self) -> np.ndarray:
        shape = measure_shape(self._objective, self._objective.evaluate(self._objective.origin()), near=0)
        return np.append(shape.curvature, shape.intercept_curvature).reshape(len(self._centre) + 1, -1)

    def _adjust_damping(self, point: Point) -> None:
        if self._last is None:
            return
        before, proposed = self._last
        planned = np.abs(proposed - before.coef).max()
        if point.coef is proposed:
            self._damping /= _DECAY
        elif np.abs(point.coef - before.coef).max() < _SHORT * planned:
            least = _FIRST_DAMPING * point.value / self._objective.origin_value()
            self._damping = min(max(self._damping * _GROWTH, least), _MOST_DAMPING)

    def propose(self, point: Point, loss: Loss, columns: np.ndarray) -> tuple[np.ndarray, bool]:
        """The step in these `columns` and the intercept, where `loss` is that of X[:, columns]."""
        self._adjust_damping(point)
        objective, moving = replace(self._objective, loss=loss), np.append(columns, -1)
        start, gradient = point.coef[moving], point.gradient[moving].T
        hessian, centre = centred_hessian(objective, start, self._centre[columns])
        self._centre[columns] = centre
        gradient[:, :-1] -= gradient[:, -1:] * centre

        free = np.ones(gradient.shape, bool)
        free[:, -1] = objective.fit_intercept
        if len(free) > 1:  # softmax ignores what the intercepts share, so the best determined one stays still
            free[hessian[:, -1, :, -1].diagonal().argmax(), -1] = False
        is_penalised = np.broadcast_to(moving >= 0, free.shape)[free]
        damping = self._damping * self._origin_curvature[moving].T[free] if self._damping else 0.0
        matrix = hessian.reshape(start.size, start.size).compress(free.ravel(), 0).compress(free.ravel(), 1)
        matrix.flat[:: len(matrix) + 1] += objective.l2 * is_penalised + damping
        moved = start.T.copy()
        moved[free], held_back = minimise_model(
            matrix, gradient[free], objective.l1 * is_penalised, moved[free]
        )
        step = moved - start.T
        held_back += float(damping * step[free] @ step[free])
        moved[:, -1] -= step[:, :-1] @ centre

        coef = point.coef.copy()
        coef[moving] = moved.T
        self._last = point, coef
        return coef, held_back <= _UNFELT * point.value
