"""Every fit of a path is optimal, and automatic grids cover the penalties that matter."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastlr import LogisticRegression, regularization_path
from tests import reference, reference_l1
from tests.reference import count_problem, gaussian_problem


@pytest.mark.parametrize(("l1_ratio", "n_classes"), [(0, 2), (0, 3), (0.5, 3), (1, 2)])
def test_each_fit_is_optimal_and_comes_in_the_order_given(l1_ratio, n_classes):
    X, y = count_problem(n_columns=10, n_classes=n_classes)
    weight, Cs = np.arange(len(y)) % 3, [1.0, 1e4, 0.01, 1.0]
    path = regularization_path(X, y, Cs, l1_ratio, sample_weight=weight)
    assert path.Cs.tolist() == Cs and (path.gaps <= 1e-4).all()
    for C, coef, intercept in zip(Cs, path.coefs, path.intercepts, strict=True):
        best = (
            reference_l1.optimum(X, y, C, l1_ratio, weight)
            if l1_ratio
            else reference.optimum(X, y, C, weight)
        )
        assert reference_l1.objective(coef, intercept, X, y, C, l1_ratio, weight) == pytest.approx(
            best, rel=1e-4
        )


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"multi_class": "ovr"}, {"class_weight": {0: 7.0}}]
)
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_an_l1_grid_starts_where_the_first_coefficient_leaves_zero(l1_ratio, options):
    X, y = gaussian_problem(n_classes=3)
    path = regularization_path(X + 2, y, 3, l1_ratio, **options)
    assert not path.coefs[0].any()
    assert LogisticRegression(1.01 * path.Cs[0], l1_ratio, **options).fit(X + 2, y).coef_.any()


def test_an_l1_grid_reaches_the_small_columns_of_a_raw_table():
    X, y = load_breast_cancer(return_X_y=True)
    assert np.count_nonzero(regularization_path(X, y, 5, 1).coefs[-1]) > 12


def test_the_l2_grid_is_scikit_learns():
    np.testing.assert_allclose(regularization_path(*gaussian_problem(), 5).Cs, np.logspace(-4, 4, 5))


def test_one_warning_names_the_first_fit_that_stopped_short():
    with pytest.warns(ConvergenceWarning, match=r"2 of 2 fits.*at C=10: .*max_iter"):
        regularization_path(*gaussian_problem(), [1e3, 10], max_iter=1)


@pytest.mark.parametrize("Cs", [0, 1.5, [], [0, 1], [np.nan], ["1"], [[1.0]], None])
def test_bad_values_of_c_are_named(Cs):
    with pytest.raises(ValueError, match="Cs must be"):
        regularization_path(*gaussian_problem(), Cs)


def test_paths_and_cross_validation_do_not_import_scikit_learn():
    code = "import sys, fastlr.fitting.cross_validation; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
