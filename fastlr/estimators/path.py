"""The regularisation path as a public function."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlr.fitting.path import check_Cs, grid, summarise_warnings, walk
from fastlr.fitting.progress_bar import count_bar
from fastlr.fitting.settings import Settings
from fastlr.fitting.training import check_problem


class RegularizationPath(NamedTuple):
    """One fit for each C. Every array but `classes` has a row for each, in the order of `Cs`."""

    Cs: np.ndarray
    coefs: np.ndarray  # (Cs, 1 or classes, columns): each is a `coef_`
    intercepts: np.ndarray
    classes: np.ndarray
    gaps: np.ndarray
    n_iter: np.ndarray


def regularization_path(
    X: Any,
    y: Any,
    Cs: Any = 10,
    l1_ratio: float = 0.0,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    class_weight: Any = None,
    multi_class: str = "auto",
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> RegularizationPath:
    """Fit `LogisticRegression`'s objective for each C, to within `tol` of each optimum.

    `Cs` lists the values, in any order, or says how many to choose on a log scale: from 1e-4 to 1e4 or, with
    `l1_ratio` above 0, from where the first coefficient leaves zero. See `LogisticRegression` for the rest.
    """
    Cs = check_Cs(Cs)
    settings = Settings(
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        class_weight=class_weight,
        multi_class=multi_class,
        tol=tol,
        max_iter=max_iter,
        seed=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    problem = check_problem(X, y, sample_weight, settings)
    Cs = grid(Cs, problem, settings)
    n_scores = 1 if len(problem.classes) == 2 else len(problem.classes)
    coefs, intercepts = np.empty((len(Cs), n_scores, problem.n_columns)), np.empty((len(Cs), n_scores))
    gaps, n_iter, found = np.empty(len(Cs)), np.empty(len(Cs), np.int32), []
    with count_bar(len(Cs), bool(verbose)) as advance:
        for at, fit in walk(problem, settings, Cs):
            coefs[at], intercepts[at] = fit.model.coef, fit.model.intercept
            gaps[at], n_iter[at] = fit.gap, fit.n_iter.max()
            found += [f"at C={Cs[at]:g}: {fit.warning}"] if fit.warning else []
            advance()
    if warning := summarise_warnings(found, len(Cs)):
        warnings.warn(warning, ConvergenceWarning, stacklevel=2)
    return RegularizationPath(Cs, coefs, intercepts, problem.classes, gaps, n_iter)
