"""Working-set proximal Newton, for penalties with an L1 part (after Yuan, Ho and Lin, 2012).

Each round takes one gradient over all rows, picks the coefficients that are or may become non-zero, and has
an `Improver` move those. It stops on a duality gap. Only the `Loss` protocol is used here, so rows that live
elsewhere need no more than an improver of their own, and narrow data needs none.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlr.objectives.duality import Shape, excess, measure_shape
from fastlr.objectives.objective import Objective, Point
from fastlr.solvers import newton
from fastlr.solvers.line_search import backtrack
from fastlr.solvers.progress import FINEST_GAP, Ending, Progress, Solution, relative_gap

NAME = "proximal-newton"
_FIRST_SIZE = 5000  # of the working set: a larger one saves rounds, and transposes more columns
_GROWTH = 3  # the working set may be this many times the non-zeros
_NEAR = 0.6  # a zero whose slope is this share of l1 may leave zero as the others move
_HARMLESS_RISE = 1e-3  # of tol
_WILD = 1e3  # a model that promises this many times the objective has lost its curvature
_EASING, _EASED_TOL, _EASED_ROUNDS = (
    10,
    1e-2,
    30,
)  # how a rescue weakens the penalty, and how far it goes each time
_MAX_IDLE_ROUNDS = 30  # that lower neither the objective nor the gap


class Proposal(NamedTuple):
    """Where an improver would go."""

    coef: np.ndarray
    columns: np.ndarray  # those whose coefficients may have moved
    is_exact: bool = False  # whether it ends an exact Newton step in all the coefficients of those columns
    shape: Shape | None = None  # at `coef`, if known; that saves a pass


# Takes the point, the working set as sorted flat positions in `coef`, and the relative gap to aim for.
Improver = Callable[[Point, np.ndarray, float], Proposal]


def _candidates(objective: Objective, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the non-zeros, and of the zeros that are near leaving zero."""
    is_nonzero, slopes = point.coef[:-1] != 0, point.gradient[:-1]
    is_near = (slopes > _NEAR * objective.l1) | (slopes < -_NEAR * objective.l1)
    return np.flatnonzero(is_nonzero), np.flatnonzero(is_near > is_nonzero)


