"""How far an objective with an L1 penalty is above its optimum, judged from its gradient."""

import math
from typing import NamedTuple

import numpy as np

from fastlr.objectives.objective import Objective, Point

NEAR = 0.8  # a zero whose slope is this share of l1 may leave zero as the others move
# Rounding alone keeps the slope of a huge column further from l1 than l1 is from zero. An error in a slope is
# therefore ignored if it costs under `tol` even with the coefficient this many standard units from its optimum.
_REACH = 1e6
_ROUNDING, _CENTRING_ROUNDING = 1e-14, 1e-15
_OFFSET = 1e3  # a column this many spreads from zero blurs every score, as the intercept cancels it
_INTERCEPT_DISTRUST = 1e3  # classes can move together more freely than each one's own curvature says
LEAST_CURVATURE = np.finfo(float).tiny ** 0.5  # so that dividing by it is safe
VARIANCE_ROUNDING = 1e-13  # of the second moment, from which the variance is a difference


class Shape(NamedTuple):
    """How the loss curves around a point, for the coefficients that are not zero or are near leaving it."""

    positions: np.ndarray  # in the flattened coefficients
    scores: np.ndarray  # the score that each belongs to
    centre: np.ndarray  # each one's column mean, weighted by the curvature; zero without an intercept
    curvature: np.ndarray  # for the centred column
    typical_value: np.ndarray  # in the column, by curvature; overstated where values of both signs cancel
    intercept_curvature: np.ndarray
    is_binary: bool  # whether every value in these columns is 0 or 1

    def slopes(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in these coefficients, if their columns were centred, and then in the intercepts."""
        centred = gradient.take(self.positions) - self.centre * gradient[-1].take(self.scores)
        return np.concatenate([centred, gradient[-1]])


def measure_shape(objective: Objective, point: Point, near: float = NEAR) -> Shape:
    """The shape, from one pass over the rows. It leaves out the zeros whose slope is below `near` times l1."""
    sums, squares = objective.loss.moments(point.coef)
    total = np.maximum(sums[-1], LEAST_CURVATURE)
    centres = sums[:-1] * (objective.fit_intercept / total)
    steepness = np.abs(point.gradient[:-1] - centres * point.gradient[-1])
    positions = np.flatnonzero((steepness >= near * objective.l1) | (point.coef[:-1] != 0))
    centre, sums, squares = (part.take(positions) for part in (centres, sums, squares))
    curvature = np.maximum(squares - centre * sums, VARIANCE_ROUNDING * squares + LEAST_CURVATURE**2)
    typical_value = curvature / np.maximum(np.abs(sums), LEAST_CURVATURE)
    is_binary = np.allclose(sums, squares, rtol=VARIANCE_ROUNDING, atol=0)
    return Shape(positions, positions % len(total), centre, curvature, typical_value, total, is_binary)


def violations(w: np.ndarray, slope: np.ndarray, l1: float | np.ndarray) -> np.ndarray:
    """The subgradient nearest to zero, given the `slope` of the smooth terms."""
    return np.where(w == 0, slope - np.clip(slope, -l1, l1), slope + l1 * np.sign(w))


def _rounding(shape: Shape, w: np.ndarray, value: float, tol: float) -> np.ndarray:
    """The error in each slope that is forgiven."""
    totals = shape.intercept_curvature
    is_offset = shape.centre**2 * totals.min() > _OFFSET**2 * shape.curvature
    in_scores = _CENTRING_ROUNDING * np.abs(shape.centre * w).max(initial=0, where=is_offset)
    in_scores *= math.sqrt(min(1.0, totals.max()))  # no row curves more than all do
    in_spreads = max(tol / _REACH, _ROUNDING) * math.sqrt(value) + in_scores
    return in_spreads * np.sqrt(shape.curvature) + _CENTRING_ROUNDING * totals.max() * np.abs(shape.centre)


def _duality_gap(
    objective: Objective, w: np.ndarray, slope: np.ndarray, others: np.ndarray, value: float
) -> float:
    """At the residuals, shrunk until no `slope` of the loss exceeds l1; or, with an L2 part, as they are."""
    l1, l2, penalty, gain = objective.l1, objective.l2, objective.penalty(w), float(slope @ w)
    beyond = np.maximum(np.abs(np.concatenate([slope, others])) - l1, 0)
    shrink = float(beyond.max(initial=0) / (l1 + beyond.max(initial=0)))
    shrunk = penalty + (1 - shrink) * gain + shrink * (value - penalty)
    return min(shrunk, penalty + gain + float(beyond @ beyond) / (2 * l2)) if l2 else shrunk


def _estimate(
    objective: Objective, shape: Shape, w: np.ndarray, error: np.ndarray, others: np.ndarray, value: float
) -> float:
    """The duality gap charges the worst slope's `error` to every coefficient. This charges each its own."""
    l1 = objective.l1
    worst = max(np.abs(error).max(initial=0), np.abs(others).max(initial=l1) - l1)
    if not worst < l1:
        return np.inf
    newton_gain = float(error @ (error / np.maximum(shape.curvature + objective.l2, LEAST_CURVATURE)))
    # Weight can pass between columns without changing the loss. Any coefficient may be wrong by its whole size,
    # those that should shrink may hand it on for as much gain again, and any zero may take over from the largest.
    handed_on = float(np.abs(error) @ np.abs(w) + max(error @ w, 0)) + worst * np.abs(w).max(initial=0)
    # Nearly equal columns can hide a long way to go, on which the loss still cannot fall below zero. Columns of
    # zeros and ones differ by whole rows, whose curvature is about l1 or more if the penalty is to balance them.
    hidden = (worst / l1) ** 2 * value
    if shape.is_binary and not len(others):
        hidden = min(hidden, float(error @ error) / l1)
    return newton_gain + handed_on + hidden


def excess(
    objective: Objective,
    shape: Shape,
    w: np.ndarray,
    slopes: np.ndarray,
    others: np.ndarray,
    value: float,
    tol: float,
) -> float:
    """How far `value` may be above the optimum.

    `w` and `slopes` follow `shape`. `others` are the slopes above l1 in the columns that it does not know.
    """
    slope, intercept_slope = slopes[: len(w)], slopes[len(w) :]
    error, blur = violations(w, slope, objective.l1), _rounding(shape, w, value, tol)
    forgiven = np.clip(error, -blur, blur)
    gap = _duality_gap(objective, w, slope - forgiven - objective.l2 * w, others, value)
    estimate = _estimate(objective, shape, w, error - forgiven, others, value)
    recentring = float(intercept_slope @ (intercept_slope / shape.intercept_curvature))
    return min(gap, estimate) + _INTERCEPT_DISTRUST * recentring
