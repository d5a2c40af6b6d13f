"""The main estimator."""

import math
from typing import Any, Self

from fastlr.estimators.base import LinearClassifier, seed_from
from fastlr.fitting.settings import Settings
from fastlr.fitting.training import check_problem, train_problem
from fastlr.model import check_threshold
from fastlr.parameters import require_choice, require_flag, require_number
from fastlr.solvers.auto import SOLVERS

_SKLEARN_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def resolve_solver(solver: Any) -> str:
    """scikit-learn's solver names all mean "auto"."""
    require_choice("solver", solver, SOLVERS + _SKLEARN_SOLVERS)
    return "auto" if solver in _SKLEARN_SOLVERS else solver


def resolve_penalty(penalty: Any, C: Any, l1_ratio: Any) -> tuple[Any, Any]:
    """The C and l1_ratio that scikit-learn's `penalty` stands for."""
    penalty = "none" if penalty is None else "auto" if penalty == "deprecated" else penalty
    require_choice("penalty", penalty, ("auto", "l2", "l1", "elasticnet", "none"))
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("penalty='elasticnet' needs an l1_ratio from 0 to 1.")
    ratio = {"l2": 0.0, "l1": 1.0, "none": 0.0}.get(penalty, 0.0 if l1_ratio is None else l1_ratio)
    return math.inf if penalty == "none" else C, ratio


def resolve_alpha(alpha: Any, C: Any) -> Any:
    """The C that scikit-learn's `alpha` stands for, if it is given."""
    if alpha is None:
        return C
    require_number("alpha", alpha, 0)
    if C not in (1, "deprecated"):
        raise ValueError(f"Give alpha or C, not both: alpha={alpha!r} means C = 1 / alpha, but C={C!r}.")
    return 1 / alpha if alpha else math.inf


class LogisticRegression(LinearClassifier):
    """Logistic and softmax regression, fitted to within `tol` of the optimum on raw data.

    It minimises `C * sum_i weight_i * log_loss_i + l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|^2`. The
    intercept is never penalised.

    Parameters
    ----------
    C : Inverse strength of the penalty; `np.inf` for none.
    l1_ratio : The L1 share of the penalty, from 0 to 1. Above 0, many coefficients are exactly zero.
    fit_intercept : Whether to fit an intercept.
    class_weight : None, "balanced", or a dict from class to weight. It multiplies the sample weights.
    multi_class : "auto" or "multinomial" for softmax, "ovr" for one model for each class against the rest.
    threshold : For two classes, `predict` gives `classes_[1]` above this probability.
    solver : "auto", or the method to try first: "dual", "quasi-newton" or "newton". scikit-learn's names
        mean "auto". With `l1_ratio` above 0 there is one method, so it must be "auto".
    tol : The largest acceptable `objective / optimum - 1`.
    max_iter : The most epochs and steps, over all methods.
    warm_start : Start from the previous fit, if it has the same classes and columns.
    random_state : Seeds the order and sampling of rows.
    n_jobs : Threads. None means OMP_NUM_THREADS if that is set, else every core; -1 means every core.
    verbose : Above 0, show a progress bar.
    alpha : scikit-learn's name for 1 / C, which may be given in its place.
    penalty : scikit-learn's name for a penalty, which overrides `C` or `l1_ratio`. None means no penalty.
    dual, intercept_scaling : Accepted for scikit-learn's sake, and ignored.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_ : As in scikit-learn.
    solver_ : The method that finished the fit.
    gap_ : The final `objective / optimum - 1`, or a little more.
    history_ : A `Step(solver, seconds, objective, gap, model)` for each iteration.
    """

    def __init__(
        self,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "auto",
        threshold: float = 0.5,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        *,
        verbose: int = 0,
        alpha: float | None = None,
        penalty: str | None = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.threshold = threshold
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.alpha = alpha
        self.penalty = penalty
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def _settings(self) -> Settings:
        require_flag("warm_start", self.warm_start)
        return Settings(
            *resolve_penalty(self.penalty, resolve_alpha(self.alpha, self.C), self.l1_ratio),
            fit_intercept=self.fit_intercept,
            class_weight=self.class_weight,
            multi_class=self.multi_class,
            solver=resolve_solver(self.solver),
            tol=self.tol,
            max_iter=self.max_iter,
            seed=seed_from(self.random_state),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X, which may be sparse, an array, a DataFrame or a Dask array, to the labels y.

        A ConvergenceWarning says why if the optimum was not reached. A fit that fails changes nothing.
        """
        settings, names = self._settings(), self._describe_input(X, y)
        problem = check_problem(X, y, sample_weight, settings)
        check_threshold(self.threshold, len(problem.classes))
        start = self._model() if self.warm_start and hasattr(self, "coef_") else None
        fit = train_problem(problem, settings, start)
        self._adopt(fit.attributes() | names, fit.warning)
        return self

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn `LogisticRegression` with the same predictions.

        It comes inside a `OneVsRestClassifier` for one-vs-rest, and a `FixedThresholdClassifier` for a
        threshold other than 0.5.
        """
        from fastlr.estimators.export import to_sklearn  # scikit-learn's linear models are slow to import

        model, settings = self._model(), self._settings()
        parameters = {name: getattr(settings, name) for name in ("C", "fit_intercept", "class_weight")}
        if settings.l1_ratio and math.isfinite(settings.C):  # so that a clone refits the same objective
            parameters |= {"l1_ratio": settings.l1_ratio, "solver": "saga"}
        attributes = {
            name: value for name, value in vars(self).items() if name in ("feature_names_in_", "n_iter_")
        }
        return to_sklearn(model, parameters, attributes)
