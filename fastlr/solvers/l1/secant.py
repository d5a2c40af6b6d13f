"""Improves an L1 working set whose rows are on Dask workers, by proximal L-BFGS (Lee, Lim and Wright, 2018).

A step needs only a gradient, so it is one round. The model with its L1 term is minimised on the client, in
units where the columns are centred and have curvature 1. Once the steps take longer than forming the working
set's Hessian would, they come from the Hessian instead.
"""

from collections import deque

import numpy as np

from fastlr.objectives.blocks import DaskLoss
from fastlr.objectives.duality import Shape, excess, measure_shape
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers import newton
from fastlr.solvers.l1.exact_steps import ExactSteps
from fastlr.solvers.l1.proximal import Proposal
from fastlr.solvers.line_search import backtrack

_MEMORY = 10  # five times as many pairs save a tenth of the rounds, and cost the client more than that
_FIRST_STEPS, _MOST_STEPS = 4, 256  # between measurements of the curvature, which settles as the fit goes on
_OUTSIDE = 3  # the working set is renewed once the gap is this many times its own part of it
_AIM = 0.8  # of the gap that would end the fit
_NOISE = 1e-9  # large scores round away a change this small in the objective, so it is found from the slopes
_MODEL_STEPS, _MODEL_HALVINGS = 12, 6

Pairs = deque[
    tuple[np.ndarray, np.ndarray]
]  # steps and the changes in slope, scaled so that each product is 1