def _working_set(
    objective: Objective, point: Point, last: np.ndarray, support: np.ndarray, near: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the `last` working set grown, and whether it now has every coefficient that would move."""
    near = near[~np.isin(near, last, kind="table")]
    extent, steepness = objective.loss.extent, np.abs(point.gradient.take(near))
    room = max(min(_FIRST_SIZE, extent.n_rows) * extent.n_scores, _GROWTH * len(support)) - len(support)
    if len(near) > room:
        near = near[np.argpartition(-steepness, room)[:room]]
    grown = np.concatenate([last, support[~np.isin(support, last, kind="table")], near])
    return np.sort(grown), bool(np.count_nonzero(steepness > objective.l1) <= room)


def _level_classes(objective: Objective, coef: np.ndarray, columns: np.ndarray) -> None:
    """Add to each of these rows of softmax coefficients the constant with the least penalty.

    That changes no probability, so coordinate descent finds it slowly. It is a median (Li and Osher, 2009).
    """
    rows, n_classes = coef[columns], coef.shape[1]
    pull = objective.l1 * np.sign(rows).sum(axis=1) + objective.l2 * rows.sum(axis=1)
    is_uneven = np.abs(pull) > objective.l1 * (rows == 0).sum(axis=1)
    rows, columns = rows[is_uneven], columns[is_uneven]
    imbalance = n_classes - 2.0 * np.arange(n_classes + 1)
    spacing = min(objective.l1 / (objective.l2 * n_classes), 1e300) if objective.l2 else 1e300
    knots = bool(objective.l2) * rows.mean(axis=1, keepdims=True) + spacing * imbalance
    coef[columns] = rows - np.median(np.hstack([rows, knots]), axis=1, keepdims=True)


def _search(objective: Objective, point: Point, coef: np.ndarray, slope: float, tol: float) -> Point | None:
    """Large offsets blur the objective, so a last small step may seem to rise. The gap is what judges it."""

    def trial(length: float) -> tuple[float, Point]:
        reached = objective.evaluate(coef if length == 1 else point.coef + length * (coef - point.coef))
        return reached.value, reached

    found = backtrack(trial, point.value * (1 + _HARMLESS_RISE * tol), slope)
    return found[1] if found else None


def _excess(objective: Objective, point: Point, shape: Shape, near: np.ndarray, tol: float) -> float:
    w, intercept_slope = point.coef.take(shape.coordinates), point.gradient[-1]
    slope = point.gradient.take(shape.coordinates) - objective.l2 * w
    slope -= shape.centre * intercept_slope[shape.coordinates % len(intercept_slope)]
    others = point.gradient.take(near[~np.isin(near, shape.coordinates, kind="table")])
    return excess(objective, shape, w, slope, intercept_slope, others, point.value, tol)


def _unseen_gain(objective: Objective, point: Point, coef: np.ndarray, columns: np.ndarray) -> float:
    """What the decrement of an exact step in `columns` lacks to be a duality gap.

    Its dual point is the linearised residuals. They must be shrunk if they leave the probabilities' range, or
    give some other column a slope above l1.
    """
    step = coef - point.coef
    beyond = objective.loss.overdraft(point.coef, step)
    if len(columns) < len(coef) - 1:
        slopes = np.abs(point.gradient + objective.hessian_product(point.coef, step))[:-1]
        slopes[columns] = 0
        beyond += max(float(slopes.max()) - objective.l1, 0.0)
    return 2 * beyond / objective.l1 * point.value


@np.errstate(over="ignore", invalid="ignore")  # a wild step is only rejected
def _take_rounds(
    objective: Objective, point: Point, progress: Progress, improve: Improver, wildest: float = np.inf
) -> Solution:
    """Give up, with no gap, if an exact model promises over `wildest` times the whole objective."""
    goal = newton.gap_to_reach(objective, progress.tol)
    support, near = _candidates(objective, point)
    working, gap, least_gap, idle_rounds = support, np.inf, np.inf, 0
    while progress.iterations_left:
        working, is_complete = _working_set(objective, point, working, support, near)
        coef, columns, is_exact, shape = improve(point, working, progress.tol if is_complete else np.inf)
        moved = np.flatnonzero(coef != point.coef)
        old, new, is_penalised = point.coef.take(moved), coef.take(moved), moved < coef[:-1].size
        decrement = point.gradient.take(moved) @ (old - new) + objective.l1 * (
            (abs(old) - abs(new)) @ is_penalised
        )
        if shape is None and decrement > wildest * point.value:
            progress.record(NAME, point.value, np.inf)
            return Solution(point.coef, np.inf, Ending.SLOW)
        bound = np.inf
        if is_exact and decrement <= progress.tol * point.value:
            bound = decrement + _unseen_gain(objective, point, coef, columns)
        if coef.shape[1] > 1 and not is_exact:
            _level_classes(objective, coef, np.unique(moved[is_penalised] // coef.shape[1]))
        lower = _search(objective, point, coef, -max(decrement, 0.0), progress.tol)
        decrease = point.value - lower.value if lower else 0.0
        point, bound = lower or point, bound - decrease
        support, near = _candidates(objective, point)
        if shape is not None and point.coef is coef:
            bound = _excess(objective, point, shape.covering(support), near, progress.tol)
        elif not is_exact or (bound > progress.tol * point.value and decrease <= FINEST_GAP * point.value):
            bound = min(bound, _excess(objective, point, measure_shape(objective, point), near, progress.tol))
        gap = relative_gap(point.value, bound)
        is_idle = decrease <= FINEST_GAP * point.value and not gap < least_gap / 2
        least_gap, idle_rounds = min(least_gap, gap), idle_rounds + is_idle
        shown = relative_gap(point.value, decrement) if is_exact and bound == np.inf else gap
        progress.record(NAME, point.value, shown)
        if gap <= goal or idle_rounds > _MAX_IDLE_ROUNDS or (is_idle and gap <= progress.tol):
            return progress.conclude(point.coef, gap, Ending.STALLED)
    return progress.conclude(point.coef, gap, Ending.SLOW)


def solve(
    objective: Objective, point: Point, progress: Progress, improver: Callable[[Objective], Improver]
) -> Solution:
    """Minimise from `point`.

    A weak penalty can let light rows go so wrong that even damped steps need hundreds of rounds to recover.
    The fit then starts again from a strong penalty, and weakens it by stages.
    """
    solution = _take_rounds(objective, point, progress, improver(objective), _WILD)
    if solution.ending is not Ending.SLOW or not progress.iterations_left:
        return solution
    point = objective.evaluate(objective.origin())
    coef, l1 = point.coef, float(np.abs(point.gradient[:-1]).max())
    while (l1 := l1 / _EASING) > max(objective.l1, FINEST_GAP * objective.l2):
        stage = replace(objective, l1=l1)
        coef = _take_rounds(
            stage, stage.evaluate(coef), Progress(_EASED_TOL, _EASED_ROUNDS), improver(stage)
        ).coef
    return _take_rounds(objective, objective.evaluate(coef), progress, improver(objective))
