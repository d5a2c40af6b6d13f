import numpy as np
import pytest
import scipy.sparse as sp

from fastlr.data.matrix import CheckedMatrix
from fastlr.objectives import memory
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.objectives.preconditioner import Preconditioner
from tests.reference import gaussian_problem, objective


@pytest.fixture(params=[(2, False), (2, True), (3, False), (11, False), (11, True)], ids=str)
def problem(request):
    n_classes, is_sparse = request.param
    X, y = gaussian_problem(1, n_rows=203, n_columns=13, n_classes=n_classes)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.4] = 0
    weight = rng.random(len(y)) * (rng.random(len(y)) < 0.9)
    matrix = CheckedMatrix(sp.csr_matrix(X) if is_sparse else X)
    loss = MemoryLoss(matrix, y.astype(np.int32), weight, n_classes, n_threads=1)
    coef, direction = rng.normal(size=(2, 14, loss.n_scores))
    return loss, coef, direction, lambda c: objective(c[:-1].T, c[-1], X, y, np.inf, weight)


def test_value_and_gradient_match_the_reference(problem):
    loss, coef, direction, reference = problem
    value, gradient = loss.value_and_gradient(coef)
    assert value == pytest.approx(reference(coef), rel=1e-13)
    slope = (reference(coef + 1e-5 * direction) - reference(coef - 1e-5 * direction)) / 2e-5
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("stores_scores", [True, False])
def test_hessian_product_is_the_change_in_the_gradient(problem, stores_scores, monkeypatch):
    loss, coef, direction, _ = problem
    if not stores_scores:
        monkeypatch.setattr(memory, "_SCORE_CACHE_BYTES", 0)
        monkeypatch.setattr(CheckedMatrix, "nbytes", 0)
    ahead, behind = (loss.value_and_gradient(coef + step * direction)[1] for step in (1e-6, -1e-6))
    for _ in range(2):
        np.testing.assert_allclose(loss.hessian_product(coef, direction), (ahead - behind) / 2e-6, atol=1e-6)


def test_whole_hessian_diagonal_and_blocks_agree_with_the_product(problem):
    loss, coef, direction, _ = problem
    hessian = loss.hessian(coef, np.zeros(13))
    np.testing.assert_allclose(
        np.einsum("ajbl,lb->ja", hessian, direction), loss.hessian_product(coef, direction)
    )
    sums, squares = loss.moments(coef)
    np.testing.assert_allclose(squares, np.einsum("ajaj->ja", hessian))
    np.testing.assert_allclose(sums, np.einsum("aja->ja", hessian[..., -1]))
    columns, every_row = np.array([1, 4, 12]), np.full(loss.n_scores, 1e300)
    blocks = loss.sampled_blocks(coef, columns, np.zeros((loss.n_scores, 3)), every_row, np.float64)
    np.testing.assert_allclose(blocks, np.einsum("ajal->ajl", hessian)[:, columns][:, :, columns])


def test_the_bound_on_a_decrement_is_never_negative():
    X, y = gaussian_problem(2, n_rows=300, n_columns=4, n_classes=3)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    loss = MemoryLoss(CheckedMatrix(X), y.astype(np.int32), np.ones(300), 3, n_threads=1)
    penalised, rng = Objective(loss, 1.0, True), np.random.default_rng(0)
    for _ in range(30):
        coef = rng.normal(size=(5, 3)) * [[1e-7], [3], [3], [3], [0]]
        coef[-1] = -1.7e9 * coef[0]
        inverse, gradient = Preconditioner(penalised, coef, passes=10), np.zeros((5, 3))
        gradient[-1] = np.diff(rng.normal(size=3), append=0)
        assert inverse.decrement_bound(gradient, np.inf) > 0
