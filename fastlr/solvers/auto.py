"""The one table that chooses a method, and the hand-over from a slow one to the next."""

import numpy as np

from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.preconditioner import block_width
from fastlr.solvers import dual, newton, quasi_newton
from fastlr.solvers.l1 import proximal
from fastlr.solvers.progress import Ending, Progress, Solution

SOLVERS = ("auto", dual.NAME, newton.NAME, quasi_newton.NAME)

# Stiffness is the mean of C * weight * |x|^2, and the dual needs about one more epoch for each unit of it
# unless the classes separate well. On narrow data it must be sure of a few epochs; on wide data it is worth a try.
_EASY_STIFFNESS, _HOPELESS_STIFFNESS = 4, 1e7
_EASY_EPOCHS = 8
_DUAL_BYTES = 1 << 30  # its rows x classes residuals may take this, or twice the size of X
_FLOAT32_SAFE = 1e20
_QUASI_NEWTON_STEPS = (25, 300)


def _stiffness(objective: Objective) -> float:
    """Infinite where dual ascent cannot run."""
    loss = objective.loss
    if not (isinstance(loss, MemoryLoss) and 1 / _FLOAT32_SAFE < objective.l2 < _FLOAT32_SAFE):
        return np.inf
    if 4 * loss.extent.n_rows * loss.n_scores > max(_DUAL_BYTES, 2 * loss.extent.nbytes):
        return np.inf
    return float(np.einsum("i,i", loss.weight, loss.matrix.squared_norms)) / (
        loss.extent.n_rows * objective.l2
    )


def _plan(objective: Objective, solver: str) -> tuple[float, bool]:
    """How many epochs to allow dual ascent, and whether quasi-Newton comes next. Newton always comes last."""
    if solver == newton.NAME or (solver == "auto" and newton.is_exact_step_cheap(objective)):
        return 0, False
    if solver == quasi_newton.NAME:
        return 0, True
    is_narrow = objective.loss.extent.n_columns <= block_width(objective, quasi_newton.BUILD_PASSES)
    stiffness = _stiffness(objective)
    if is_narrow and solver == "auto":
        return _EASY_EPOCHS if stiffness <= _EASY_STIFFNESS else 0, True
    return dual.patience(objective) if stiffness <= _HOPELESS_STIFFNESS else 0, is_narrow


def _quasi_newton_steps(objective: Objective) -> int:
    """As many as cost the same as a few exact Newton steps."""
    return int(np.clip(5 * newton.exact_flops(objective) / objective.loss.pass_flops, *_QUASI_NEWTON_STEPS))


def _better_than_origin(objective: Objective, coef: np.ndarray | None) -> Point | None:
    if coef is None:
        return None
    with np.errstate(all="ignore"):
        point = objective.evaluate(coef)
    return point if point.value < objective.origin_value() else None


def solve(
    objective: Objective, progress: Progress, solver: str = "auto", start: np.ndarray | None = None
) -> Solution:
    """Minimise the objective, from `start` if that helps. A named `solver` only says which method goes first."""
    point, passes = _better_than_origin(objective, start), 1.0
    if objective.l1:
        point = point or objective.evaluate(objective.origin())
        return proximal.solve(objective, point, progress)
    dual_epochs, uses_quasi_newton = _plan(objective, solver)
    if dual_epochs:
        solution = dual.solve(objective, point, progress, dual_epochs)
        if solution.ending is Ending.CONVERGED:
            return solution
        reached = _better_than_origin(objective, solution.coef)
        point = min(filter(None, (point, reached)), key=lambda known: known.value, default=None)
        if not progress.iterations_left:
            return solution._replace(coef=point.coef if point else objective.origin())
    point = point or objective.evaluate(objective.origin())
    if uses_quasi_newton:
        solution = quasi_newton.solve(objective, point, progress, _quasi_newton_steps(objective))
        if solution.ending is Ending.CONVERGED or not progress.iterations_left:
            return solution
        point, passes = objective.evaluate(solution.coef), 2 * quasi_newton.BUILD_PASSES
    return newton.solve(objective, point, progress, passes)
