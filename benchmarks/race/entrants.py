"""How each library is asked to minimise the common objective. All of each function here is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

import fastlr
from benchmarks.race.cases import Problem
from fastlr.threads import thread_count

Coefficients = tuple[Any, Any]  # coef and intercept

MAX_ITER = 20_000  # high enough that the tolerance or the time cap ends a peer's run
MAX_HESSIAN_SIDE = 10_000  # newton-cholesky stores a square of this side: 0.8 GB
QUICK_HESSIAN_SIDE = 2_000  # up to here it is the likely winner of a dense softmax; only the order changes
DISTRIBUTIONS = ("liblinear-multicore", "snapml", "cyanure", "skglm")


def fit_fastlr(problem: Problem, tol: float | None) -> Coefficients:
    settings: dict[str, Any] = {} if tol is None else {"tol": tol}
    model = fastlr.LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio, **settings)
    model.fit(problem.X, problem.y)
    return model.coef_, model.intercept_


def _scikit_learn(solver: str, problem: Problem, tol: float) -> Coefficients:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=problem.C, l1_ratio=problem.l1_ratio, solver=solver, tol=tol, max_iter=MAX_ITER, random_state=0
    )
    model.fit(problem.X, problem.y)
    return model.coef_, model.intercept_


def _liblinear(solver: int, problem: Problem, tol: float) -> Coefficients:
    from liblinear.liblinearutil import train

    # The dual solver has no threads, and cannot leave the intercept unpenalised (-R).
    primal_options = "" if solver == 7 else f"-R -m {thread_count()}"
    X = sp.csr_matrix(problem.X)  # its own conversion of dense rows is a far slower Python loop
    model = train(problem.y, X, f"-q -s {solver} -c {problem.C} -e {tol} -B 1 {primal_options}")
    sign = 1 if model.get_labels()[0] == 1 else -1
    weights = sign * np.ctypeslib.as_array(model.w, (X.shape[1] + 1,))
    return weights[:-1], weights[-1]


def _snapml(problem: Problem, tol: float, *, dual: bool, threaded: bool = True) -> Coefficients:
    from snapml import LogisticRegression

    model = LogisticRegression(
        regularizer=1 / problem.C,
        penalty="l1" if problem.l1_ratio else "l2",
        dual=dual,
        fit_intercept=True,
        tol=tol,
        max_iter=MAX_ITER,
        n_jobs=thread_count() if threaded else 1,
    )
    model.fit(problem.X, problem.y)
    return np.ravel(model.coef_), model.intercept_


def _cyanure(solver: str, problem: Problem, tol: float) -> Coefficients:
    from cyanure.estimators import LogisticRegression

    l1, l2 = problem.alpha * problem.l1_ratio, problem.alpha * (1 - problem.l1_ratio)
    model = LogisticRegression(
        penalty="elasticnet" if l1 and l2 else "l1" if l1 else "l2",
        lambda_1=l1 or l2,
        lambda_2=l2 if l1 else 0,
        solver=solver,
        tol=tol,
        max_iter=MAX_ITER,
        n_threads=thread_count(),
    )
    model.fit(problem.X, problem.y)
    return model.coef_.T, model.intercept_


def _skglm(problem: Problem, tol: float) -> Coefficients:
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(problem.alpha, problem.l1_ratio, tol=tol, max_iter=MAX_ITER)
    model.fit(problem.X, problem.y)
    return model.coef_, model.intercept_


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    fit: Callable[[Problem, float], Coefficients]
    first_tol: float  # where its ladder is entered; the search goes looser from there when that could help
    penalties: tuple[str, ...] = ("l2",)
    softmax: bool = False  # one-vs-rest is another objective, so it does not count
    max_coefficients: float = np.inf

    def solves(self, problem: Problem) -> bool:
        penalty = {0.0: "l2", 1.0: "l1"}.get(problem.l1_ratio, "elastic")
        fits = problem.n_coefficients <= self.max_coefficients
        return penalty in self.penalties and (self.softmax or problem.binary) and fits


def _scikit_learn_peer(solver: str, first_tol: float, **abilities: Any) -> Peer:
    return Peer(f"scikit-learn {solver}", "sklearn", partial(_scikit_learn, solver), first_tol, **abilities)


_ANY_PENALTY = ("l2", "l1", "elastic")
PEERS = (
    Peer("LIBLINEAR -s 0", "liblinear", partial(_liblinear, 0), 1e-2),
    Peer("LIBLINEAR -s 7", "liblinear", partial(_liblinear, 7), 3.0),
    Peer("LIBLINEAR -s 6", "liblinear", partial(_liblinear, 6), 1e-2, ("l1",)),
    Peer("Snap ML dual", "snapml", partial(_snapml, dual=True), 1e-1),
    Peer("Snap ML dual, 1 thread", "snapml", partial(_snapml, dual=True, threaded=False), 1e-1),
    Peer("Snap ML primal", "snapml", partial(_snapml, dual=False), 1e-1, ("l2", "l1")),
    _scikit_learn_peer("newton-cholesky", 1e-2, softmax=True, max_coefficients=MAX_HESSIAN_SIDE),
    _scikit_learn_peer("newton-cg", 1e-3, softmax=True),
    _scikit_learn_peer("lbfgs", 1e-3, softmax=True),
    _scikit_learn_peer("sag", 3e-2, softmax=True),
    _scikit_learn_peer("saga", 3e-2, softmax=True, penalties=_ANY_PENALTY),
    _scikit_learn_peer("liblinear", 1e-2, penalties=("l2", "l1")),
    *(
        Peer(f"Cyanure {solver}", "cyanure", partial(_cyanure, solver), 3e-2, _ANY_PENALTY, softmax=True)
        for solver in ("auto", "catalyst-miso", "qning-ista")
    ),
    Peer("skglm", "skglm", _skglm, 1e-3, _ANY_PENALTY),
)


def installed_peers() -> list[Peer]:
    return [peer for peer in PEERS if find_spec(peer.module)]


def starting_order(peers: list[Peer], problem: Problem) -> list[Peer]:
    """Return the peers that solve `problem`, the likely winner first: its time cuts the others short."""
    if problem.l1_ratio:
        favourite = "skglm" if problem.binary else "scikit-learn saga"
    elif problem.binary:
        favourite = "LIBLINEAR -s 0"
    elif problem.sparse:
        favourite = "scikit-learn sag"
    elif problem.n_coefficients <= QUICK_HESSIAN_SIDE:
        favourite = "scikit-learn newton-cholesky"
    else:
        favourite = "Cyanure auto"
    return sorted((peer for peer in peers if peer.solves(problem)), key=lambda peer: peer.name != favourite)
