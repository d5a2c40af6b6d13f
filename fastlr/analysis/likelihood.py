"""The maximum of the likelihood to full precision, and the variances that its curvature implies.

Terms are laid out as (classes other than the reference, intercept and then columns).
"""

from typing import NamedTuple

import numpy as np

from fastlr.objectives.cholesky import CONSTANT_BELOW
from fastlr.objectives.hessian import ExactInverse
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers import newton
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, Solution, relative_gap

_MAX_STEPS = 200
_NEAR_GAP, _BLIND_STEPS = 1e-6, 2  # from this near, Newton's steps need no line search, and two are enough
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
    """Finish an unpenalised fit with exact Newton steps, and measure the curvature there."""
    progress = Progress(FINEST_GAP, _MAX_STEPS)
    solution = newton.solve(objective, start, progress, passes=np.inf)
    if solution.ending is Ending.STALLED and solution.gap <= _NEAR_GAP:
        solution = _step_blindly(objective, solution)
    spread = _spread(objective, solution.coef, reference)
    terms = as_terms(solution.coef, objective.fit_intercept, reference)
    separated = solution.ending is Ending.SEPARATED
    runaway = spread.undetermined | (abs(terms) < _LOST_Z * np.sqrt(spread.variance))
    if runaway.any():
        # Collinear columns are flat everywhere; separating ones only once their rows are certain.
        before = _spread(objective, objective.origin(), reference)
        runaway &= np.where(before.undetermined, spread.curved, spread.variance) / _RUNAWAY > before.curved
        runaway &= before.curved > 0
        separated = separated or bool(runaway.any())
    return Maximum(terms, progress.history[-1].objective, solution.gap, spread, separated, runaway)


def _step_blindly(objective: Objective, solution: Solution) -> Solution:
    """With large offsets in X, rounding hides a decrease from the line search long before it spoils the gradient."""
    coef, centre = solution.coef, np.zeros(len(solution.coef) - 1)
    for _ in range(_BLIND_STEPS):
        point, inverse = objective.evaluate(coef), ExactInverse(objective, coef, centre)
        step, centre = inverse.apply(point.gradient), inverse.centre
        if not (gap := relative_gap(point.value, float(np.vdot(point.gradient, step)))) <= 2 * solution.gap:
            break
        coef = coef - step
        solution = solution._replace(coef=coef, gap=gap)
    return solution


def _spread(objective: Objective, coef: np.ndarray, reference: int) -> Spread:
    sums = objective.loss.moments(coef)[0].sum(axis=1)
    curvature = max(sums[-1], np.finfo(float).tiny ** 0.5)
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
    is_curved = matrix.diagonal() > np.finfo(float).tiny ** 0.9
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
