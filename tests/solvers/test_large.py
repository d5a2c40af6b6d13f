"""Problems big enough for threads and for the choice of method to matter."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax

from fastlr import LogisticRegression
from fastlr.data import matrix
from fastlr.datasets import make_sparse_problem
from fastlr.objectives import scores
from fastlr.solvers import auto
from tests.reference import assert_optimal, gaussian_problem, logits


def gap_by_scipy(model, X, y, C):
    """How much further SciPy's L-BFGS can lower the objective, relative."""
    start = np.vstack([model.coef_.T, model.intercept_]).astype(float)
    one_hot = np.eye(len(model.classes_))[y]

    def value_and_gradient(flat):
        coef = flat.reshape(start.shape)
        log_proba = log_softmax(logits(X @ coef[:-1] + coef[-1]), axis=1)
        residuals = C * (np.exp(log_proba) - one_hot)[:, -start.shape[1] :]
        gradient = np.vstack([X.T @ residuals + coef[:-1], residuals.sum(axis=0)])
        return -C * np.vdot(one_hot, log_proba) + np.vdot(coef[:-1], coef[:-1]) / 2, gradient.ravel()

    best = minimize(value_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 40})
    return value_and_gradient(start.ravel())[0] / best.fun - 1


@pytest.fixture(scope="module", params=[2, 5])
def text(request):
    X, y = make_sparse_problem(40_000, 8_000, 40, n_classes=request.param)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
def test_wide_data_goes_to_the_dual_and_repeats_to_the_bit(text, n_jobs):
    first, second = (LogisticRegression(n_jobs=n_jobs).fit(*text) for _ in range(2))
    assert first.solver_ == "dual" and gap_by_scipy(first, *text, 1.0) <= first.gap_ <= 1e-4
    assert np.array_equal(first.coef_, second.coef_) and np.array_equal(first.intercept_, second.intercept_)
    assert not np.array_equal(first.coef_, LogisticRegression(n_jobs=n_jobs, random_state=1).fit(*text).coef_)


def test_a_slow_dual_hands_over_to_newton():
    X, y = make_sparse_problem(5_000, 3_000, 20)
    age = np.random.default_rng(0).uniform(200, 900, (len(y), 1))
    X = sp.hstack([X, age], format="csr")
    model = LogisticRegression().fit(X, y)
    assert [model.history_[0].solver, model.solver_] == ["dual", "newton"] and model.n_iter_[0] < 30
    assert gap_by_scipy(model, X, y, 1.0) <= 1e-4


@pytest.mark.parametrize("offset", [0.0, 1e5])
def test_entries_stored_in_parts_fit_as_their_sums_do(offset):
    tidy, y = make_sparse_problem(3_000, 12_000, 10)
    parts = tidy.data[:, None] / 4 + [offset, -offset, 0, 0]
    X = sp.csr_matrix((parts.ravel(), tidy.indices.repeat(4), 4 * tidy.indptr), shape=tidy.shape)
    model = LogisticRegression(C=10.0).fit(X, y)
    assert model.solver_ == "dual" and gap_by_scipy(model, tidy, y, 10.0) <= 1e-4
    assert X.nnz == 4 * tidy.nnz


def test_a_class_of_negligible_weight_raises_no_warning():
    X, y = make_sparse_problem(1_000, 6_000, 10)
    assert LogisticRegression(class_weight={0: 1e-17}).fit(X, y).predict(X).all()


def test_a_warm_start_saves_epochs(text):
    model = LogisticRegression(C=3.0, warm_start=True)
    assert model.fit(*text).n_iter_[0] > model.fit(*text).n_iter_[0]
    assert gap_by_scipy(model.set_params(C=10.0).fit(*text), *text, 10.0) <= 1e-4


@pytest.mark.parametrize("solver", ["newton", "quasi-newton"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_threaded_passes_reach_the_optimum_and_repeat(solver, n_classes):
    X, y = gaussian_problem(0, 20_000, 25, n_classes)
    first, second = (LogisticRegression(solver=solver, n_jobs=3).fit(X, y) for _ in range(2))
    assert_optimal(first, X, y)
    assert np.array_equal(first.coef_, second.coef_)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pointer_type", [np.int32, np.int64])
def test_csr_is_not_copied(pointer_type):
    X, y = make_sparse_problem(50_000, 10_000, 40)
    X.indptr = X.indptr.astype(pointer_type)
    assert peak_bytes(lambda: LogisticRegression(n_jobs=8).fit(X, y)) < (X.data.nbytes + X.indices.nbytes) / 4


def test_many_classes_need_no_rows_by_classes_array(monkeypatch):
    monkeypatch.setattr(auto, "_DUAL_BYTES", 0)
    monkeypatch.setattr(scores, "ALLOWANCE_BYTES", 0)
    monkeypatch.setattr(matrix, "_CHUNK_SCORES", 1 << 14)
    X, y = make_sparse_problem(20_000, 20, 3, n_classes=400)
    assert peak_bytes(lambda: LogisticRegression().fit(X, y).predict(X)) < 20_000 * 400


@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}, {"l1_ratio": 0.5}, {"solver": "newton"}])
def test_empty_columns_cost_only_their_place_in_the_result(options):
    X, y = make_sparse_problem(500, 300, 10, 3, seed=0)
    spread = 5000 * np.arange(300) + 7
    wide = sp.csr_matrix((X.data, spread[X.indices], X.indptr), (500, 1_500_000))
    narrow, model = (LogisticRegression(tol=1e-10, **options) for _ in range(2))
    narrow.fit(X, y)
    assert peak_bytes(lambda: model.fit(wide, y)) < 1.5 * model.coef_.nbytes
    np.testing.assert_allclose(model.coef_[:, spread], narrow.coef_, atol=1e-4)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_[:, spread])
    assert model.n_iter_.max() > model.set_params(warm_start=True).fit(wide, y).n_iter_.max()
