"""A whole fit, from X and y to a model, without scikit-learn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlr import threads
from fastlr.data.containers import is_dask
from fastlr.data.labels import Targets, make_targets
from fastlr.data.matrix import CheckedMatrix, compress_if_sparse
from fastlr.data.traits import float32_norm, in_units
from fastlr.data.used_columns import UsedColumns, is_wide
from fastlr.fitting.progress_bar import gap_bar
from fastlr.fitting.settings import Settings
from fastlr.model import LinearModel
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Loss, Objective
from fastlr.solvers import auto
from fastlr.solvers.progress import Ending, Progress, Solution, Step

_STRONGEST_PENALTY = 1e150  # the coefficients are zero to any precision, and products stay finite
_HARMLESS_SCORE_ERROR = 1e-4
THREADED_MODELS_ENTRIES = 1 << 16  # below this, one-vs-rest models would only queue for the GIL


class Fit(NamedTuple):
    """A model, and how fitting it went."""

    model: LinearModel
    solver: str  # the method that finished
    gap: float
    n_iter: np.ndarray  # for each one-vs-rest model, or for the only one
    history: list[Step]
    warning: str | None  # why the optimum was not reached

    def attributes(self) -> dict[str, Any]:
        """The fit as an estimator's fitted attributes."""
        own = {"solver_": self.solver, "gap_": self.gap, "n_iter_": self.n_iter, "history_": self.history}
        return self.model.attributes() | own


class Problem(Protocol):
    """Checked rows with their classes and weights, wherever they live."""

    classes: np.ndarray
    n_columns: int
    coef_rows: np.ndarray | None  # if the loss leaves out empty columns, the rows of coefficients that remain
    weight_unit: float  # the heaviest weight: solvers see weights of at most 1, whatever their unit
    float32_norm: float | None  # see `traits.float32_norm`
    side_by_side: int  # how many one-vs-rest models may be fitted at once

    def loss(self, labels: np.ndarray | None, seed: int) -> Loss:
        """The loss of the classes as they are, or of a model that gives each one of these `labels`."""

    def solve(
        self, objective: Objective, progress: Progress, solver: str, start: np.ndarray | None
    ) -> Solution:
        """See `auto.solve`."""


class MemoryProblem:
    """A `Problem` in this process."""

    solve = staticmethod(auto.solve)

    def __init__(self, matrix: CheckedMatrix, targets: Targets, settings: Settings) -> None:
        self.classes, self._labels, weight = targets
        self._matrix, self.n_columns, self.float32_norm = matrix, matrix.n_columns, float32_norm(matrix)
        self.coef_rows: np.ndarray | None = None
        if (
            is_wide(matrix, len(self.classes))
            and (used := UsedColumns(matrix)).count <= matrix.n_columns // 2
        ):
            self._matrix, self.coef_rows = used.narrow()
        self.weight_unit = float(weight.max())
        self._weight = in_units(weight, self.weight_unit)
        self._n_threads = threads.thread_count(settings.n_jobs)
        is_large = matrix.n_entries >= THREADED_MODELS_ENTRIES
        self.side_by_side = min(len(self.classes), self._n_threads) if is_large else 1

    def loss(self, labels: np.ndarray | None, seed: int) -> Loss:
        if labels is None:
            return MemoryLoss(
                self._matrix, self._labels, self._weight, len(self.classes), self._n_threads, seed
            )
        n_threads = self._n_threads // self.side_by_side
        return MemoryLoss(self._matrix, labels[self._labels], self._weight, 2, n_threads, seed)


def check_problem(X: Any, y: Any, sample_weight: Any, settings: Settings) -> Problem:
    """Check the inputs, which may be Dask collections."""
    if is_dask(X):
        from fastlr.fitting.dask_problem import DaskProblem  # needs the extra

        return DaskProblem(X, y, sample_weight, settings)
    n_threads = threads.thread_count(settings.n_jobs)
    matrix = CheckedMatrix(compress_if_sparse(X, n_threads), n_threads)
    targets = make_targets(y, matrix.n_rows, sample_weight, settings.class_weight)
    return MemoryProblem(matrix, targets, settings)


def train(X: Any, y: Any, sample_weight: Any, settings: Settings, start: LinearModel | None = None) -> Fit:
    """Check the inputs and fit them, from the model `start` if it has the same classes and columns."""
    return train_problem(check_problem(X, y, sample_weight, settings), settings, start)


def train_checked(
    matrix: CheckedMatrix, targets: Targets, settings: Settings, start: LinearModel | None = None
) -> Fit:
    """Fit checked inputs. Class weights are already in `targets`; a subset of rows is a weight of zero on the rest."""
    return train_problem(MemoryProblem(matrix, targets, settings), settings, start)


def model_labels(problem: Problem, settings: Settings) -> list[np.ndarray | None]:
    """For each model of a fit, the `labels` that `Problem.loss` takes."""
    n_classes = len(problem.classes)
    return (
        list(np.eye(n_classes, dtype=np.int32)) if settings.multi_class == "ovr" and n_classes > 2 else [None]
    )