def _shrink(values: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return values - np.clip(values, -threshold, threshold)


def _minimise_model(pairs: Pairs, start: np.ndarray, slope: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The `end` that minimises slope . d + d . B . d / 2 + l1 . |end|, where d = end - start.

    B is gamma - basis.T @ inv(middle) @ basis (Byrd, Nocedal and Schnabel, 1994). Given u = inv(middle) @ basis @ d,
    the coordinates separate, so Newton's method need only find those few numbers.
    """
    if not pairs:
        return _shrink(start - slope, l1)
    steps, changes = map(np.array, zip(*pairs, strict=True))
    gamma, lower = changes[-1] @ changes[-1], np.tril(steps @ changes.T, -1)
    middle = np.block([[gamma * steps @ steps.T, lower], [lower.T, -np.eye(len(pairs))]])
    basis = np.vstack([gamma * steps, changes])

    def attempt(u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        end = _shrink(start - (slope - u @ basis) / gamma, l1 / gamma)
        return u, end, middle @ u - basis @ (end - start)

    u, end, error = attempt(np.zeros(len(basis)))
    for _ in range(_MODEL_STEPS):
        signs = np.sign(end)
        free = basis[:, (signs != 0) | (l1 == 0)]
        change = np.linalg.lstsq(middle - free @ free.T / gamma, -error)[0]
        for halvings in range(_MODEL_HALVINGS):
            trial = attempt(u + change / 2**halvings)
            if trial[2] @ trial[2] < error @ error:
                break
        else:
            break
        u, end, error = trial
        if halvings == 0 and np.array_equal(signs, np.sign(end)):
            break
    return end


class _Descent:
    """Moves `point` in the working coefficients of `shape`. Vectors hold those, and then the intercepts."""

    def __init__(self, objective: Objective, point: Point, shape: Shape) -> None:
        self._objective, self.point, self._shape = objective, point, shape
        self._size, self._scores = len(shape.coordinates), shape.coordinates % point.coef.shape[1]
        self._scale = np.sqrt(np.append(shape.curvature + objective.l2, shape.intercept_curvature))
        self._l1 = objective.l1 * (np.arange(len(self._scale)) < self._size) / self._scale
        self._pairs: Pairs = deque(maxlen=_MEMORY)

    def _slope(self, point: Point) -> np.ndarray:
        gradient, shape = point.gradient, self._shape
        centred = gradient.take(shape.coordinates) - shape.centre * gradient[-1, self._scores]
        return np.append(centred, gradient[-1])

    def _step(self) -> bool:
        """Try a step, and return whether another is worth trying."""
        point, shape, size = self.point, self._shape, self._size
        w = np.append(point.coef.take(shape.coordinates), np.zeros(point.coef.shape[1]))
        start, slope = w * self._scale, self._slope(point) / self._scale
        end = _minimise_model(self._pairs, start, slope, self._l1)
        change = np.where(end == 0, -w, (end - start) / self._scale)  # zeros stay exact
        change[size:] -= np.bincount(self._scores, change[:size] * shape.centre, len(w) - size)

        def rise(slope: np.ndarray, step: np.ndarray) -> float:
            return float(slope @ step + self._l1 @ (np.abs(start + step) - np.abs(start)))

        def attempt(length: float) -> tuple[float, Point]:
            coef = point.coef.copy()
            coef.flat[shape.coordinates] += length * change[:size]
            coef[-1] += length * change[size:]
            reached = self._objective.evaluate(coef)
            if abs(reached.value - point.value) > _NOISE * point.value:
                return reached.value, reached
            mean_slope = (slope + self._slope(reached) / self._scale) / 2
            return point.value + rise(mean_slope, length * (end - start)), reached

        descent = rise(slope, end - start)
        found = backtrack(attempt, point.value, descent) if descent < 0 else None
        if found is None:
            had_pairs = bool(self._pairs)
            self._pairs.clear()
            return had_pairs
        length, self.point = found
        step, bend = length * (end - start), self._slope(self.point) / self._scale - slope
        if (curvature := step @ bend) > 0:
            self._pairs.append((step / curvature**0.5, bend / curvature**0.5))
        return True

    def _gaps(self, tol: float) -> tuple[float, float]:
        """Estimate the relative gap within the working set, and over all coefficients."""
        objective, (coef, value, gradient) = self._objective, self.point
        w, outside = coef.take(self._shape.coordinates), np.abs(gradient[:-1]).ravel()
        outside[self._shape.coordinates] = 0
        slope = self._slope(self.point)[: self._size] - objective.l2 * w
        known = (objective, self._shape, w, slope, gradient[-1])
        inner, whole = (
            excess(*known, others, value, tol) for others in (outside[:0], outside[outside > objective.l1])
        )
        return inner / value, whole / value

    def run(self, tol: float, limit: int) -> int:
        """Step until the working set is solved to `tol`, or needs renewing. Return the number of steps."""
        for steps in range(1, limit):
            if not self._step():
                return steps
            inner, whole = self._gaps(tol)
            if inner <= _AIM * tol or (steps > 2 and whole > _OUTSIDE * inner):
                return steps
        self._step()
        return limit


class SecantSteps:
    """A `proximal.Improver`."""

    def __init__(self, objective: Objective) -> None:
        assert isinstance(objective.loss, DaskLoss)
        self._objective, self._loss, self._exact_steps = objective, objective.loss, ExactSteps(objective)
        self._limit, self._steps_taken = _FIRST_STEPS, 0
        self._last: Proposal | None = None

    def __call__(self, point: Point, working: np.ndarray, goal: float) -> Proposal:
        objective, columns = self._objective, np.unique(working // point.coef.shape[1])
        if (
            len(columns)
            and newton.exact_flops(objective, len(columns)) <= self._steps_taken * self._loss.pass_flops
        ):
            return self._exact_steps.propose(point, self._loss.narrowed(columns), columns)
        known = self._last.shape if self._last and self._last.coef is point.coef else None
        shape = known or measure_shape(objective, point)
        shape = shape._replace(
            coordinates=working, centre=shape.centre[working], curvature=shape.curvature[working]
        )
        descent = _Descent(objective, point, shape)
        self._steps_taken = descent.run(goal if goal < np.inf else 0.0, self._limit)
        if self._steps_taken == self._limit:
            self._limit = min(2 * self._limit, _MOST_STEPS)
        # A copy, because the caller may change it in place and the loss has seen the original.
        self._last = Proposal(
            descent.point.coef.copy(), columns, shape=measure_shape(objective, descent.point)
        )
        return self._last
