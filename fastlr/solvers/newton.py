"""Newton's method, the solver of last resort: it handles any scaling, and no penalty.

Steps come from the whole Hessian when that is cheap, and otherwise from preconditioned conjugate gradients.
The Newton decrement, -gradient . step, bounds the gap (see `Objective.unseen_gain` for when it does not).
"""

import numpy as np

from fastlr.objectives.cholesky import DISTRUST
from fastlr.objectives.hessian import ExactInverse
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.preconditioner import Preconditioner
from fastlr.objectives.vectors import add_scaled
from fastlr.solvers.line_search import search
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, Solution, relative_gap

NAME = "newton"
_GATHER_FLOPS = 150  # copying one value for BLAS takes as long as this many
_TINY_FLOPS = 1e7  # a step this cheap takes microseconds, so the fit runs on to full precision
_TINY_GAP = 1e-8  # a bound from before the last step, which squares it
_POLISHED = 1e-6  # from this gap on, the Hessian has all but stopped changing
_FREE_FLOPS = 1.5e8  # a millisecond: the other methods spend as much on Python alone
_MOST_EXACT_COEFFICIENTS = 4096  # the Hessian then takes 128 MiB
_STEEP = 0.2  # well below the 1/e of the slope that a Newton step leaves on a loss's exponential tail
_FORCING = 0.15  # the residual that conjugate gradients may leave, relative to the gradient
# Products for one step. In between, a threefold rise is the sign to buy a better preconditioner instead.
_PATIENT_PRODUCTS, _MOST_PRODUCTS = 30, 1000
# Among many rare columns, most directions have only the penalty's curvature, and a diagonal preconditioner
# spreads that one eigenvalue over many. A ridge gathers them again, which pays only when steps take many products.
_PRODUCTS_PER_RIDGE, _MOST_RIDGE = 6, 30
_SHORT = 0.9  # a step that is cut to this length has met rows that its Hessian did not see
_BLOCKED = 1e-3  # on a tiny problem only a step this short is worth the damping
_NEAR, _ARRIVED = 3, 0.05  # times tol: damping ends when a whole step, or any step, promises this little
_BARRIER = 30  # more keeps steps further from the rows' boundaries, and shorter
_FLAT, _RUNAWAY_STEPS = 0.1, 3  # this many inexact steps in a row, each gaining under this share of tol
_MAX_IDLE_STEPS = 30  # steps in a row that lower the objective by no more than rounding


def exact_flops(objective: Objective, n_columns: int | None = None) -> float:
    """The cost of a step from the Hessian of all columns, or `n_columns`; infinite if that would not fit in memory."""
    extent = objective.loss.extent
    size = ((n_columns or extent.n_columns) + 1) * extent.n_scores
    flops = extent.n_rows * size * (size + _GATHER_FLOPS) + size**3
    return flops if size <= _MOST_EXACT_COEFFICIENTS else np.inf


def _is_tiny(objective: Objective) -> bool:
    return exact_flops(objective) <= _TINY_FLOPS


def gap_to_reach(objective: Objective, tol: float) -> float:
    """`tol`, or less where steps cost next to nothing."""
    return min(tol, _TINY_GAP) if _is_tiny(objective) else tol


def is_exact_step_cheap(objective: Objective, passes: float = 1.0) -> bool:
    """Whether a step from the whole Hessian costs no more than `passes` gradients."""
    return exact_flops(objective) <= _FREE_FLOPS + passes * objective.loss.pass_flops


class _Steps:
    """Finds Newton steps, spending more on the Hessian's structure as conjugate gradients get slower."""

    def __init__(self, objective: Objective, passes: float) -> None:
        self.objective, self.passes = objective, passes
        self.centre = np.zeros(objective.loss.extent.n_columns)
        self.are_exact = False  # once they are, they stay so
        self._inverse: ExactInverse | None = None

    def find(
        self, point: Point, enough: float, only_polishes: bool = False
    ) -> tuple[np.ndarray, float, float]:
        """Return a step, a bound on the decrement, and a duality gap that may be infinite.

        A decrement below `enough` would end the fit, so it is measured with more care. A fit that
        `only_polishes` is so near the optimum that the last Hessian still serves.
        """
        self.are_exact = self.are_exact or is_exact_step_cheap(self.objective, self.passes)
        if not self.are_exact:
            ridge = np.clip(self.passes / _PRODUCTS_PER_RIDGE, 1, _MOST_RIDGE)
            preconditioner = Preconditioner(self.objective, point.coef, self.passes / 3, ridge=ridge)
            return self._conjugate_gradients(point, enough, preconditioner)
        if not (only_polishes and self._inverse and self._inverse.is_resolved):
            self._inverse = ExactInverse(self.objective, point.coef, self.centre)
        inverse = self._inverse
        self.centre, step = inverse.centre, -inverse.apply(point.gradient)
        decrement = -float(np.vdot(point.gradient, step))
        may_be_last = decrement <= enough and not inverse.is_resolved
        if may_be_last and self.objective.unseen_gain(point.coef, step) <= enough:
            # Forming the Hessian rounded away some curvature. Products with it are more exact.
            return self._conjugate_gradients(point, enough, inverse)
        return step, decrement, np.inf

    def _conjugate_gradients(
        self, point: Point, enough: float, inverse: Preconditioner | ExactInverse
    ) -> tuple[np.ndarray, float, float]:
        duality_gap, n_threads = inverse.duality_gap(point.gradient), self.objective.loss.n_threads
        step, residual = np.zeros_like(point.coef), -point.gradient
        direction = inverse.apply(residual)
        size = first_size = float(np.vdot(residual, direction))
        decrement, missed = 0.0, inverse.decrement_bound(residual, size)
        most = int(np.clip(3 * self.passes, _PATIENT_PRODUCTS, _MOST_PRODUCTS))
        for products in range(1, most + 1):
            bent = self.objective.hessian_product(point.coef, direction)
            curvature = float(np.vdot(direction, bent))
            if not curvature > 0 < size:
                break
            length = size / curvature
            if missed <= enough and length > DISTRUST:  # only rounding is left to chase
                break
            add_scaled(step, length, direction, n_threads)
            add_scaled(residual, -length, bent, n_threads)
            decrement += length * size
            preconditioned = inverse.apply(residual)
            size, last_size = float(np.vdot(residual, preconditioned)), size
            self.passes = max(self.passes, products)
            is_close = size <= _FORCING**2 * first_size or products == most
            if is_close or decrement + size <= enough:
                missed = inverse.decrement_bound(residual, size)
                if decrement + missed <= enough or (is_close and not decrement <= enough < duality_gap):
                    break
            add_scaled(direction, 1.0, preconditioned, n_threads, keep=size / last_size)
        return step, decrement + missed, duality_gap