def train_problem(problem: Problem, settings: Settings, start: LinearModel | None = None) -> Fit:
    """Fit one model, or one for each class against the rest."""
    classes = problem.classes
    labels = model_labels(problem, settings)
    n_models, one_vs_rest = len(labels), len(labels) > 1
    side_by_side = problem.side_by_side if one_vs_rest else 1
    initial = _initial_coefficients(start, problem, settings.fit_intercept)

    with threads.single_threaded_blas(), gap_bar(settings.tol, n_models, bool(settings.verbose)) as on_step:

        def fit_model(index: int) -> tuple[Solution, list[Step]]:
            loss = problem.loss(labels[index], int(settings.seed) % (1 << 62))
            own_start = initial[:, [index]] if one_vs_rest and initial is not None else initial
            return _minimise(problem, loss, settings, own_start, index, on_step)

        solutions, histories = zip(*threads.run_each(fit_model, range(n_models), side_by_side), strict=True)

    coef = np.hstack([solution.coef for solution in solutions]) if one_vs_rest else solutions[0].coef
    if problem.coef_rows is not None:
        narrow, coef = coef, np.zeros((problem.n_columns + 1, coef.shape[1]), coef.dtype)
        coef[problem.coef_rows] = narrow
    worst = max(
        range(n_models),
        key=lambda index: (solutions[index].ending is not Ending.CONVERGED, solutions[index].gap),
    )
    subject = f"The fit of class {classes.tolist()[worst]!r} against the rest" if one_vs_rest else "The fit"
    return Fit(
        LinearModel(classes, coef[:-1].T, coef[-1], one_vs_rest),
        histories[worst][-1].solver,
        solutions[worst].gap,
        np.array([len(history) for history in histories], np.int32),
        [step for history in histories for step in history],
        _warning(subject, solutions[worst], settings.tol),
    )


def _initial_coefficients(
    start: LinearModel | None, problem: Problem, fit_intercept: bool
) -> np.ndarray | None:
    classes = problem.classes
    shape = (1 if len(classes) == 2 else len(classes), problem.n_columns)
    if start is None or start.coef.shape != shape or start.classes.tolist() != classes.tolist():
        return None
    weights = start.coef.T if problem.coef_rows is None else start.coef.T[problem.coef_rows[:-1]]
    coef = np.empty((len(weights) + 1, shape[0]))
    coef[:-1], coef[-1] = weights, start.intercept * fit_intercept
    return coef


def _minimise(
    problem: Problem,
    loss: Loss,
    settings: Settings,
    start: np.ndarray | None,
    index: int,
    on_step: Callable[[Step], None] | None,
) -> tuple[Solution, list[Step]]:
    C, weight_unit = float(settings.C), problem.weight_unit
    strength, l1_ratio = min(1 / C / weight_unit, _STRONGEST_PENALTY), float(settings.l1_ratio)
    objective = Objective(loss, strength * (1 - l1_ratio), bool(settings.fit_intercept), strength * l1_ratio)
    scale = weight_unit * (C if math.isfinite(C) else 1)
    progress = Progress(float(settings.tol), int(settings.max_iter), scale, index, on_step)
    if start is not None and start.shape[1] > 1 and not objective.l1:
        # What all classes share only adds to an L2 penalty, and no step of those solvers would remove it.
        start = start - start.mean(axis=1, keepdims=True)
    solution = problem.solve(objective, progress, settings.solver, start)
    coef = solution.coef
    if coef.shape[1] > 1:
        coef[-1] -= coef[-1].sum() / coef.shape[1]
    if problem.float32_norm is not None:
        solution = _in_single_precision(objective, problem.float32_norm, solution, progress.tol)
    return solution, progress.history


def _in_single_precision(
    objective: Objective, squared_norm: float, solution: Solution, tol: float
) -> Solution:
    """Round to float32, as scikit-learn's users expect, unless large scores cancel and that costs accuracy."""
    coef = solution.coef
    with np.errstate(all="ignore"):
        rounded = coef.astype(np.float32)
        largest_score = np.sqrt(np.einsum("jk,jk->k", coef, coef).max() * (squared_norm + 1))
        if largest_score * np.finfo(np.float32).eps > _HARMLESS_SCORE_ERROR or not np.isfinite(rounded).all():
            damage = (
                objective.evaluate(rounded.astype(np.float64)).value / objective.evaluate(coef.copy()).value
                - 1
            )
            if not damage <= max(tol - solution.gap, 1e-6):
                return solution
            solution = solution._replace(gap=solution.gap + max(damage, 0.0))
    return solution._replace(coef=rounded)


def _warning(subject: str, solution: Solution, tol: float) -> str | None:
    if solution.ending is Ending.CONVERGED:
        return None
    measured = "" if solution.ending is Ending.SEPARATED else f" (gap {solution.gap:.1e}, tol {tol:g})"
    return f"{subject} stopped short of the optimum{measured}: {solution.ending.value}"
