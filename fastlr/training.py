"""A whole fit, from X and y to a model, without scikit-learn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.labels import Targets, make_targets
from fastlr.data.matrix import CheckedMatrix
from fastlr.model import LinearModel
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.progress_bar import gap_bar
from fastlr.settings import Settings
from fastlr.solvers import auto
from fastlr.solvers.progress import Ending, Progress, Solution, Step

_STRONGEST_PENALTY = 1e150  # the coefficients are zero to any precision, and products stay finite
_HARMLESS_SCORE_ERROR = 1e-4
_THREADED_MODELS_ENTRIES = 1 << 16  # below this, one-vs-rest models would only queue for the GIL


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


def train(X: Any, y: Any, sample_weight: Any, settings: Settings, start: LinearModel | None = None) -> Fit:
    """Check the inputs and fit them, from the model `start` if it has the same classes and columns."""
    matrix = CheckedMatrix(X, threads.thread_count(settings.n_jobs))
    return train_checked(
        matrix, make_targets(y, matrix.n_rows, sample_weight, settings.class_weight), settings, start
    )


def train_checked(
    matrix: CheckedMatrix, targets: Targets, settings: Settings, start: LinearModel | None = None
) -> Fit:
    """Fit checked inputs. Class weights are already in `targets`; a subset of rows is a weight of zero on the rest."""
    classes, labels, weight = targets
    one_vs_rest = settings.multi_class == "ovr" and len(classes) > 2
    n_models, n_threads = len(classes) if one_vs_rest else 1, threads.thread_count(settings.n_jobs)
    side_by_side = min(n_models, n_threads) if matrix.n_entries >= _THREADED_MODELS_ENTRIES else 1
    initial = _initial_coefficients(start, classes, matrix.n_columns, settings.fit_intercept)
    heaviest = float(weight.max())
    if heaviest != 1:  # solvers then see weights of at most 1, whatever their unit
        weight = np.maximum(weight / heaviest, (weight > 0) * 1e-300)

    with threads.single_threaded_blas(), gap_bar(settings.tol, n_models, bool(settings.verbose)) as on_step:

        def fit_model(index: int) -> tuple[Solution, list[Step]]:
            own_labels, n_classes = (
                ((labels == index).astype(np.int32), 2) if one_vs_rest else (labels, len(classes))
            )
            seed = int(settings.seed) % (1 << 62)
            loss = MemoryLoss(matrix, own_labels, weight, n_classes, n_threads // side_by_side, seed)
            own_start = initial[:, [index]] if one_vs_rest and initial is not None else initial
            return _minimise(loss, heaviest, settings, own_start, index, on_step)

        solutions, histories = zip(*threads.run_each(fit_model, range(n_models), side_by_side), strict=True)

    coef = np.hstack([solution.coef for solution in solutions]) if one_vs_rest else solutions[0].coef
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
    start: LinearModel | None, classes: np.ndarray, n_columns: int, fit_intercept: bool
) -> np.ndarray | None:
    shape = (1 if len(classes) == 2 else len(classes), n_columns)
    if start is None or start.coef.shape != shape or start.classes.tolist() != classes.tolist():
        return None
    coef = np.empty((n_columns + 1, shape[0]))
    coef[:-1], coef[-1] = start.coef.T, start.intercept * fit_intercept
    return coef


def _minimise(
    loss: MemoryLoss,
    weight_unit: float,
    settings: Settings,
    start: np.ndarray | None,
    index: int,
    on_step: Callable[[Step], None] | None,
) -> tuple[Solution, list[Step]]:
    C = float(settings.C)
    objective = Objective(loss, min(1 / C / weight_unit, _STRONGEST_PENALTY), bool(settings.fit_intercept))
    scale = weight_unit * (C if math.isfinite(C) else 1)
    progress = Progress(float(settings.tol), int(settings.max_iter), scale, index, on_step)
    solution = auto.solve(objective, progress, settings.solver, start)
    coef = solution.coef
    if coef.shape[1] > 1:
        coef[-1] -= coef[-1].sum() / coef.shape[1]
    if loss.matrix.source.dtype == np.float32:
        solution = _in_single_precision(objective, loss.matrix, solution, progress.tol)
    return solution, progress.history


def _in_single_precision(
    objective: Objective, matrix: CheckedMatrix, solution: Solution, tol: float
) -> Solution:
    """Round to float32, as scikit-learn's users expect, unless large scores cancel and that costs accuracy."""
    coef = solution.coef
    with np.errstate(all="ignore"):
        rounded = coef.astype(np.float32)
        largest_score = np.sqrt(np.einsum("jk,jk->k", coef, coef).max() * (matrix.squared_norms.max() + 1))
        if largest_score * np.finfo(np.float32).eps > _HARMLESS_SCORE_ERROR or not np.isfinite(rounded).all():
            damage = (
                objective.evaluate(rounded.astype(np.float64)).value / objective.evaluate(coef.copy()).value
                - 1
            )
            if not damage <= max(tol - solution.gap, 1e-6):
                return solution
    return solution._replace(coef=rounded)


def _warning(subject: str, solution: Solution, tol: float) -> str | None:
    if solution.ending is Ending.CONVERGED:
        return None
    measured = "" if solution.ending is Ending.SEPARATED else f" (gap {solution.gap:.1e}, tol {tol:g})"
    return f"{subject} stopped short of the optimum{measured}: {solution.ending.value}"
