"""Fits with an L1 penalty on blocks, by each way of taking steps, against a barrier method."""

import dask.array as da
import numpy as np
import pytest

from fastlr import LogisticRegression
from tests.reference import count_problem, gaussian_problem
from tests.reference_l1 import assert_optimal
from tests.solvers.test_proximal import one_hot_problem, route

__all__ = ["route"]


def check(X, y, C, l1_ratio=1.0, weight=None, fit_intercept=True):
    lazy = da.from_array(X, (len(y) // 3 + 1, -1), asarray=False)
    model = LogisticRegression(C, l1_ratio, fit_intercept).fit(lazy, y, weight)
    assert assert_optimal(model, X, y, C, l1_ratio, weight, fit_intercept) <= model.gap_ + 1e-6
    return model


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("C", "l1_ratio", "fit_intercept"), [(0.3, 1, True), (1, 0.5, False), (1e4, 0.99, True)]
)
def test_weighted_fits_reach_the_optimum_and_report_a_true_gap(route, n_classes, C, l1_ratio, fit_intercept):
    X, y = count_problem(n_columns=12, n_classes=n_classes)
    check(X, y, C, l1_ratio, np.random.default_rng(0).exponential(size=len(y)), fit_intercept)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_raw_columns_need_no_scaling(route, n_classes):
    X, y = gaussian_problem(1, n_classes=n_classes)
    times = 1.7e9 + np.random.default_rng(1).uniform(0, 3e7, len(y))
    X = np.column_stack([X * [1e-3, 1, 1e5, 1, 1] + [0, 1e6, 0, 0, 0], times, np.full(len(y), 3.7), 0 * y])
    assert not check(X, y, 10.0).coef_[:, -2:].any()


def test_dependent_columns(route):
    check(*one_hot_problem(1500, 64), 3.0)


def test_zeros_are_exact(route, monkeypatch):
    X, y = count_problem(6)
    assert not check(X, y, 1e-4).coef_.any()
    is_zero = check(X, y, 0.2).coef_ == 0
    monkeypatch.undo()
    np.testing.assert_array_equal(is_zero, LogisticRegression(0.2, 1).fit(X, y).coef_ == 0)
