"""The estimator that chooses its own penalty."""

import copy
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import _safe_indexing

from fastlr.data.containers import as_rows
from fastlr.data.labels import check_labels
from fastlr.estimators.base import LinearClassifier
from fastlr.estimators.logistic import LogisticRegression, resolve_penalty
from fastlr.fitting.cross_validation import Scoring, Search, cross_validate
from fastlr.model import LinearModel
from fastlr.parameters import require
from fastlr.threads import thread_count


def _apply(scorer: Any, model: LinearClassifier, X: Any, y: Any, sample_weight: Any) -> float:
    """Score, telling a metric of probabilities about the classes that `y` may lack."""
    metric, options = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", {})
    if metric and scorer._response_method != "predict" and "labels" in inspect.signature(metric).parameters:
        scorer = copy.copy(scorer)
        scorer._kwargs = {"labels": model.classes_} | options
    return float(scorer(model, X, y, **({} if sample_weight is None else {"sample_weight": sample_weight})))


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` with C and l1_ratio chosen by cross-validation.

    Parameters
    ----------
    Cs : The values of C to try, or how many to choose on a log scale: from 1e-4 to 1e4 or, if any l1_ratio
        is above 0, from where the first coefficient leaves zero.
    l1_ratios : The L1 shares of the penalty to try.
    cv : A number of stratified folds, a scikit-learn splitter, or a list of (train, test) rows.
    scoring : A scikit-learn scorer or its name. Higher is better. None means accuracy.
    refit : Whether to fit all rows with the best pair. If not, each fold's best model is averaged.
    n_jobs : Threads, which the folds share.
    verbose : Above 0, show a progress bar.
    fit_intercept, class_weight, multi_class, threshold, solver, tol, max_iter, random_state, penalty, dual,
    intercept_scaling : See `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : The pair with the best mean score.
    Cs_, l1_ratios_ : The values that were tried.
    scores_, n_iter_ : Arrays of shape (folds, l1_ratios, Cs).
    coefs_paths_ : Every fit's coefficients, as (folds, l1_ratios, Cs, 1 or classes, columns), with any intercept
        as a last column. None if that would take more memory than both X and 256 MiB.
    coef_, intercept_, classes_, n_features_in_, feature_names_in_ : As in `LogisticRegression`.
    solver_, gap_, history_ : Those of the refit.
    """

    C_: float
    l1_ratio_: float

    def __init__(
        self,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        *,
        refit: bool = True,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "auto",
        threshold: float = 0.5,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        penalty: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.threshold = threshold
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.penalty = penalty
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def _single(self, **changes: Any) -> LogisticRegression:
        """An unfitted estimator with the parameters that both classes have."""
        shared = self.get_params(deep=False).keys() & LogisticRegression().get_params().keys() - {"penalty"}
        return LogisticRegression(**{name: getattr(self, name) for name in shared} | changes)

    def _l1_ratios(self) -> Any:
        require(
            "penalty", self.penalty, self.penalty not in (None, "none"), "one whose strength can be chosen"
        )
        _, ratios = resolve_penalty(self.penalty, 1.0, self.l1_ratios)
        return [ratios] if np.isscalar(ratios) else ratios

    def _scorer(self) -> Any:
        is_valid = self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)
        require("scoring", self.scoring, is_valid, "one scorer or its name")
        return get_scorer(self.scoring or "accuracy")

    def _folds(self, X: Any, y: np.ndarray, groups: Any) -> Any:
        cv = 5 if self.cv is None else self.cv
        if isinstance(cv, Integral) and groups is None:
            return cv
        splitter = StratifiedGroupKFold(cv) if isinstance(cv, Integral) else check_cv(cv)
        return splitter.split(X, y, groups)

    def _scoring(self, X: Any, y: np.ndarray, is_weighted: bool, names: dict[str, Any]) -> Scoring | None:
        scorer = self._scorer()

        def prepare(rows: np.ndarray, weight: np.ndarray, n_threads: int) -> Callable[[LinearModel], float]:
            held_out, estimator = _safe_indexing(X, rows), self._single(n_jobs=n_threads)

            def score(model: LinearModel) -> float:
                estimator._adopt(model.attributes() | names)
                return _apply(scorer, estimator, held_out, y[rows], weight if is_weighted else None)

            return score

        return None if self.scoring == "neg_log_loss" else prepare

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score each C and l1_ratio on each fold, and refit with the best.

        Sample weights apply to scores too. `groups` go to the splitter; a number of folds keeps each group whole.
        """
        settings, l1_ratios, names = self._single()._settings(), self._l1_ratios(), self._describe_input(X, y)
        rows = as_rows(X, thread_count(self.n_jobs))
        y, table = check_labels(y, rows.shape[0]), X if hasattr(X, "columns") else rows
        scoring = self._scoring(table, y, sample_weight is not None, names)
        search = Search(self.Cs, l1_ratios, self._folds(table, y, groups), scoring, self.refit)
        fitted, warning = cross_validate(rows, y, sample_weight, settings, search, self.threshold)
        self._adopt(fitted | names, warning)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The model's score by `scoring`, as in scikit-learn."""
        self._model()
        return _apply(self._scorer(), self, X, y, sample_weight)

    def to_sklearn(self) -> Any:
        """The chosen model as scikit-learn's own: see `LogisticRegression.to_sklearn`."""
        model, single = self._model(), self._single(C=self.C_, l1_ratio=self.l1_ratio_)
        names = {name: value for name, value in vars(self).items() if name == "feature_names_in_"}
        single._adopt(model.attributes() | names)
        return single.to_sklearn()
