"""One case's fit and predictions, beside scikit-learn's fastest solver at the same accuracy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import fastlr
from benchmarks.race.entrants import MAX_ITER, QUICK_HESSIAN_SIDE
from benchmarks.race.ladder import Outcome, climb
from benchmarks.race.results import TARGET_GAP
from benchmarks.race.runner import TIGHT_TOL
from benchmarks.scoring import objective
from benchmarks.sweep.cases import Inputs, dense
from benchmarks.timing import CappedProcess, seconds

HEADERS = ["Case", "Fit", "Gap", "scikit-learn's best", "Fit speed-up", "predict_proba", "predict"]
_FIRST_TOLS = {"lbfgs": 1e-3, "newton-cholesky": 1e-2, "newton-cg": 1e-3, "liblinear": 1e-1, "sag": 1e-1}
_START_UP_SECONDS = 0.03  # added to the cap for a new process's page faults


def _fit_rival(inputs: Inputs, solver: str, tol: float) -> tuple[Any, Any]:
    dual = solver == "liblinear" and sp.issparse(inputs.X)
    model = LogisticRegression(
        C=inputs.C, solver=solver, tol=tol, dual=dual, max_iter=MAX_ITER, random_state=0
    )
    model.fit(inputs.X, inputs.y, inputs.weight)
    return model.coef_, model.intercept_


def _warmed_up(inputs: Inputs, solvers: list[str]) -> Callable[..., Any]:
    """Pay for lazy imports, BLAS's threads and the first touch of the data before any clock runs."""
    for solver in solvers:
        _fit_rival(dense(500, 20), solver, 0.1)
    inputs.X.T @ np.ones(len(inputs.y))
    return partial(_fit_rival, inputs)


def _best_rival(
    inputs: Inputs, solvers: list[str], gap: Callable[..., float], cap: float
) -> tuple[float, str | None]:
    best, winner = cap, None
    with CappedProcess(partial(_warmed_up, inputs, solvers), start_method="fork") as process:

        def attempt(solver: str, tol: float) -> Outcome:
            nonlocal best, winner
            try:
                elapsed, fitted = process.timed(solver, tol, cap=1.3 * best + _START_UP_SECONDS)
            except TimeoutError:
                return "capped"
            if not gap(*fitted) <= TARGET_GAP:
                return "missed" if elapsed < 1.3 * best else "capped"
            if elapsed < best:
                best, winner = elapsed, solver
            return "reached"

        for solver in solvers:
            if tol := climb(partial(attempt, solver), _FIRST_TOLS[solver]):
                for _ in range(2 if best < 1 else 0):
                    attempt(solver, tol)
    return best, winner


def measure(name: str, inputs: Inputs, cap_ratio: float) -> list[str]:
    """A row under HEADERS. A rival is stopped once it has taken `cap_ratio` times as long as fastlr."""
    X, codes = inputs.X, np.unique(inputs.y, return_inverse=True)[1]
    plain = X if sp.issparse(X) else np.asarray(X)

    def value(coef: Any, intercept: Any) -> float:
        return objective(coef, intercept, plain, codes, inputs.C, weight=inputs.weight)

    tight = fastlr.LogisticRegression(inputs.C, tol=TIGHT_TOL).fit(X, inputs.y, inputs.weight)
    optimum = value(tight.coef_, tight.intercept_)

    def gap(coef: Any, intercept: Any) -> float:
        return value(coef, intercept) / optimum - 1

    model = fastlr.LogisticRegression(inputs.C)
    ours = seconds(lambda: model.fit(X, inputs.y, inputs.weight))
    solvers = list(_FIRST_TOLS)
    if model.coef_.size > QUICK_HESSIAN_SIDE:
        solvers.remove("newton-cholesky")
    if len(model.classes_) > 2:
        solvers.remove("liblinear")
    theirs, winner = _best_rival(inputs, solvers, gap, cap_ratio * ours)

    twin = model.to_sklearn()
    predictions = [
        seconds(partial(getattr(twin, method), X)) / seconds(partial(getattr(model, method), X))
        for method in ("predict_proba", "predict")
    ]
    return [
        name,
        f"{1000 * ours:,.1f} ms",
        f"{gap(model.coef_, model.intercept_):.0e}",
        winner or "none in time",
        f"{theirs / ours:.1f}x" if winner else f"over {cap_ratio:g}x",
        *(f"{ratio:.1f}x" for ratio in predictions),
    ]
