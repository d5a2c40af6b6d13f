import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastlr import SGDLogisticRegression, ops
from tests.backends.available import OTHER_BACKENDS
from tests.reference import count_problem

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


@st.composite
def problems(draw):
    """Dense or CSR rows, some empty, with a column far from zero; labels; weights, some zero."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_classes, n_columns = draw(st.sampled_from([2, 3, 9, 13])), draw(st.integers(1, 40))
    n_rows = n_classes + draw(st.integers(0, 200))
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < rng.random())
    X[:, 0] += draw(st.sampled_from([0, 3]))
    X[0, 0] = 0.5
    weight = rng.integers(0, 3, n_rows) + (np.arange(n_rows) < n_classes) * 0.5
    return draw(st.sampled_from([np.asarray, sp.csr_array]))(X), np.arange(n_rows) % n_classes, weight


@pytest.mark.parametrize("backend", OTHER_BACKENDS)
@seeded
@given(
    problems(),
    st.fixed_dictionaries(
        {
            "C": st.sampled_from([0.05, 1, np.inf]),
            "l1_ratio": st.sampled_from([0, 0.5, 1]),
            "batch_size": st.sampled_from([1, 5, None]),
            "learning_rate": st.sampled_from(["auto", "constant", "invscaling"]),
            "average": st.booleans(),
            "fit_intercept": st.booleans(),
            "random_state": st.integers(0, 9),
        }
    ),
)
def test_fits_with_one_seed_agree_to_rounding(backend, problem, options):
    ours, theirs = (
        SGDLogisticRegression(max_iter=2, tol=None, backend=name, **options).fit(*problem)
        for name in ("numba", backend)
    )
    assert_allclose(theirs.coef_, ours.coef_, rtol=1e-8, atol=1e-9)
    assert_allclose(theirs.intercept_, ours.intercept_, rtol=1e-8, atol=1e-9)
    assert theirs.history_[-1].objective == pytest.approx(ours.history_[-1].objective, rel=1e-9)


@pytest.mark.parametrize("backend", OTHER_BACKENDS)
@seeded
@given(problems(), st.sampled_from([0.1, 300]))
def test_losses_and_gradients_agree_to_rounding(backend, problem, scale):
    X, y, weight = problem
    coef = np.random.default_rng(0).normal(0, scale, (X.shape[1] + 1, 1 if y.max() == 1 else y.max() + 1))
    ours, theirs = (
        ops.loss_and_gradient(coef, X, y, sample_weight=weight, backend=name) for name in ("numba", backend)
    )
    assert theirs[0] == pytest.approx(ours[0], rel=1e-11)
    assert_allclose(theirs[1], ours[1], rtol=1e-9, atol=1e-10)


def with_duplicates(X):
    return sp.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), shape=X.shape)


def with_wide_indices(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("backend", OTHER_BACKENDS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "convert",
    [
        with_duplicates,
        with_wide_indices,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int8),
        lambda X: X > 0,
        lambda X: X.toarray().astype(np.float32),
        lambda X: sp.csr_array(X.shape),
    ],
)
def test_every_storage_gives_the_results_of_dense_rows(backend, n_classes, convert):
    X, y = count_problem(n_classes=n_classes)
    X = convert(X)
    dense = (X.toarray() if sp.issparse(X) else X).astype(float)
    coef = np.random.default_rng(0).normal(size=(X.shape[1] + 1, 1 if n_classes == 2 else 3))
    for operation in (ops.loss_and_gradient, ops.sgd_epoch):
        assert_allclose(operation(coef, X, y, backend=backend)[1], operation(coef, dense, y)[1], atol=1e-11)


def test_a_missing_extension_is_explained_and_nothing_else_needs_it():
    program = """
import sys
sys.modules["fastlr.backends._compiled"] = None
from fastlr import ops
assert ops.sigmoid(0.0, backend="numpy") == 0.5 and "sklearn" not in sys.modules
ops.sigmoid(0.0, backend="cython")
"""
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "ImportError: backend='cython' needs" in error
    assert "without a C compiler" in error
