"""L-BFGS that keeps each coefficient on its side of zero (Andrew and Gao, 2007; Schmidt, 2010).

A step takes one gradient of the working columns. Those are centred implicitly, and their curvatures are the
initial matrix, so their units and offsets do not matter. A coefficient that would cross zero stops there.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlr.objectives.duality import LEAST_CURVATURE, Shape, excess, measure_shape, violations
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers.l1.working_set import WorkingSet
from fastlr.solvers.line_search import backtrack
from fastlr.solvers.two_loop import two_loop

_MEMORY = 10  # three times as many pairs save a tenth of the steps, and cost more than that
_FIRST_MEASURE, _MEASURE_GROWTH = 2, 3  # the curvature settles, so it is measured after ever more steps
_MOST_MOVE = 2  # how far a first step may move the score of a column's typical row
_QUICK_STEPS = 100  # a fit this short brings every slope close to l1, even where the gap does not need that
_POLISHED = 10  # a gap within this many times the aim may be no more than the noise of the last steps
_AIM = 0.9  # of the gap that would end the fit
_NOISE = 1e-9  # large scores round away a change this small in the objective, so it is found from the slopes
_ROUGH_NOISE = 1e-6  # the same in rough passes
_ROUGH_GAP = 1e-4  # they serve until the gap is this small, or a run of steps gains only their noise

Pair = tuple[np.ndarray, np.ndarray]  # a step, and the change in the slopes


def _damping(shape: Shape, error: np.ndarray, value: float) -> np.ndarray:
    """Curvature to add where rows have little, as in a rare class, so that a step does not overshoot.

    It is the lesser of two amounts. One limits how far a coefficient moves its rows' scores, and the other
    limits its promised gain to an equal share of the objective.
    """
    return error * np.minimum(shape.typical_value / _MOST_MOVE, error * (len(error) / value))


class _Place(NamedTuple):
    """A point, with vectors over the coefficients that may move and then the intercepts of the centred columns."""

    point: Point
    w: np.ndarray  # the intercepts count from where the descent began
    slope: np.ndarray
    error: np.ndarray  # the subgradient nearest to zero


class _Descent:
    """Moves `here`, with the curvature that it has at first."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self._objective, self.shape = objective, measure_shape(objective, point)
        shape, self._size = self.shape, len(self.shape.positions)
        w = np.append(point.coef.take(shape.positions), np.zeros(point.coef.shape[1]))
        self._l1 = objective.l1 * (np.arange(len(w)) < self._size)
        self.here = self._place(point, w)
        error = np.abs(self.here.error)
        damping = _damping(shape, error[: self._size], point.value)
        curvature = np.append(shape.curvature + objective.l2 + damping, shape.intercept_curvature)
        # Saturated rows leave none at all, yet no coefficient can gain, or cost, more than the whole objective.
        least = np.maximum(error, self._l1) ** 2 / point.value + LEAST_CURVATURE
        self._inverse = 1 / np.maximum(curvature, least)
        self.pairs: list[Pair] = []

    def _place(self, point: Point, w: np.ndarray) -> _Place:
        slope = self.shape.slopes(point.gradient)
        return _Place(point, w, slope, violations(w, slope, self._l1))

    def _try(self, step: np.ndarray, signs: np.ndarray) -> tuple[float, _Place]:
        """The objective and the place after a step, in which each coefficient stops at zero if it leaves its sign."""
        here, shape, size = self.here, self.shape, self._size
        w, coef = here.w + step, here.point.coef.copy()
        w[:size][w[:size] * signs <= 0] = 0
        step = w - here.w
        coef.put(shape.positions, w[:size])
        coef[-1] += step[size:] - np.bincount(shape.scores, step[:size] * shape.centre, coef.shape[1])
        there, value = self._place(self._objective.evaluate(coef), w), here.point.value
        if abs(there.point.value - value) <= (_ROUGH_NOISE if self._objective.is_rough else _NOISE) * value:
            return value + float((here.error + (there.slope - here.slope) / 2) @ step), there
        return there.point.value, there

    def step(self) -> bool:
        """Try a step, and return whether another is worth trying."""
        point, w, slope, error = self.here
        signs = np.sign(np.where(w == 0, -error, w)[: self._size])
        held, inverse = np.flatnonzero(signs == 0), self._inverse.copy()
        for vector in (inverse, *(step for step, _ in self.pairs)):
            vector[held] = 0
        usable = [(step, change, bend) for step, change in self.pairs if (bend := float(step @ change)) > 0]
        direction = two_loop(error, usable, lambda vector: inverse * vector)
        descent = float(error @ direction)
        found = descent < 0 and backtrack(
            lambda length: self._try(length * direction, signs), point.value, descent
        )
        if not found:
            had_pairs, self.pairs = bool(self.pairs), []
            return had_pairs
        self.here = found[1]
        self.pairs = [*self.pairs, (self.here.w - w, self.here.slope - slope)][-_MEMORY:]
        return True

    def polish(self, tol: float, is_strict: bool) -> float:
        """Return the relative gap within the working set, after one more step if that would end the fit.

        The errors jump about from step to step. A mixture of the last steps has less, as in Anderson's method.
        A strict gap makes no allowance for columns of zeros and ones.
        """
        point, w, slope, error = self.here
        shape = self.shape._replace(is_binary=False) if is_strict else self.shape

        def gap_with(slope: np.ndarray) -> float:
            w, value = self.here.w[: self._size], self.here.point.value
            return excess(self._objective, shape, w, slope, w[:0], value, tol) / value

        gap = gap_with(slope)
        if not (self.pairs and _AIM * tol < gap < _POLISHED * tol):
            return gap
        steps, changes = map(np.array, zip(*self.pairs, strict=True))
        weighted = changes * np.abs(w)
        shares = np.linalg.lstsq(weighted @ changes.T, -weighted @ error)[0]
        if gap_with(slope + shares @ changes) <= _AIM * tol:
            value, there = self._try(shares @ steps, np.sign(w[: self._size]))
            self.here = there if value <= point.value * (1 + tol / _POLISHED) else self.here
            return gap_with(self.here.slope)
        return gap


