"""The duality gap of an objective with an L1 penalty.

The dual point is the rows' residuals, moved to sum to zero and then shrunk until no column's slope exceeds
l1. The gap is the sum of the loss's and each coefficient's Fenchel-Young gaps there.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlr.objectives.objective import Objective, Point

# Rounding alone keeps the slope of a huge column further from l1 than l1 is from zero. An error in a slope is
# therefore ignored if it costs under `tol` even with the coefficient this many standard units from its optimum.
_REACH = 1e6
_ROUNDING, _CENTRING_ROUNDING = 1e-14, 1e-15
_OFFSET = 1e3  # a column this many spreads from zero blurs every score, as the intercept cancels it
LEAST_CURVATURE = np.finfo(float).tiny ** 0.5  # so that dividing by it is safe
VARIANCE_ROUNDING = 1e-13  # of the second moment, from which the variance is a difference


class Shape(NamedTuple):
    """How the loss curves around a point, for some coefficients: at least all that are not zero."""

    coordinates: np.ndarray  # flat positions in the coefficients
    centre: np.ndarray  # each one's column mean, weighted by the curvature; zero without an intercept
    curvature: np.ndarray  # for the centred column
    intercept_curvature: np.ndarray
    # Shrinking the residuals by a share e has a divergence of at most (e^2 * first + e * second).
    divergence: tuple[float, float]

    def covering(self, support: np.ndarray) -> "Shape":
        """With any further non-zeros added, as columns about which nothing is known."""
        new = support[~np.isin(support, self.coordinates, kind="table")]
        centre, curvature = (np.pad(known, (0, len(new))) for known in (self.centre, self.curvature))
        return self._replace(coordinates=np.append(self.coordinates, new), centre=centre, curvature=curvature)


def centred_moments(
    sums: np.ndarray, squares: np.ndarray, total: np.ndarray, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and curvatures from the sums of h x, h x^2 and h."""
    centre = sums * (fit_intercept / total)
    return centre, np.maximum(squares - centre * sums, VARIANCE_ROUNDING * squares + LEAST_CURVATURE**2)


def measure_shape(objective: Objective, point: Point) -> Shape:
    """The shape for every coefficient, from one pass over the rows."""
    sums, squares = objective.loss.moments(point.coef)
    total = np.maximum(sums[-1], LEAST_CURVATURE)
    centre, curvature = centred_moments(sums[:-1], squares[:-1], total, objective.fit_intercept)
    loss = point.value - objective.penalty(point.coef[:-1])
    return Shape(np.arange(centre.size), centre.ravel(), curvature.ravel(), total, (0.0, loss))


def _violations(w: np.ndarray, slope: np.ndarray, l1: float) -> np.ndarray:
    """The subgradient nearest to zero, given the `slope` of the smooth terms."""
    return np.where(w == 0, slope - np.clip(slope, -l1, l1), slope + l1 * np.sign(w))


def excess(
    objective: Objective,
    shape: Shape,
    w: np.ndarray,
    slope: np.ndarray,
    intercept_slope: np.ndarray,
    others: np.ndarray,
    value: float,
    tol: float,
) -> float:
    """Bound how far `value` is above the optimum.

    `w` and the loss's centred `slope` follow `shape.coordinates`. `others` are the slopes of the other zeros.
    """
    l1, l2 = objective.l1, objective.l2
    is_offset = shape.centre**2 * shape.intercept_curvature.min() > _OFFSET**2 * shape.curvature
    score_rounding = _CENTRING_ROUNDING * np.abs(shape.centre * w).max(initial=0, where=is_offset)
    score_rounding *= math.sqrt(min(1.0, shape.intercept_curvature.max()))  # no row curves more than all do
    blur = (max(tol / _REACH, _ROUNDING) * math.sqrt(value) + score_rounding) * np.sqrt(shape.curvature)
    blur += _CENTRING_ROUNDING * shape.intercept_curvature.max() * np.abs(shape.centre)
    slope = slope - np.clip(_violations(w, slope + l2 * w, l1), -blur, blur)
    steepness = np.abs(np.concatenate([slope, others]))
    beyond = steepness[steepness > l1] - l1
    recentring = float(intercept_slope @ (intercept_slope / shape.intercept_curvature))
    penalty, gain = objective.penalty(w), float(slope @ w)

    shrink = float(1 - l1 / steepness.max(initial=l1))
    quadratic, linear = shape.divergence
    divergence = (math.sqrt(recentring) + shrink * math.sqrt(quadratic)) ** 2 + shrink * linear
    shrunk = penalty + (1 - shrink) * gain + divergence
    return min(shrunk, penalty + gain + float(beyond @ beyond) / (2 * l2) + recentring) if l2 else shrunk
