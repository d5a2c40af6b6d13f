"""Improves a working set for rows in memory, by proximal Newton steps on a transposed copy of its columns.

Steps come from coordinate descent (see `descent`). Once that takes longer than forming the working set's
Hessian would, they come from the Hessian instead.
"""

import numpy as np

from fastlr.data.columns import ColumnStore
from fastlr.data.matrix import CheckedMatrix
from fastlr.kernels.coordinate import Coordinates
from fastlr.objectives.duality import LEAST_CURVATURE, Shape, centred_moments, excess
from fastlr.objectives.expansion import Expansion
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.working_columns import WorkingColumns
from fastlr.solvers import newton
from fastlr.solvers.l1.descent import Descent
from fastlr.solvers.l1.exact_steps import ExactSteps
from fastlr.solvers.l1.heavy_block import HeavyBlock
from fastlr.solvers.l1.proximal import Proposal
from fastlr.solvers.line_search import backtrack

_STEPS = 2  # in a round: more save gradients over all columns, and find new non-zeros later
_EXPECTED_SWEEPS, _MOST_SWEEPS = 10, 50  # for a step
_FORCING, _LOOSEST_FORCING = 0.15, 0.5  # the share of the error that a step may leave
_ROUGH_FORCING = 0.35  # the same, while the working set is known to be too small
_LEAST_TRUST, _MOST_TRUST = 1.2, 100  # how far one update may move the score of its column's typical row
_SAFE_MOVE = 6  # trust grows while no row's score moves further than this in a step
_MOST_PROMISED = 10  # times the objective, by one update: a column whose curvature has gone must not run away
_AIM = 0.7  # of the gap that would end the fit
# Flops of matrix multiplication that take as long as sweeping a sparse entry, a dense entry, and an empty score.
_SPARSE_FLOPS, _DENSE_FLOPS, _SCORE_FLOPS = 100, 20, 3e6


