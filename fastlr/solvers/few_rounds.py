"""Where to start, and with which method, when each pass over the rows is a round trip to Dask workers."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastlr.data.matrix import CheckedMatrix
from fastlr.objectives.blocks import DaskLoss
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.solvers import auto, newton, quasi_newton
from fastlr.solvers.progress import Ending, Progress, Solution

# Rows for each coefficient. With fewer than the least, the average of local fits saves less than it costs.
_LEAST_ROWS, _AMPLE_ROWS = 10, 64
_LEAST_SAMPLED = 1 / 8  # of a block that has rows to spare
_LOCAL_TOL, _LOCAL_ITERATIONS = 1e-3, 30
_MOST_REMEMBERED = 1 << 22  # coefficients: quasi-Newton keeps 40 such vectors on the client


def _local_fit(whole: Objective, total_weight: float, loss: MemoryLoss) -> tuple[float, np.ndarray | float]:
    """Fit a sample of one block as if it were all the data. Return its weight, and that times its coefficients."""
    n_rows, size = loss.extent.n_rows, (loss.extent.n_columns + 1) * loss.n_scores
    if n_rows < _LEAST_ROWS * size:
        return 0.0, 0.0
    share = max(_LEAST_SAMPLED, _AMPLE_ROWS * size / n_rows)
    rows = np.flatnonzero(np.random.default_rng(loss.seed).random(n_rows) < share)
    matrix = loss.matrix if len(rows) == n_rows else CheckedMatrix(loss.matrix.source[rows], loss.n_threads)
    loss = MemoryLoss(matrix, loss.labels[rows], loss.weight[rows], loss.n_classes, loss.n_threads, loss.seed)
    if not loss.extent.class_totals.all():
        return 0.0, 0.0
    weight = float(loss.extent.class_totals.sum())
    objective = replace(
        whole, loss=loss, l2=whole.l2 * weight / total_weight, l1=whole.l1 * weight / total_weight
    )
    solution = auto.solve(objective, Progress(_LOCAL_TOL, _LOCAL_ITERATIONS))
    return (weight, weight * solution.coef) if solution.ending is Ending.CONVERGED else (0.0, 0.0)


def _average_of_local_fits(objective: Objective, loss: DaskLoss) -> np.ndarray | None:
    """One-shot averaging (Zhang, Duchi and Wainwright, 2013), if the blocks are tall enough for it."""
    size = (loss.extent.n_columns + 1) * loss.extent.n_scores
    if not any(
        block.n_rows >= _LEAST_ROWS * size and block.class_totals.all() for block in loss.block_extents
    ):
        return None
    penalty = replace(objective, loss=None)  # type: ignore[arg-type]
    weight, total = loss.sum_over_blocks(partial(_local_fit, penalty, loss.extent.class_totals.sum()))
    return total / weight if weight else None


def solve(objective: Objective, progress: Progress, solver: str, start: np.ndarray | None) -> Solution:
    """See `auto.solve`. Quasi-Newton takes one round a step, and so fewer in all than conjugate gradients."""
    loss = objective.loss
    assert isinstance(loss, DaskLoss)
    is_affordable = loss.extent.n_columns * loss.extent.n_scores <= _MOST_REMEMBERED
    if solver == "auto" and objective.l2 and is_affordable and not newton.is_exact_step_cheap(objective):
        solver = quasi_newton.NAME
    return auto.solve(
        objective, progress, solver, _average_of_local_fits(objective, loss) if start is None else start
    )
