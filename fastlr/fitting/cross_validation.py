"""Choosing C and l1_ratio by cross-validation, without scikit-learn.

Every fold reads the same X: its held-out rows get a weight of zero.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.folds import check_folds, stratified_folds
from fastlr.data.labels import Targets, check_sample_weight, make_targets, weigh
from fastlr.data.matrix import CheckedMatrix, Matrix, compress_if_sparse
from fastlr.fitting.path import as_numbers, check_Cs, grid, summarise_warnings, walk
from fastlr.fitting.progress_bar import count_bar
from fastlr.fitting.settings import Settings
from fastlr.fitting.training import THREADED_MODELS_ENTRIES, Fit, MemoryProblem, train_checked
from fastlr.model import LinearModel, check_threshold
from fastlr.parameters import require_flag

_NEVER = -1e30  # the intercept of a class that a fold has not seen
_LEAST_LOG_PROBABILITY = np.log(np.finfo(float).eps)  # where scikit-learn's log loss clips
# Held-out rows this few are copied, to save passes over all of X.
_COPIED_SHARE, _COPIED_BYTES = 1 / 4, 1 << 25
_PATHS_BYTES = 1 << 28  # every fold's coefficients are kept if they take no more than this, or than X

# Takes a fold's held-out rows, their weights and a number of threads. The result scores a model: higher is better.
Scoring = Callable[[np.ndarray, np.ndarray, int], Callable[[LinearModel], float]]


@dataclass(frozen=True)
class Search:
    """What to try. `cv` is a number of stratified folds, or the folds. See `LogisticRegressionCV`."""

    Cs: Any = 10
    l1_ratios: Any = (0.0,)
    cv: int | Iterable[Any] = 5
    scoring: Scoring | None = None  # None for minus the log loss
    refit: bool = True


class Selection(NamedTuple):
    """The chosen model, and the scores that chose it."""

    fitted: dict[str, Any]  # an estimator's attributes
    warning: str | None


def _with_classes(model: LinearModel, classes: np.ndarray, one_vs_rest: bool) -> LinearModel:
    """The same predictions as a model of all `classes`, with probability zero for those it lacks."""
    if len(model.classes) == len(classes):
        return model
    coef = np.zeros((len(classes), model.coef.shape[1]), order="F")
    intercept, seen = np.full(len(classes), _NEVER), classes.searchsorted(model.classes)
    sides = np.array([-1, 1]) / (1 if one_vs_rest else 2) if len(seen) == 2 else np.ones(1)
    coef[seen], intercept[seen] = sides[:, None] * model.coef, sides * model.intercept
    if len(classes) == 2:
        return LinearModel(classes, coef[1:], np.diff(intercept))
    return LinearModel(classes, coef, intercept, one_vs_rest)


class _Paths:
    """Fits and scores one path for each fold and l1_ratio. Arrays are indexed by (fold, l1_ratio, C)."""

    def __init__(
        self,
        matrix: CheckedMatrix,
        targets: Targets,
        sample_weight: np.ndarray,
        settings: Settings,
        search: Search,
        l1_ratios: np.ndarray,
        Cs: np.ndarray,
    ) -> None:
        self._matrix, self._targets, self._settings, self._search = matrix, targets, settings, search
        # A class of weight zero is not in the model, so its rows are not scored.
        self._sample_weight = sample_weight * (targets.weight > 0)
        self._l1_ratios, self._Cs, cv = l1_ratios, Cs, search.cv
        splits = stratified_folds(targets.labels, int(cv)) if isinstance(cv, Integral) else cv
        self._folds = check_folds(splits, matrix.n_rows)  # type: ignore[arg-type]
        n_classes, shape = len(targets.classes), (len(self._folds), len(l1_ratios), len(Cs))
        self.one_vs_rest = settings.multi_class == "ovr" and n_classes > 2
        self.scores, self.n_iter = np.full(shape, np.nan), np.zeros(shape, np.int32)
        n_scores = 1 if n_classes == 2 else n_classes
        shape_of_coefs = (*shape, n_scores, matrix.n_columns + settings.fit_intercept)
        are_kept = 8 * np.prod(shape_of_coefs, dtype=float) <= max(_PATHS_BYTES, matrix.nbytes)
        self.coefs = np.empty(shape_of_coefs) if are_kept else None
        self.warnings: dict[tuple[int, int, int], str] = {}
        self.best_models: dict[tuple[int, int], tuple[int, LinearModel]] = {}  # for when there is no refit

    def _log_loss(
        self, rows: np.ndarray, weight: np.ndarray, n_threads: int
    ) -> Callable[[LinearModel], float]:
        matrix: Matrix = self._matrix
        labels, share = self._targets.labels[rows], len(rows) / matrix.n_rows
        if share <= _COPIED_SHARE and share * matrix.nbytes <= _COPIED_BYTES:
            matrix, rows = Matrix(matrix.source[rows]), np.arange(len(rows))

        def score(model: LinearModel) -> float:
            own = model.predict_log_proba(matrix, n_threads)[rows, labels]
            return float(np.maximum(own, _LEAST_LOG_PROBABILITY) @ (weight / weight.sum()))

        return score

    def _fits(self, number: int, settings: Settings, Cs: np.ndarray) -> Iterator[tuple[int, Fit]]:
        classes, labels, weight = self._targets
        weight = weight * np.bincount(self._folds[number].train, minlength=len(weight))
        seen = np.bincount(labels, weight, len(classes)) > 0
        if not seen.any():
            raise ValueError(f"Fold {number} of cv has no row to fit, or only rows of weight zero.")
        if seen.sum() > 1:
            problem = MemoryProblem(self._matrix, weigh(Targets(classes, labels, weight)), settings)
            return walk(problem, settings, Cs)
        certain = LinearModel(classes[seen], np.zeros((1, self._matrix.n_columns)), np.zeros(1))
        return enumerate([Fit(certain, "", 0.0, np.zeros(1), [], None)] * len(Cs))

    def _follow(
        self, task: tuple[int, int], positions: np.ndarray, n_threads: int, advance: Callable[[], None]
    ) -> None:
        fold, l1_ratio = self._folds[task[0]], float(self._l1_ratios[task[1]])
        held_out = fold.test[self._sample_weight[fold.test] > 0]
        scoring, scores = self._search.scoring or self._log_loss, self.scores[task]
        score = scoring(held_out, self._sample_weight[held_out], n_threads) if len(held_out) else None
        settings = replace(self._settings, l1_ratio=l1_ratio, n_jobs=n_threads)
        for step, fit in self._fits(task[0], settings, self._Cs[positions]):
            at = int(positions[step])
            model = _with_classes(fit.model, self._targets.classes, self.one_vs_rest)
            scores[at], self.n_iter[task][at] = score(model) if score else np.nan, fit.n_iter.max()
            if self.coefs is not None:
                self.coefs[task][at, :, -1] = model.intercept  # overwritten if there is none
                self.coefs[task][at, :, : self._matrix.n_columns] = model.coef
            if fit.warning:
                self.warnings[*task, at] = f"in fold {task[0]} at C={self._Cs[at]:g}: {fit.warning}"
            if not self._search.refit and np.count_nonzero(scores >= scores[at]) == 1:
                self.best_models[task] = at, model
            advance()

    def run(self) -> None:
        """Give each path one thread. The last few would leave threads idle, so their Cs are dealt out in strands."""
        paths = list(itertools.product(range(len(self._folds)), range(len(self._l1_ratios))))
        is_large = self._matrix.n_entries >= THREADED_MODELS_ENTRIES
        n_threads = threads.thread_count(self._settings.n_jobs) if is_large else 1
        n_whole, order = len(paths) // n_threads * n_threads, self._Cs.argsort(kind="stable")
        threads_each = n_threads // max(len(paths) - n_whole, 1)
        n_strands = min(threads_each, len(order)) if self._search.refit else 1
        whole = [(path, order, 1) for path in paths[:n_whole]]
        strands = [
            (path, order[first::n_strands], threads_each // n_strands)
            for path in paths[n_whole:]
            for first in range(n_strands)
        ]
        # A strand with several threads must wait until the others have finished with theirs.
        stages = [whole + strands] if n_strands == threads_each else [whole, strands]
        with (
            threads.single_threaded_blas(),
            count_bar(self.scores.size, bool(self._settings.verbose)) as advance,
        ):
            for stage in stages:
                threads.run_each(lambda work: self._follow(*work, advance), stage, n_threads)


def _average_of_best(
    paths: _Paths, l1_ratios: np.ndarray, Cs: np.ndarray, folds: np.ndarray
) -> dict[str, Any]:
    """scikit-learn's choice without a refit: the mean of each fold's best C, l1_ratio and coefficients."""
    ratios = paths.scores[folds].max(axis=2).argmax(axis=1)
    positions, models = zip(
        *(paths.best_models[task] for task in zip(folds, ratios, strict=True)), strict=True
    )
    coef, intercept = sum(model.coef for model in models), sum(model.intercept for model in models)
    mean = models[0]._replace(coef=coef / len(models), intercept=intercept / len(models))
    return mean.attributes() | {
        "C_": float(Cs[list(positions)].mean()),
        "l1_ratio_": float(l1_ratios[ratios].mean()),
    }


def cross_validate(
    X: Any, y: Any, sample_weight: Any, settings: Settings, search: Search, threshold: float = 0.5
) -> Selection:
    """Score every C and l1_ratio on every fold, then fit all rows with the pair of the best mean score.

    `settings.C` and `settings.l1_ratio` are ignored. A fold with an undefined score takes no part in the choice.
    """
    Cs = check_Cs(search.Cs)
    l1_ratios = as_numbers("l1_ratios", search.l1_ratios, "a list of numbers from 0 to 1")
    require_flag("refit", search.refit)
    for l1_ratio in l1_ratios.tolist():  # checks it
        replace(settings, l1_ratio=l1_ratio)
    n_threads = threads.thread_count(settings.n_jobs)
    matrix = CheckedMatrix(compress_if_sparse(X, n_threads), n_threads)
    targets = make_targets(y, matrix.n_rows, sample_weight, settings.class_weight)
    check_threshold(threshold, len(targets.classes))
    Cs = grid(Cs, MemoryProblem(matrix, targets, settings), replace(settings, l1_ratio=l1_ratios.max()))
    sample_weight = check_sample_weight(sample_weight, matrix.n_rows)
    paths = _Paths(matrix, targets, sample_weight, settings, search, l1_ratios, Cs)
    paths.run()

    scored = np.flatnonzero(~np.isnan(paths.scores).any(axis=(1, 2)))
    if not len(scored):
        raise ValueError("No fold could be scored: each has no held-out row with weight, or a score of NaN.")
    warning = summarise_warnings([paths.warnings[key] for key in sorted(paths.warnings)], paths.scores.size)
    if search.refit:
        at, ratio = divmod(paths.scores[scored].mean(axis=0).T.argmax(), len(l1_ratios))
        best = replace(settings, C=float(Cs[at]), l1_ratio=float(l1_ratios[ratio]))
        fit = train_checked(matrix, targets, best)
        fitted = fit.attributes() | {"C_": best.C, "l1_ratio_": best.l1_ratio}
        warning = " ".join(filter(None, (fit.warning, warning and f"In cross-validation, {warning}"))) or None
    else:
        fitted = _average_of_best(paths, l1_ratios, Cs, scored)
    searched = {"Cs_": Cs, "l1_ratios_": l1_ratios, "scores_": paths.scores, "coefs_paths_": paths.coefs}
    return Selection(fitted | searched | {"n_iter_": paths.n_iter}, warning)
