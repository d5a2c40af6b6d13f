"""Newton's method, the solver of last resort: it handles any scaling, and no penalty.

Steps come from the whole Hessian when that is cheap, and otherwise from preconditioned conjugate gradients.
The Newton decrement, -gradient . step, bounds the gap (see `Objective.unseen_gain` for when it does not).
"""

import numpy as np

from fastlr.objectives.hessian import ExactInverse
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.preconditioner import Preconditioner
from fastlr.solvers.line_search import search
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, Solution, relative_gap

NAME = "newton"
_TINY_FLOPS = 3e6  # a step this cheap takes microseconds, so the fit runs on to full precision
_FREE_FLOPS = 1e8
_MOST_EXACT_COEFFICIENTS = 4096  # the Hessian then takes 128 MiB
_STEEP = 0.3  # along a loss's exponential tail, a Newton step leaves 1/e of the slope
_FORCING = 0.15  # the residual that conjugate gradients may leave, relative to the gradient
_MAX_PRODUCTS = 1000
_DISTRUST = 1e5  # the preconditioner is taken to overstate no curvature by more than this
_MAX_IDLE_STEPS = 60  # steps that lower the objective by no more than rounding


def exact_flops(objective: Objective) -> float:
    """The cost of a step from the whole Hessian; infinite if that would not fit in memory."""
    extent = objective.loss.extent
    size = (extent.n_columns + 1) * extent.n_scores
    return (extent.n_rows + size) * size**2 if size <= _MOST_EXACT_COEFFICIENTS else np.inf


def is_exact_step_cheap(objective: Objective, passes: float = 1.0) -> bool:
    """Whether a step from the whole Hessian costs no more than `passes` gradients."""
    return exact_flops(objective) <= _FREE_FLOPS + passes * objective.loss.pass_flops


class _Steps:
    """Finds Newton steps, spending more on the Hessian's structure as conjugate gradients get slower."""

    def __init__(self, objective: Objective, passes: float) -> None:
        self.objective, self.passes = objective, passes
        self.centre = np.zeros(objective.loss.extent.n_columns)

    @property
    def are_exact(self) -> bool:
        return is_exact_step_cheap(self.objective, self.passes)

    def find(self, point: Point, enough: float) -> tuple[np.ndarray, float, float]:
        """Return a step, a bound on the decrement, and a duality gap that may be infinite.

        A decrement below `enough` would end the fit, so it is measured with more care.
        """
        if self.are_exact:
            inverse = ExactInverse(self.objective, point.coef, self.centre)
            self.centre, step = inverse.centre, -inverse.apply(point.gradient)
            return step, -float(np.vdot(point.gradient, step)), np.inf
        preconditioner = Preconditioner(self.objective, point.coef, self.passes / 3)
        duality_gap = preconditioner.duality_gap(point.gradient)
        step, residual = np.zeros_like(point.coef), -point.gradient
        direction = preconditioner.apply(residual)
        size = first_size = float(np.vdot(residual, direction))
        decrement, missed = 0.0, min(2 * duality_gap, _DISTRUST * size)
        for products in range(1, _MAX_PRODUCTS + 1):
            bent = self.objective.hessian_product(point.coef, direction)
            curvature = float(np.vdot(direction, bent))
            if not curvature > 0 < size:
                break
            length = size / curvature
            step += length * direction
            residual -= length * bent
            decrement += length * size
            preconditioned = preconditioner.apply(residual)
            size, last_size = float(np.vdot(residual, preconditioned)), size
            self.passes = max(self.passes, products)
            if size <= _FORCING**2 * first_size or products == _MAX_PRODUCTS:
                missed = min(2 * preconditioner.duality_gap(residual), _DISTRUST * abs(size))
                if decrement > enough or decrement + missed <= enough or duality_gap <= enough:
                    break
            direction *= size / last_size
            direction += preconditioned
        return step, decrement + missed, duality_gap


def solve(objective: Objective, point: Point, progress: Progress, passes: float = 1.0) -> Solution:
    """Minimise from `point`. `passes` says how many gradients a step is expected to be worth."""
    goal = FINEST_GAP if exact_flops(objective) <= _TINY_FLOPS else progress.tol
    steps, gap, idle_steps = _Steps(objective, passes), np.inf, 0
    while progress.iterations_left:
        step, decrement, duality_gap = steps.find(point, goal * point.value / (1 + goal))
        excess = decrement
        if gap > progress.tol and decrement <= progress.tol * point.value < duality_gap:
            excess += objective.unseen_gain(point.coef, step)
        excess = min(excess, duality_gap)
        lower = search(objective, point, step, _STEEP)
        decrease = point.value - lower.value if lower else 0.0
        point = lower or point
        gap = relative_gap(point.value, excess - decrease)
        idle_steps += decrease <= FINEST_GAP * point.value
        is_stuck = lower is None or idle_steps > _MAX_IDLE_STEPS
        if not objective.l2:
            # Either every row is predicted with near certainty, or the loss has stopped falling while
            # some rows' probabilities still head for zero.
            flat = FINEST_GAP if steps.are_exact else progress.tol**2
            runs_away = excess == np.inf and (is_stuck or decrement <= flat * point.value)
            if runs_away or point.value <= min(progress.tol, 0.1) * objective.loss.extent.least_weight:
                gap = relative_gap(point.value, decrement) if runs_away else np.inf
                progress.record(NAME, point.value, gap)
                return Solution(point.coef, gap, Ending.SEPARATED)
        progress.record(NAME, point.value, gap)
        if gap <= goal or is_stuck or (idle_steps and gap <= progress.tol):
            return progress.conclude(point.coef, gap, Ending.STALLED)
    return progress.conclude(point.coef, gap, Ending.SLOW)
