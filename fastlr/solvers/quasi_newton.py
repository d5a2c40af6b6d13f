"""L-BFGS (Liu and Nocedal, 1989), for data narrow enough that the preconditioner covers every column.

The preconditioner is its initial matrix, and is rebuilt at growing intervals as the curvature settles.
"""

from collections import deque

import numpy as np

from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.preconditioner import Preconditioner
from fastlr.solvers.line_search import search
from fastlr.solvers.progress import Ending, Progress, Solution, relative_gap

NAME = "quasi-newton"
BUILD_PASSES = 64  # the most that one preconditioner may cost, in gradients
_MEMORY = 20
_FIRST_REBUILD, _REBUILD_GROWTH = 3, 2.5
_STEEP = 0.6
_DISTRUST = 8  # the gap has been seen at up to half this many times the decrement of the L-BFGS model
_MOST_DOUBTS, _STRICTER = (
    3,
    0.1,
)  # after a failed last check, go on to this share of the estimate and try again
_MOST_OVERSTATED = 100  # curvature that has fallen further leaves its column all but frozen

Pair = tuple[np.ndarray, np.ndarray, float]  # a step, the change in the gradient, and their product


def _direction(gradient: np.ndarray, pairs: deque[Pair], preconditioner: Preconditioner) -> np.ndarray:
    """The two-loop recursion."""
    rest, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(np.vdot(step, rest) / curvature)
        rest -= shares[-1] * change
    direction = preconditioner.apply(rest)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / np.vdot(change, preconditioner.apply(change))
    for step, change, curvature in pairs:
        direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
    return direction


def _trend(values: list[float]) -> float:
    """The decrease still to come if it goes on shrinking as it did over the last half of the fit, with a margin.

    The margin grows with the length of the fit, since slow fits tend to slow down further.
    """
    window = max(1, len(values) // 4)
    if len(values) <= 2 * window:
        return np.inf
    earlier, later = values[-1 - 2 * window] - values[-1 - window], values[-1 - window] - values[-1]
    return (2 + len(values) / 30) * later * later / (earlier - later) if earlier > later else np.inf


def _hidden_excess(objective: Objective, point: Point, used: Preconditioner) -> float:
    """What a model built from past curvature can miss: a column whose curvature has gone, or is going."""
    fresh = Preconditioner(objective, point.coef, passes=0)
    if used.overstatement(fresh) > _MOST_OVERSTATED:
        return np.inf
    unseen = objective.unseen_gain(point.coef, -fresh.apply(point.gradient))
    return _DISTRUST * fresh.best_single_gain(point.gradient) + unseen


def solve(objective: Objective, point: Point, progress: Progress, limit: int) -> Solution:
    """Minimise from `point`. Give up after `limit` steps, or where only Newton's method can vouch for the gap."""
    pairs: deque[Pair] = deque(maxlen=_MEMORY)
    values, dtype, rebuild, last_decrement = [point.value], np.float32, 0.0, np.inf
    doubts = 0
    for iteration in range(min(limit, max(1, progress.iterations_left // 2))):
        if iteration >= rebuild:
            preconditioner = Preconditioner(objective, point.coef, BUILD_PASSES + iteration, dtype)
            dtype, rebuild = preconditioner.dtype, max(_FIRST_REBUILD, _REBUILD_GROWTH * iteration)
            pairs.clear()
        direction = _direction(point.gradient, pairs, preconditioner)
        decrement = -float(np.vdot(point.gradient, direction))
        lower = search(objective, point, direction, _STEEP)
        if lower is not None:
            step, change = lower.coef - point.coef, lower.gradient - point.gradient
            if (curvature := float(np.vdot(step, change))) > 0:
                pairs.append((step, change, curvature))
            point = lower
        values.append(point.value)

        gap = relative_gap(point.value, preconditioner.duality_gap(point.gradient))
        excess = max(_DISTRUST * max(decrement, last_decrement / 2), _trend(values))
        estimate, last_decrement = relative_gap(point.value, excess), decrement
        seems_done = estimate <= progress.tol * _STRICTER**doubts and gap > progress.tol
        if seems_done and objective.l2 and preconditioner.is_complete:
            gap = relative_gap(point.value, max(excess, _hidden_excess(objective, point, preconditioner)))
            doubts += 1
            seems_done = doubts > _MOST_DOUBTS or gap == np.inf
        progress.record(NAME, point.value, gap if gap <= progress.tol else min(gap, estimate))
        separates = not objective.l2 and point.value < objective.loss.extent.least_weight
        if gap <= progress.tol or seems_done or separates or lower is None:
            break
    return progress.conclude(point.coef, gap, Ending.SLOW)
