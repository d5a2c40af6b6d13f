"""The outer loop for penalties with an L1 part.

Each round takes one gradient over all of X, and moves the coefficients of a working set of columns. Narrow X gets
one exact step a round. Otherwise a round takes many secant steps, until those have cost more than exact ones would.
Only the `Loss` protocol is used, so the rows may be anywhere.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlr.objectives.duality import Shape, excess, measure_shape
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers import newton
from fastlr.solvers.l1.exact_steps import ExactSteps
from fastlr.solvers.l1.secant import SecantSteps
from fastlr.solvers.l1.working_set import WorkingSet
from fastlr.solvers.line_search import backtrack
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, Solution, relative_gap

NAME = "proximal-newton"
_WHOLE_PASSES = 6  # exact steps in every column win if each costs under this many gradients
_EXACT_STEPS = 2  # secant steps give way once they have cost as much as this many exact ones
_STEP_FLOPS = 2e7  # Python's part of a secant step takes as long as this many
_ROUND_PASSES = 3  # starting a round takes as long as this many gradients
_ROUND_GROWTH, _MOST_STEPS = 2, 500  # a round may take this many times the secant steps of all before it
_FAR = 1e-2  # a round that leaves this gap in its working set does not pay to measure the whole one
_HARMLESS_RISE = 1e-3  # of tol
_WILD = 1e3  # a model that promises this many times the objective has lost its curvature
_EASING = 10  # a rescue weakens the penalty by this factor at a time
_EASED_TOL, _EASED_ROUNDS = 1e-2, 30  # and goes this far each time
_MAX_IDLE_ROUNDS = 30  # that lower neither the objective nor the gap


class _Outcome(NamedTuple):
    """Where a round ended."""

    point: Point
    excess: float  # over the optimum; infinite if it was not measured
    guess: float = np.inf  # stands in for that in the history


def _search(objective: Objective, point: Point, coef: np.ndarray, slope: float, tol: float) -> Point | None:
    """Large offsets blur the objective, so a last small step may seem to rise. The gap is what judges it."""

    def trial(length: float) -> tuple[float, Point]:
        reached = objective.evaluate(coef if length == 1 else point.coef + length * (coef - point.coef))
        return reached.value, reached

    found = backtrack(trial, point.value * (1 + _HARMLESS_RISE * tol), slope)
    return found[1] if found else None


def _excess(objective: Objective, working: WorkingSet, point: Point, shape: Shape, tol: float) -> float:
    coef, value, gradient = working.restrict(point)
    others = working.outside(point.gradient)
    return excess(objective, shape, coef.take(shape.positions), shape.slopes(gradient), others, value, tol)


def _unseen_gain(objective: Objective, working: WorkingSet, point: Point, coef: np.ndarray) -> float:
    """What the decrement of an exact step to `coef` lacks to be a duality gap.

    Its dual point is the linearised residuals. They must be shrunk if they leave the probabilities' range, or
    give some other column a slope above l1.
    """
    step = coef - point.coef
    beyond = objective.loss.overdraft(point.coef, step)
    if working.objective is not objective:
        slopes = working.outside(point.gradient + objective.hessian_product(point.coef, step))
        beyond += float(np.abs(slopes).max(initial=objective.l1)) - objective.l1
    return 2 * beyond / objective.l1 * point.value


def _exact_round(
    objective: Objective, working: WorkingSet, point: Point, steps: ExactSteps, tol: float, wildest: float
) -> _Outcome | None:
    """Take one exact step, unless it promises over `wildest` times the whole objective."""
    coef, is_exact = steps.propose(point, working.objective.loss, working.columns)
    decrement = np.vdot(point.gradient, point.coef - coef)
    decrement += objective.l1 * (np.abs(point.coef[:-1]) - np.abs(coef[:-1])).sum()
    if decrement > wildest * point.value:
        return None
    bound = np.inf
    if is_exact and decrement <= tol * point.value:
        bound = decrement + _unseen_gain(objective, working, point, coef)
    lower = _search(objective, point, coef, -max(decrement, 0.0), tol) or point
    decrease = point.value - lower.value
    bound -= decrease
    if not is_exact or (bound > tol * lower.value and decrease <= FINEST_GAP * lower.value):
        shape = measure_shape(working.objective, working.restrict(lower))
        bound = min(bound, _excess(objective, working, lower, shape, tol))
    return _Outcome(lower, bound, decrement)


def _secant_flops(working: WorkingSet) -> float:
    return working.objective.loss.pass_flops + _STEP_FLOPS


def _secant_round(
    objective: Objective, working: WorkingSet, point: Point, steps: SecantSteps, tol: float
) -> _Outcome:
    """Take steps for as long as starting a round takes, or for longer than all earlier rounds did."""
    overhead = int(_ROUND_PASSES * objective.loss.pass_flops / _secant_flops(working))
    limit = min(max(_ROUND_PASSES, overhead, _ROUND_GROWTH * steps.count), _MOST_STEPS)
    reached, gap = steps.run(working, working.restrict(point), tol, limit)
    shape = None if gap > max(_FAR, tol) else measure_shape(working.objective, reached)
    point = objective.evaluate(working.widen(reached.coef))
    return _Outcome(
        point, _excess(objective, working, point, shape, tol) if shape else np.inf, gap * point.value
    )


@np.errstate(over="ignore", invalid="ignore")  # a wild step is only rejected
def _take_rounds(objective: Objective, point: Point, progress: Progress, wildest: float = np.inf) -> Solution:
    """Give up, with no gap, at an exact step that is wilder than `wildest`."""
    tol, goal = progress.tol, newton.gap_to_reach(objective, progress.tol)
    working, exact, secant = WorkingSet(objective), ExactSteps(objective), SecantSteps()
    is_narrow = newton.is_exact_step_cheap(objective, _WHOLE_PASSES)
    gap, least_gap, idle_rounds = np.inf, np.inf, 0
    while progress.iterations_left:
        if not is_narrow:
            working.renew(point)
        spent = np.inf if idle_rounds else secant.count * _secant_flops(working)
        if is_narrow or _EXACT_STEPS * newton.exact_flops(working.objective) < spent:
            outcome = _exact_round(objective, working, point, exact, tol, wildest)
        else:
            outcome = _secant_round(objective, working, point, secant, tol)
        if outcome is None:
            progress.record(NAME, point.value, np.inf)
            return Solution(point.coef, np.inf, Ending.SLOW)
        decrease, point = point.value - outcome.point.value, outcome.point
        gap = relative_gap(point.value, outcome.excess)
        is_idle = decrease <= FINEST_GAP * point.value and not gap < least_gap / 2
        least_gap, idle_rounds = min(least_gap, gap), idle_rounds + is_idle
        progress.record(
            NAME, point.value, relative_gap(point.value, outcome.guess) if outcome.excess == np.inf else gap
        )
        if gap <= goal or idle_rounds > _MAX_IDLE_ROUNDS or (is_idle and gap <= tol):
            return progress.conclude(point.coef, gap, Ending.STALLED)
    return progress.conclude(point.coef, gap, Ending.SLOW)


def solve(objective: Objective, point: Point, progress: Progress) -> Solution:
    """Minimise from `point`.

    A weak penalty can let light rows go so wrong that even damped steps need hundreds of rounds to recover.
    The fit then starts again from a strong penalty, and weakens it by stages.
    """
    solution = _take_rounds(objective, point, progress, _WILD)
    if solution.ending is not Ending.SLOW or not progress.iterations_left:
        return solution
    point = objective.evaluate(objective.origin())
    coef, l1 = point.coef, float(np.abs(point.gradient[:-1]).max())
    while (l1 := l1 / _EASING) > max(objective.l1, FINEST_GAP * objective.l2):
        stage = replace(objective, l1=l1)
        coef = _take_rounds(stage, stage.evaluate(coef), Progress(_EASED_TOL, _EASED_ROUNDS)).coef
    return _take_rounds(objective, objective.evaluate(coef), progress)
