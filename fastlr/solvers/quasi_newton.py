"""L-BFGS (Liu and Nocedal, 1989), for data narrow enough that the preconditioner covers every column.

The preconditioner is its initial matrix, and is rebuilt at growing intervals as the curvature settles.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from fastlr.objectives.diagonal import Diagonal
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.preconditioner import Preconditioner
from fastlr.solvers.line_search import search
from fastlr.solvers.progress import Ending, Progress, Solution, relative_gap
from fastlr.solvers.two_loop import Pair, two_loop

NAME = "quasi-newton"
BUILD_PASSES = 64  # the most that one preconditioner may cost, in gradients
_MEMORY = 20
_FIRST_REBUILD, _REBUILD_GROWTH = 3, 2.5
_LONGEST_WAIT = 30  # steps between rebuilds: in a fit this long, the curvature has not settled
_STEEP = 0.6
_DISTRUST = 8  # the gap has been seen at up to half this many times the decrement of the L-BFGS model
# After a failed last check, go on to this share of the estimate and try again, this many times.
_STRICTER, _MOST_DOUBTS = 0.1, 3
_SECANT_SHORTFALL = 1.5  # on a loss's exponential tail, Newton's step is this many times the secant's
_MOST_OVERSTATED = 100  # curvature that has fallen further leaves its column all but frozen
# Rough passes serve until the gap is this small, or a step gains only this share of the objective.
_ROUGH_GAP, _ROUGH_GAIN = 1e-3, 1e-5


def _trend(values: list[float]) -> float:
    """The decrease still to come if it goes on shrinking as it did over the last half of the fit, with a margin.

    The margin grows with the length of the fit, since slow fits tend to slow down further.
    """
    window = max(1, len(values) // 4)
    if len(values) <= 2 * window:
        return np.inf
    earlier, later = values[-1 - 2 * window] - values[-1 - window], values[-1 - window] - values[-1]
    return (2 + len(values) / 30) * later * later / (earlier - later) if earlier > later else np.inf


def _hidden_excess(objective: Objective, point: Point, used: Preconditioner, step: np.ndarray) -> float:
    """What a model built from past curvature can miss: a direction whose curvature has gone, or is going.

    Single columns are tried, and the last `step`, which finds it where it lies between several.
    """
    fresh = Diagonal(objective, point.coef)
    inverse, used_inverse = fresh.inverse(), used.diagonal.inverse()[:, : point.coef.shape[1]]
    if np.any((inverse > _MOST_OVERSTATED * used_inverse) & (used_inverse > 0)):
        return np.inf
    best_single_gain = float(np.max(fresh.centred(point.gradient) ** 2 * inverse)) / 2
    probes = (-fresh.solve(point.gradient, inverse), _SECANT_SHORTFALL * step)
    return _DISTRUST * best_single_gain + max(objective.unseen_gain(point.coef, probe) for probe in probes)


def solve(objective: Objective, point: Point, progress: Progress, limit: int) -> Solution:
    """Minimise from `point`. Give up after `limit` steps, or where only Newton's method can vouch for the gap."""
    pairs: deque[Pair] = deque(maxlen=_MEMORY)
    values, dtype, rebuild, last_decrement = [point.value], np.float32, 0.0, np.inf
    objective, doubts = replace(objective, is_rough=objective.loss.has_rough_pass), 0
    for iteration in range(min(limit, max(1, progress.iterations_left // 2))):
        if iteration >= rebuild:
            preconditioner = Preconditioner(objective, point.coef, BUILD_PASSES + iteration, dtype)
            rebuild = np.clip(_REBUILD_GROWTH * iteration, _FIRST_REBUILD, iteration + _LONGEST_WAIT)
            dtype = preconditioner.dtype
            pairs.clear()
        direction = two_loop(point.gradient, pairs, preconditioner.apply)
        decrement = -float(np.vdot(point.gradient, direction))
        lower = search(objective, point, direction, _STEEP)
        if lower is None:
            progress.record(NAME, point.value, np.inf)
            return Solution(point.coef, np.inf, Ending.SLOW)
        step, change, point = lower.coef - point.coef, lower.gradient - point.gradient, lower
        if (curvature := float(np.vdot(step, change))) > 0:
            pairs.append((step, change, curvature))
        values.append(point.value)

        excess = max(_DISTRUST * max(decrement, last_decrement / 2), _trend(values))
        estimate, last_decrement = relative_gap(point.value, excess), decrement
        gap, seems_done = relative_gap(point.value, preconditioner.duality_gap(point.gradient)), False
        if objective.is_rough:
            estimate, gap = min(estimate, gap), np.inf
            if estimate <= _ROUGH_GAP or values[-2] - point.value <= _ROUGH_GAIN * point.value:
                objective = replace(objective, is_rough=False)
        else:
            seems_done = estimate <= progress.tol * _STRICTER**doubts and gap > progress.tol
        if seems_done and objective.l2 and preconditioner.is_complete:
            gap = relative_gap(
                point.value, max(excess, _hidden_excess(objective, point, preconditioner, step))
            )
            doubts += 1
            seems_done = doubts > _MOST_DOUBTS or gap == np.inf
        progress.record(NAME, point.value, gap if gap <= progress.tol else min(gap, estimate))
        separates = not objective.l2 and point.value < objective.loss.extent.least_weight
        if gap <= progress.tol or seems_done or separates:
            break
    return progress.conclude(point.coef, gap, Ending.SLOW)