class SecantSteps:
    """Takes the steps of one fit, and remembers its pairs from round to round."""

    def __init__(self) -> None:
        self.count, self._is_rough = 0, True
        self._pairs: list[Pair] = []
        # Where the pairs' entries lie among all the coefficients. The intercepts are below 0.
        self._positions = np.empty(0, np.intp)

    def _resume(self, working: WorkingSet, point: Point) -> _Descent:
        """Measure the curvature afresh, and carry the pairs over to the coefficients that may now move."""
        objective = replace(
            working.objective, is_rough=self._is_rough and working.objective.loss.has_rough_pass
        )
        descent, n_scores = _Descent(objective, point), point.coef.shape[1]
        positions = working.columns[descent.shape.positions // n_scores] * n_scores + descent.shape.scores
        positions = np.append(positions, np.arange(-n_scores, 0))
        _, now, before = np.intersect1d(positions, self._positions, assume_unique=True, return_indices=True)
        for old_step, old_change in self._pairs:
            step, change = np.zeros((2, len(positions)))
            step[now], change[now] = old_step[before], old_change[before]
            descent.pairs.append((step, change))
        self._positions = positions
        return descent

    def run(self, working: WorkingSet, point: Point, tol: float, limit: int) -> tuple[Point, float]:
        """Step from a point of the working set, at most `limit` times.

        Stop sooner if its gap is within `tol`, or no step helps. Return the point reached, and that gap.
        """
        last, check = self.count + limit, 0.0
        while self.count < last:
            descent = self._resume(working, point)
            stop = min(last, max(self.count + _FIRST_MEASURE, _MEASURE_GROWTH * self.count))
            while self.count < stop:
                self.count += 1
                is_stuck, self._pairs = not descent.step(), descent.pairs
                if is_stuck or self.count >= min(check, last):
                    gap = descent.polish(tol, self.count <= _QUICK_STEPS)
                    is_last = is_stuck or not gap > _AIM * tol
                    self._is_rough &= not is_last and gap > _ROUGH_GAP
                    if is_last:
                        return descent.here.point, gap
                    check = self.count + math.log(gap / (_AIM * tol))  # the further off, the later
            self._is_rough &= point.value - descent.here.point.value > _ROUGH_NOISE * point.value
            point = descent.here.point
        return point, gap
