"""The loss of some columns, against the loss of all with the other coefficients at zero."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastlr.data.matrix import CheckedMatrix
from fastlr.objectives.memory import MemoryLoss


def in_halves(X):
    X = sp.csr_matrix(X)
    return sp.csr_matrix((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix, in_halves])
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("weighted_share", [1, 0.7])
def test_a_narrowed_loss_has_the_same_value_gradient_and_moments(store, is_binary, weighted_share):
    rng = np.random.default_rng(0)
    X = (rng.random((30_000, 40)) < rng.random((30_000, 1))) * (1.0 if is_binary else rng.normal(size=40))
    labels = rng.integers(2, size=len(X), dtype=np.int32)
    weight = rng.random(len(X)) * (rng.random(len(X)) < weighted_share)
    columns = np.array([0, 3, 4, 17, 39])
    rows, coef = np.append(columns, -1), np.zeros((41, 1))
    coef[rows] = rng.normal(size=(6, 1))
    whole = MemoryLoss(CheckedMatrix(X), labels, weight, 2, 1)
    narrow = MemoryLoss(CheckedMatrix(store(X), 2), labels, weight, 2, 2).narrowed(columns)

    value, gradient = whole.value_and_gradient(coef)
    assert narrow.value_and_gradient(coef[rows])[0] == pytest.approx(value)
    np.testing.assert_allclose(narrow.value_and_gradient(coef[rows])[1], gradient[rows])
    np.testing.assert_allclose(narrow.moments(coef[rows]), np.array(whole.moments(coef))[:, rows])
