"""Every method, left to hand over as it sees fit, reaches the optimum on each kind of awkward input."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from fastlr import LogisticRegression
from fastlr.objectives import memory
from fastlr.solvers import newton
from tests.reference import assert_optimal, count_problem, gaussian_problem, objective


def unscaled(rng, X, y):
    return {"X": X * 10 ** rng.uniform(-4, 5, X.shape[1])}


def uncentred(rng, X, y):
    return {"X": X + 10 ** rng.uniform(0, 6, X.shape[1])}


def start_and_end_times(rng, X, y):
    start = 1.7e9 + rng.uniform(0, 3e7, len(y))
    return {"X": np.column_stack([X, start, start + 100 * (rng.normal(size=len(y)) + (y == 1))])}


def sentinel_in_one_row(rng, X, y):
    X = X + np.outer(y == 1, np.eye(X.shape[1])[0])
    X[np.flatnonzero(y == 1)[0], 0] = 999_999_999
    return {"X": X}


def collinear_and_constant(rng, X, y):
    return {"X": np.column_stack([X, X[:, 0], np.full(len(y), 1e9 / 3), np.zeros(len(y))]), "C": 1e6}


def one_hot_without_penalty(rng, X, y):
    return {"X": np.column_stack([X, np.eye(4)[rng.integers(4, size=len(y))]]), "C": np.inf}


def tiny_values_without_penalty(rng, X, y):
    return {"X": X * 1e-7, "C": np.inf}


def strong_penalty(rng, X, y):
    return {"C": 1e-7}


def rare_class(rng, X, y):
    keep = (y != 0) | (np.cumsum(y == 0) <= 2)
    return {"X": X[keep], "y": y[keep], "C": 100.0}


def extreme_weights(rng, X, y):
    return {"weight": 10 ** rng.uniform(-5, 5, len(y)) * (rng.random(len(y)) < 0.8)}


def no_intercept(rng, X, y):
    return {"X": X + 30, "fit_intercept": False}


KINDS = [
    unscaled,
    uncentred,
    start_and_end_times,
    sentinel_in_one_row,
    collinear_and_constant,
    one_hot_without_penalty,
    tiny_values_without_penalty,
    strong_penalty,
    rare_class,
    extreme_weights,
    no_intercept,
]


@pytest.fixture(params=["auto", "dual", "quasi-newton", "conjugate-gradients"])
def solver(request, monkeypatch):
    if request.param != "conjugate-gradients":
        return request.param
    monkeypatch.setattr(newton, "_MOST_EXACT_COEFFICIENTS", 0)
    return "newton"


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_awkward_input_reaches_the_optimum(kind, n_classes, solver):
    for seed, container in enumerate([np.asarray, sp.csr_matrix]):
        X, y = gaussian_problem(seed, 400, 8, n_classes)
        case = {"X": X, "y": y, "C": 1.0, "weight": None, "fit_intercept": True}
        case |= kind(np.random.default_rng(seed + 100), X, y)
        first = "auto" if solver == "dual" and case["C"] == np.inf else solver
        model = LogisticRegression(case["C"], fit_intercept=case["fit_intercept"], solver=first)
        model.fit(container(case["X"]), case["y"], case["weight"])
        assert assert_optimal(model, **case) <= model.gap_ + 1e-7
        assert model.gap_ <= 1e-4


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_iris])
@pytest.mark.parametrize("C", [1.0, 1e4])
def test_raw_real_tables_reach_the_optimum(load, C, solver):
    X, y = load(return_X_y=True)
    assert_optimal(LogisticRegression(C, solver=solver).fit(X, y), X, y, C)


def test_raw_pixels_are_fitted_by_quasi_newton():
    X, y = load_digits(return_X_y=True)
    model = LogisticRegression().fit(X, y)
    assert model.history_[0].solver == "quasi-newton"
    assert_optimal(model, X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_untidy_read_only_csr_fits_as_its_sum_and_is_left_alone(n_classes, solver):
    tidy, y = count_problem(n_classes=n_classes)
    rows = np.repeat(np.arange(tidy.shape[0]), np.diff(tidy.indptr))
    order = np.lexsort((np.random.default_rng(0).random(4 * tidy.nnz), np.tile(rows, 4)))
    parts = (np.tile(tidy.data / 4, 4)[order], np.tile(tidy.indices, 4)[order], 4 * tidy.indptr)
    X = sp.csr_matrix(tuple(part.copy() for part in parts), shape=tidy.shape)
    for array in (X.data, X.indices, X.indptr):
        array.setflags(write=False)
    assert_optimal(LogisticRegression(solver=solver).fit(X, y), tidy, y)
    assert all(map(np.array_equal, parts, (X.data, X.indices, X.indptr)))


@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_tol_bounds_the_gap(tol, solver):
    X, y = count_problem(n_rows=2000, n_columns=100)
    assert_optimal(LogisticRegression(tol=tol, solver=solver).fit(X, y), X, y, tol=tol)


@pytest.mark.parametrize("max_iter", [1, 2])
def test_a_fit_cut_short_says_so(max_iter, solver):
    X, y = load_wine(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(max_iter=max_iter, solver=solver).fit(X, y)
    assert model.n_iter_ == [max_iter] and model.gap_ > 1e-4 and np.isfinite(model.coef_).all()


@pytest.mark.parametrize("is_complete", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_separation_is_named_and_stays_finite(is_complete, n_classes, solver):
    X, y = gaussian_problem(n_classes=n_classes)
    X = np.column_stack([X, np.eye(n_classes)[y] if is_complete else (y == 1) & (X[:, 0] > 0)])
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = LogisticRegression(np.inf, solver=solver.replace("dual", "auto")).fit(X, y)
    separated = np.ones(len(y), bool) if is_complete else X[:, -1] > 0
    assert np.isfinite(model.coef_).all() and (model.predict(X) == y)[separated].all()


@pytest.mark.parametrize("seed", range(8))
def test_separation_among_collinear_one_hot_columns_is_named(seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(60)[np.minimum(rng.zipf(1.4, 40), 60) - 1] for _ in range(2)])
    y = np.arange(40) < 2
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = LogisticRegression(np.inf).fit(np.vstack([X, X[:1]]), np.append(y, False))
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("seed", range(4))
def test_an_outlier_in_a_correlated_column_does_not_freeze_it(seed):
    X, y = gaussian_problem(seed, 2000, 6, n_classes=3)
    X = 0.01 * X + np.random.default_rng(seed + 9).normal(size=(2000, 1))
    X[np.flatnonzero(y == seed % 3)[:2], 0] = 1e6
    assert_optimal(LogisticRegression(1e4, solver="quasi-newton").fit(X, y), X, y, 1e4)


@pytest.mark.parametrize("seed", range(6))
def test_a_sentinel_is_seen_through_the_rounding_of_cancelling_times(seed):
    rng = np.random.default_rng(seed)
    X, y = gaussian_problem(seed, 400, 8)
    X[:, 2:] = 0.05 * X[:, 2:] + rng.normal(size=(400, 1))
    X[:, 0] = 1.7e9 + rng.uniform(0, 3e7, 400)
    X[:, 1] = X[:, 0] + 100 * (rng.normal(size=400) + y)
    sentinels = np.flatnonzero(y)[:2]
    X[sentinels, 5] = 999_999_999
    fit = LogisticRegression(100).fit(X, y)
    # Without those two rows the optimum is easy to find. It is also theirs if it predicts them.
    X_rest, y_rest = np.delete(X, sentinels, axis=0), np.delete(y, sentinels)
    rest = LogisticRegression(100, tol=1e-6).fit(X_rest, y_rest)
    reachable = objective(rest.coef_, rest.intercept_, X, y, 100)
    assert objective(fit.coef_, fit.intercept_, X, y, 100) <= reachable * (1 + 1e-4)


@pytest.mark.parametrize("offset", [0.0, 1e7])
def test_rough_passes_only_steer(offset, monkeypatch):
    monkeypatch.setattr(memory, "_ROUGH_FLOPS", 0)
    X, y = gaussian_problem(4, 600, 6, n_classes=11)
    X[:, 0] += offset
    assert_optimal(LogisticRegression(solver="quasi-newton", tol=1e-8).fit(X, y), X, y, tol=1e-8)


def test_heavy_tails_do_not_keep_newtons_steps_short(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy(size=(6000, 8))
    y = (np.arcsinh(X) @ rng.normal(size=(8, 6)) + [4, 2, 0, -4, -6, -8]).argmax(axis=1)
    damped = LogisticRegression(100, solver="newton").fit(X, y)
    assert_optimal(damped, X, y, 100)
    monkeypatch.setattr(newton, "_SHORT", 0)
    assert damped.n_iter_ < LogisticRegression(100, solver="newton").fit(X, y).n_iter_