class CoordinateSteps:
    """An `Improver`."""

    def __init__(self, objective: Objective, loss: MemoryLoss) -> None:
        self._objective, self._loss, self._rows = objective, loss, Expansion(loss)
        self._store = ColumnStore(loss.matrix, self._rows.rows, objective.fit_intercept, loss.n_threads)
        self._random = np.random.default_rng(loss.seed)
        self._blocks: dict[int, HeavyBlock] = {}
        self._exact_steps = ExactSteps(objective)
        self._trust = _LEAST_TRUST
        self._sweeps = _EXPECTED_SWEEPS  # what a step is worth

    def __call__(self, point: Point, working: np.ndarray, goal: float) -> Proposal:
        loss, columns = self._loss, working // self._loss.n_scores
        entry_flops = _DENSE_FLOPS if loss.matrix.is_dense else _SPARSE_FLOPS
        sweep_flops = entry_flops * int(self._store.lengths[columns].sum()) + _SCORE_FLOPS * loss.n_scores
        distinct = columns[np.diff(columns, prepend=-1) > 0]
        if len(distinct) and newton.exact_flops(self._objective, len(distinct)) <= self._sweeps * sweep_flops:
            matrix = CheckedMatrix(self._store.select(distinct), loss.n_threads)
            narrow = MemoryLoss(matrix, loss.labels, loss.weight, loss.n_classes, loss.n_threads)
            return self._exact_steps.propose(point, narrow, distinct)
        subset = WorkingColumns(self._store, working, loss.n_scores, loss.n_threads)
        coef, shape = self._descend(point, subset, goal)
        return Proposal(coef, distinct, shape=shape)

    def _descend(self, point: Point, subset: WorkingColumns, goal: float) -> tuple[np.ndarray, Shape]:
        objective, rows, w = self._objective, self._rows, point.coef.take(subset.positions)
        intercept = point.coef[-1] + subset.sum_by_score(subset.offsets * w)  # offsets are taken from columns
        subset.multiply(w, intercept, rows.scores)
        value = rows.expand(0.0) + objective.penalty(w)
        lost = 0.0  # from the slopes, because the copy of X is rounded
        for step in range(_STEPS):
            moments = subset.moments(rows.residual, rows.h)
            if step == 0 and self._store.is_rounded:
                lost = point.gradient.take(subset.positions) - objective.l2 * w - moments[0]
            moments[0] += lost
            model, intercept_slope, totals = self._model(subset, moments, w, value)
            shape = Shape(subset.positions, model.centre + subset.offsets, model.curvature, totals, (0, 0))
            forcing = _ROUGH_FORCING
            if goal < np.inf:
                shape = shape._replace(divergence=rows.divergence(value - objective.penalty(w)))
                slope = model.slope + (model.ridge - objective.l2) * w
                gap = excess(objective, shape, w, slope, intercept_slope, w[:0], value, goal) / value
                if step and gap <= _AIM * goal:
                    break
                forcing = np.clip((_AIM * goal / max(gap, goal)) ** 0.5, _FORCING, _LOOSEST_FORCING)
            descent = Descent(objective, rows, subset, model, w, intercept_slope, totals, self._blocks)
            sweeps = descent.run(self._random, forcing, _MOST_SWEEPS)
            self._sweeps = self._sweeps + sweeps if sweeps == _MOST_SWEEPS else max(self._sweeps, sweeps)
            length, value = self._search(descent, w, value)
            w, intercept = w + length * (descent.w - w), intercept + length * descent.shift
        coef = np.zeros(point.coef.shape)
        coef.put(subset.positions[w != 0], w[w != 0])
        coef[-1] = intercept - subset.sum_by_score(subset.offsets * w)
        return coef, shape._replace(divergence=rows.divergence(value - objective.penalty(w)))

    def _model(
        self, subset: WorkingColumns, moments: np.ndarray, w: np.ndarray, value: float
    ) -> tuple[Coordinates, np.ndarray, np.ndarray]:
        """The quadratic model at the rows' scores, and the intercepts' slopes and curvatures.

        Far from the optimum a Newton step overshoots, most of all for a rare class. Each coefficient is therefore
        damped in proportion to its error, which keeps convergence quadratic.
        """
        objective, rows, fit_intercept = self._objective, self._rows, self._objective.fit_intercept
        slope, sums, squares, sizes = moments
        intercept_slope = rows.residual.sum(axis=1) * fit_intercept
        totals = np.maximum(rows.h.sum(axis=1), LEAST_CURVATURE)
        centre, curvature = centred_moments(sums, squares, totals[subset.scores], fit_intercept)
        slope -= centre * intercept_slope[subset.scores]
        error = np.abs(slope + objective.l2 * w + objective.l1 * np.sign(w))
        typical_value = squares / np.maximum(sizes, LEAST_CURVATURE)
        damping = error * np.maximum(typical_value / self._trust, error / (_MOST_PROMISED * value))
        ridge, is_awake = objective.l2 + damping, np.empty(len(w), bool)
        return (
            Coordinates(subset.columns, slope - damping * w, centre, curvature, ridge, is_awake),
            intercept_slope,
            totals,
        )

    def _search(self, descent: Descent, w: np.ndarray, value: float) -> tuple[float, float]:
        """Move the rows' scores toward the model's minimum. Return the share of the way, and the objective."""
        rows = self._rows

        def attempt(length: float) -> tuple[float, float]:
            reached = rows.expand(length) + self._objective.penalty(w + length * (descent.w - w))
            return reached, reached

        slope = descent.first_order(w, 0 * descent.shift, descent.w, descent.shift)
        length, value = backtrack(attempt, value, min(slope, 0.0)) or (0.0, attempt(0.0)[0])
        furthest = max(rows.change.max(), -rows.change.min(), _SAFE_MOVE / 3)
        self._trust = min(max(_LEAST_TRUST, self._trust * _SAFE_MOVE / furthest), _MOST_TRUST)
        rows.scores += rows.change if length == 1 else length * rows.change
        return length, value