def _descend_damped(steps: _Steps, point: Point, lower: Point, step: np.ndarray, progress: Progress) -> Point:
    """Go on from a `step` that was cut short, with steps that foresee what cut it. They vouch for no gap."""
    objective, again = steps.objective, False
    extent = objective.loss.extent
    while progress.iterations_left > 1:
        length, promised = _length(point, lower, step), -float(np.vdot(point.gradient, step))
        if promised <= (_NEAR if length > _SHORT else _ARRIVED) * progress.tol * lower.value:
            break
        barrier = (
            _BARRIER * promised * min(length, 1) / (extent.class_totals.sum() * len(extent.class_totals))
        )
        objective.loss.damp(lower.coef, step, length, barrier, again)
        point, again, step = lower, True, steps.find(lower, 0.0)[0]
        reached = search(objective, point, step, _STEEP)
        if reached is None or not reached.value < point.value:
            return point._replace(coef=point.coef.copy())  # new coefficients are not damped
        lower = reached
        progress.record(NAME, lower.value, relative_gap(lower.value, -float(np.vdot(point.gradient, step))))
    return lower


def _length(point: Point, lower: Point, step: np.ndarray) -> float:
    """How many times `step` led from `point` to `lower`."""
    longest = np.abs(step).argmax()
    return float((lower.coef.flat[longest] - point.coef.flat[longest]) / step.flat[longest])


class _Runaway:
    """Watches a fit with no penalty for a loss that has stopped falling while some probabilities head for zero."""

    def __init__(self, steps: _Steps, tol: float) -> None:
        self._steps, self._tol, self._flat_steps = steps, tol, 0

    def is_seen(self, point: Point, step: np.ndarray, decrease: float, gap: float, is_spent: bool) -> bool:
        """`is_spent` says that a step hid an unbounded gain, and yet gained nothing."""
        objective = self._steps.objective
        if point.value <= min(self._tol, 0.1) * objective.loss.extent.least_weight:
            return True
        if self._steps.are_exact:
            return is_spent
        # Inexact steps would take very long to get as flat as exact ones.
        is_flat = decrease <= _FLAT * self._tol * objective.origin_value() and gap > self._tol
        self._flat_steps = self._flat_steps + 1 if is_flat and objective.unseen_gain(point.coef, step) else 0
        return self._flat_steps >= _RUNAWAY_STEPS


def solve(objective: Objective, point: Point, progress: Progress, passes: float = 1.0) -> Solution:
    """Minimise from `point`. `passes` says how many gradients a step is expected to be worth."""
    goal, short = gap_to_reach(objective, progress.tol), _BLOCKED if _is_tiny(objective) else _SHORT
    steps, gap, idle_steps = _Steps(objective, passes), np.inf, 0
    runaway = _Runaway(steps, progress.tol)
    while progress.iterations_left:
        enough = progress.tol * point.value / (1 + progress.tol)
        step, decrement, duality_gap = steps.find(
            point, enough, only_polishes=gap <= min(progress.tol, _POLISHED)
        )
        unseen = 0.0
        if decrement <= enough < duality_gap and gap > progress.tol:
            unseen = objective.unseen_gain(point.coef, step)
        before, lower = point, search(objective, point, step, _STEEP, by_slope=unseen > enough)
        point = lower or point
        decrease = before.value - point.value
        idle_steps = idle_steps + 1 if decrease <= FINEST_GAP * point.value else 0
        is_stuck = lower is None or idle_steps > _MAX_IDLE_STEPS
        # A row that was hiding something would have shown it by the time that the fit is stuck.
        excess = min(max(decrement, decrease) + (0.0 if is_stuck else unseen), duality_gap)
        gap = relative_gap(point.value, excess)
        is_spent = unseen == np.inf and (is_stuck or max(decrement, decrease) <= FINEST_GAP * point.value)
        if not objective.l2 and runaway.is_seen(point, step, decrease, gap, is_spent):
            progress.record(NAME, point.value, np.inf)
            return Solution(point.coef, np.inf, Ending.SEPARATED)
        progress.record(NAME, point.value, gap)
        if gap <= goal or is_stuck or (idle_steps and gap <= progress.tol):
            return progress.conclude(point.coef, gap, Ending.STALLED)
        if objective.l2 and _length(before, point, step) <= short:
            point = _descend_damped(steps, before, point, step, progress)
    return progress.conclude(point.coef, gap, Ending.SLOW)
