"""The maximum of the likelihood to full precision, and the variances that its curvature implies.

Terms are laid out as (classes other than the reference, intercept and then columns).
"""

from typing import NamedTuple

import numpy as np

from fastlr.objectives.cholesky import CONSTANT_BELOW
from fastlr.objectives.duality import LEAST_CURVATURE
from fastlr.objectives.hessian import ExactInverse
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers import newton
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, relative_gap

_MAX_STEPS = 200
_SHRINKAGE = 0.01  # a step that leaves more of the gap than this calls for a new Hessian
_FLAT = 1e-11  # on a unit diagonal, rounding leaves a smaller eigenvalue under five correct digits
# Under separation a variance ends at many times what it was at the origin, and dwarfs its coefficient.
# An outlier does only the first.
_RUNAWAY, _LOST_Z = 1e6, 1e-3


class Spread(NamedTuple):
    """The inverse Hessian's diagonal, for each term."""

    curved: np.ndarray  # from the directions whose curvature can be measured
    flat: np.ndarray  # from the rest, as if they had the least curvature that rounding allows
    rank: int

    @property
    def variance(self) -> np.ndarray:
        return self.curved + self.flat

    @property
    def undetermined(self) -> np.ndarray:
        """Whether the term can change with no effect on the likelihood."""
        return self.flat > self.curved


class Maximum(NamedTuple):
    """Where the likelihood is highest. If it is `separated`, there is no such place."""

    terms: np.ndarray
    value: float
    gap: float
    spread: Spread
    separated: bool
    runaway: np.ndarray  # whether separation drives each term to infinity


def as_terms(coef: np.ndarray, has_intercept: bool, reference: int | None = None) -> np.ndarray:
    """A solver's coefficients with the intercept first, as differences from the `reference` class if given."""
    rows = coef[np.arange(-has_intercept, len(coef) - 1)].T
    if reference is None:
        return rows
    if len(rows) == 1:
        return -rows[0] if reference else rows[0]
    return np.delete(rows - rows[reference], reference, axis=0)


def maximise(objective: Objective, start: Point, reference: int) -> Maximum:
    """Finish an unpenalised fit to full precision, and measure the curvature there."""
    (point, gap), separated = _refine(objective, start), False
    if gap > FINEST_GAP:
        solution = newton.solve(objective, start, Progress(FINEST_GAP, _MAX_STEPS), passes=np.inf)
        point, gap = objective.evaluate(solution.coef), solution.gap
        separated = solution.ending is Ending.SEPARATED
        if not separated:
            point, gap = min(_refine(objective, point), (point, gap), key=lambda reached: reached[1])
    spread = _spread(objective, point.coef, reference)
    terms = as_terms(point.coef, objective.fit_intercept, reference)
    runaway = spread.undetermined | (abs(terms) < _LOST_Z * np.sqrt(spread.variance))
    if runaway.any() and not spread.undetermined.any():
        # Some z is small by chance among many. A variance at the origin is at least one over its curvature.
        curvatures = as_terms(objective.loss.moments(objective.origin())[1], objective.fit_intercept)
        runaway &= spread.variance > _RUNAWAY / np.maximum(curvatures.max(axis=0), LEAST_CURVATURE**2)
    if runaway.any():
        # Collinear columns are flat everywhere; separating ones only once their rows are certain.
        before = _spread(objective, objective.origin(), reference)
        # Rounding caps the variance of a term that has gone flat, so less growth is asked of it.
        growth = np.where(spread.undetermined & ~before.undetermined, _RUNAWAY**0.5, _RUNAWAY)
        runaway &= np.where(before.undetermined, spread.curved, spread.variance) / growth > before.curved
        runaway &= before.curved > 0
    return Maximum(terms, point.value, gap, spread, separated or bool(runaway.any()), runaway)


def _refine(objective: Objective, point: Point) -> tuple[Point, float]:
    """Take steps from one Hessian for as long as they converge fast, and return the last point and its gap.

    Near the optimum this is quicker than Newton's method. It also gets closer where X has large offsets,
    as rounding hides a decrease from a line search long before it spoils the gradient.
    """
    inverse = ExactInverse(objective, point.coef, np.zeros(len(point.coef) - 1))
    step, best = -inverse.apply(point.gradient), (point, np.inf)
    if objective.unseen_gain(point.coef, step):  # far from the optimum, or there is none
        return best
    while (gap := relative_gap(point.value, -float(np.vdot(point.gradient, step)))) < _SHRINKAGE * best[1]:
        if gap <= FINEST_GAP:  # the last step is too short to change the value
            return point._replace(coef=point.coef + step), gap
        best, point = (point, gap), objective.evaluate(point.coef + step)
        step = -inverse.apply(point.gradient)
    return best


def _spread(objective: Objective, coef: np.ndarray, reference: int) -> Spread:
    sums = objective.loss.moments(coef)[0].sum(axis=1)
    curvature = max(sums[-1], LEAST_CURVATURE)
    centre = sums[:-1] * (objective.fit_intercept / curvature)
    hessian = objective.loss.hessian(coef, centre)
    constant = np.flatnonzero(
        hessian.trace(axis1=0, axis2=2).diagonal()[:-1] <= CONSTANT_BELOW * centre**2 * curvature
    )
    hessian[:, constant] = hessian[..., constant] = 0

    scores = np.delete(np.arange(len(hessian)), reference) if len(hessian) > 1 else np.arange(1)
    terms = np.arange(-objective.fit_intercept, len(centre))
    size = len(scores) * len(terms)
    matrix = hessian[np.ix_(scores, terms, scores, terms)].reshape(size, size)
    # A flat column is scaled by its size instead, so that its effect on the intercept shows in any unit.
    sizes = np.tile(np.append(np.where(centre == 0, 1, abs(centre)), 1)[terms], len(scores))
    is_curved = matrix.diagonal() > LEAST_CURVATURE**2
    scale = 1 / np.where(is_curved, np.sqrt(matrix.diagonal()), sizes)
    eigenvalues, directions = np.linalg.eigh(matrix * scale * scale[:, None])

    loadings = (directions * scale[:, None]).reshape(len(scores), len(terms), size)
    if objective.fit_intercept:  # so far it is the intercept at the centre
        loadings[:, 0] -= centre @ loadings[:, 1:]
    is_flat = eigenvalues < _FLAT
    with np.errstate(over="ignore"):
        parts = loadings**2 / np.maximum(eigenvalues, np.finfo(float).eps)
        flat, curved = parts.sum(axis=2, where=is_flat), parts.sum(axis=2, where=~is_flat)
        return Spread(np.where(is_curved.reshape(flat.shape), curved, 0), flat, size - int(is_flat.sum()))
