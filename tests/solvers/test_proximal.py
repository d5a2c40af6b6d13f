"""Fits with an L1 penalty, by each way of taking steps, against a barrier method."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastlr import LogisticRegression
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.solvers import newton
from fastlr.solvers.l1 import working_set
from fastlr.solvers.l1.active_set import minimise_model
from tests.reference import count_problem, draw_labels, gaussian_problem
from tests.reference_l1 import assert_optimal, objective, optimum


@pytest.fixture(params=["whole Hessian", "working set", "secant steps only"])
def route(request, monkeypatch):
    """Small problems would all take the first route."""
    if request.param != "whole Hessian":
        monkeypatch.setattr(newton, "is_exact_step_cheap", lambda *_: False)
    if request.param == "secant steps only":
        monkeypatch.setattr(newton, "exact_flops", lambda *_: np.inf)


def check(X, y, C, l1_ratio=1.0, weight=None, fit_intercept=True):
    model = LogisticRegression(C, l1_ratio, fit_intercept).fit(X, y, weight)
    assert assert_optimal(model, X, y, C, l1_ratio, weight, fit_intercept) <= model.gap_ + 1e-6
    return model


def one_hot_problem(n_rows, n_leaves):
    """Three nested one-hot blocks, each column of which is the sum of some in the next."""
    rng = np.random.default_rng(0)
    leaf = rng.integers(n_leaves, size=n_rows)
    blocks = [sp.identity(n_leaves // size, format="csr")[leaf // size] for size in (16, 4, 1)]
    X = sp.hstack(blocks, format="csr")
    return X, draw_labels(rng, X @ rng.normal(size=X.shape[1]))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("C", "l1_ratio", "fit_intercept"), [(0.3, 1, True), (1, 0.5, False), (1e4, 0.99, True)]
)
@pytest.mark.parametrize("make", [gaussian_problem, count_problem])
def test_fits_reach_the_optimum_and_report_a_true_gap(route, make, n_classes, C, l1_ratio, fit_intercept):
    check(*make(n_columns=12, n_classes=n_classes), C, l1_ratio, fit_intercept=fit_intercept)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_raw_columns_need_no_scaling(route, container, n_classes):
    X, y = gaussian_problem(1, n_classes=n_classes)
    times = 1.7e9 + np.random.default_rng(1).uniform(0, 3e7, len(y))
    X = np.column_stack([X * [1e-3, 1, 1e5, 1, 1] + [0, 1e6, 0, 0, 0], times, np.full(len(y), 3.7), 0 * y])
    assert not check(container(X), y, 10.0).coef_[:, -2:].any()


def test_dependent_one_hot_columns(route):
    check(*one_hot_problem(1500, 64), 3.0)


def test_repeated_columns_and_more_columns_than_rows(route):
    X, y = gaussian_problem(2, n_rows=30, n_columns=50)
    check(np.hstack([X, X[:, :10], X[:, :5] - X[:, 5:10]]), y, 100.0)


@pytest.mark.parametrize("ratio", [1.001, 1.01])
def test_weight_moves_to_the_larger_of_two_proportional_columns(route, ratio):
    """Only the penalty pulls that way, so the objective falls too slowly to show how much is left."""
    X, y = gaussian_problem(0)
    check(np.hstack([X, ratio * X]), y, 0.1)


@pytest.mark.parametrize("C", [2.2, 3, 30])
def test_a_signal_in_the_difference_of_two_nearly_equal_columns_is_found(route, C):
    rng = np.random.default_rng(0)
    X, signal = rng.normal(size=(3000, 8)), rng.normal(size=3000)
    X[:, 1] = X[:, 0] + 1e-3 * signal
    check(X, draw_labels(rng, 2 * signal + X[:, 2:].sum(axis=1) / 2), C)


def test_a_working_set_that_starts_too_small_grows(route, monkeypatch):
    monkeypatch.setattr(working_set, "_FIRST_SIZE", 2)
    assert np.count_nonzero(check(*count_problem(), 3.0).coef_) > 10


def test_uneven_weights_zero_weights_and_a_rare_class(route):
    X, y = count_problem(3, n_columns=12, n_classes=3)
    rng = np.random.default_rng(3)
    weight = 10 ** rng.uniform(-3, 3, len(y)) * (rng.random(len(y)) < 0.7)
    y[:2], weight[:2] = 3, 1
    check(X, y, 0.1, weight=weight)


@pytest.mark.parametrize("seed", range(3))
def test_light_rows_that_lose_their_curvature_do_not_derail_the_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 20)) * (rng.random((12, 20)) < 0.2)
    check(X, np.arange(12) % 4, 100.0, weight=10 ** rng.uniform(-6, 6, 12))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("overshoot", [40, 400, 4000])
def test_a_coefficient_whose_rows_have_saturated_comes_back(route, overshoot, n_classes):
    """Rare columns overshoot like this in raw images and word counts, and are left with no curvature at all."""
    X, y = gaussian_problem(3, n_classes=n_classes)
    rare = np.arange(len(y)) == y.argmax()
    X = np.column_stack([X, 255.0 * rare])
    model = LogisticRegression(10.0, 1.0, warm_start=True).fit(X, y)
    model.coef_[-1, -1] = overshoot / 255
    assert_optimal(model.fit(X, y), X, y, 10.0, 1.0)


def test_the_penalty_has_the_same_bits_at_every_address():
    w, penalised = np.random.default_rng(0).normal(size=5003), Objective(None, 1.0, True, 1e3)
    for size in range(5000, len(w) + 1):
        buffer, found = np.empty(size + 8), set()
        for offset in range(8):
            buffer[offset : offset + size] = w[:size]
            found.add(penalised.penalty(buffer[offset : offset + size]))
        assert list(found) == [pytest.approx(w[:size] @ w[:size] / 2 + 1e3 * np.abs(w[:size]).sum())]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_columns_that_differ_only_by_float32_rounding_do_not_give_a_false_gap():
    X, y = gaussian_problem(3, n_rows=60, n_columns=6, n_classes=3)
    X = np.hstack([X, X[:, :3] - 2 * X[:, 3:]]).astype(np.float32).astype(float)
    model = LogisticRegression(1e12, 1, max_iter=200).fit(X, y)
    reached = objective(model.coef_, model.intercept_, X, y, 1e12, 1)
    assert reached / optimum(X, y, 1e12, 1) - 1 <= model.gap_ + 1e-6


def test_duplicate_entries_count_as_their_sum_and_stay_as_they_are(route):
    tidy, y = count_problem(4)
    X = sp.csr_matrix((np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr), tidy.shape)
    check(X, y, 1.0)
    assert X.nnz == 2 * tidy.nnz


def test_float32_gives_float32():
    X, y = gaussian_problem(5)
    assert check(X.astype(np.float32), y, 0.1).coef_.dtype == np.float32


def test_zeros_are_exact(route):
    X, y = count_problem(6)
    model = check(X, y, 0.2)
    slopes = 0.2 * np.abs(X.T @ (model.predict_proba(X)[:, 1] - y))
    assert (slopes < 0.99).any() and not model.coef_[0, slopes < 0.99].any()
    assert not check(X, y, 1e-4).coef_.any()


def test_one_vs_rest_solves_each_class(route):
    X, y = count_problem(7, n_columns=12, n_classes=3)
    model = LogisticRegression(l1_ratio=0.8, multi_class="ovr").fit(X, y)
    for k in range(3):
        reached = objective(model.coef_[[k]], model.intercept_[k], X, y == k, 1, 0.8)
        assert reached == pytest.approx(optimum(X, y == k, 1, 0.8), rel=1e-4)


def test_tight_tolerances_and_warm_starts(route):
    X, y = count_problem(8)
    model = LogisticRegression(0.5, 1, tol=1e-9, warm_start=True)
    for C in (0.5, 5.0, 0.1):
        assert_optimal(model.set_params(C=C).fit(X, y), X, y, C, 1, tol=1e-8)


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-4), (1, 1e-9), (1e4, 1e-4)])
def test_rough_passes_do_not_limit_the_accuracy(route, monkeypatch, C, tol):
    monkeypatch.setattr(MemoryLoss, "has_rough_pass", True)
    X, y = gaussian_problem(n_columns=12, n_classes=4)
    assert_optimal(LogisticRegression(C, 1, tol=tol).fit(X, y), X, y, C, 1, tol=max(tol, 1e-8))


def test_a_fit_that_is_cut_short_warns(route):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(100, 1, max_iter=1).fit(*count_problem())


def test_threaded_fits_repeat_bit_for_bit():
    X, y = one_hot_problem(70_000, 4096)
    first, second = (LogisticRegression(1, 1, n_jobs=2).fit(X, y) for _ in range(2))
    assert first.coef_.tobytes() == second.coef_.tobytes()
    slopes = np.abs(X.T @ (first.predict_proba(X)[:, 1] - y))
    assert slopes.max() < 1.01 and slopes[first.coef_[0] != 0].min() > 0.99


def test_threads_reach_the_same_softmax_optimum():
    X, y = count_problem(9, n_rows=4000, n_columns=150, n_classes=8)
    fits = [LogisticRegression(0.1, 0.9, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 2)]
    alone, together, _ = (objective(fit.coef_, fit.intercept_, X, y, 0.1, 0.9) for fit in fits)
    assert together == pytest.approx(alone, rel=1e-4)
    assert fits[1].coef_.tobytes() == fits[2].coef_.tobytes()


def test_the_exact_model_solver_meets_the_optimality_conditions_when_singular():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(15, 40)) * 10 ** rng.uniform(-2, 2, 40)
    hessian, gradient, start = A.T @ A, A.T @ rng.normal(size=15), rng.normal(size=40)
    w, _ = minimise_model(hessian.copy(), gradient, np.full(40, 0.01), start)
    slope = gradient + hessian @ (w - start)
    assert np.count_nonzero(w) <= 15 and np.abs(slope).max() < 0.01001
    np.testing.assert_allclose(slope[w != 0], -0.01 * np.sign(w[w != 0]), rtol=1e-3)


def test_named_solvers_are_refused_and_scikit_learns_names_work():
    X, y = count_problem()
    with pytest.raises(ValueError, match="needs l1_ratio=0"):
        LogisticRegression(l1_ratio=1, solver="dual").fit(X, y)
    model = LogisticRegression(penalty="l1", solver="liblinear").fit(X, y)
    assert_optimal(model, X, y, 1, 1)
    assert model.to_sklearn().l1_ratio == 1
