import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from fastlr.data.matrix import CheckedMatrix
from fastlr.objectives import scores
from fastlr.objectives.groups import isolated_groups
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.objectives.preconditioner import Preconditioner
from tests.reference import dense, gaussian_problem, logits, objective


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
        monkeypatch.setattr(scores, "ALLOWANCE_BYTES", 0)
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
    columns, every_row = np.array([1, 4, 12]), np.full((4, loss.n_scores), 1e200)
    blocks = loss.sampled_blocks(coef, None, columns, np.zeros((loss.n_scores, 3)), every_row, np.float64)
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


def test_a_group_has_the_curvature_of_moving_its_classes_together(problem):
    loss, coef, _, _ = problem
    if loss.n_scores == 1:
        pytest.skip("two classes form no group")
    group = (np.arange(loss.n_scores) < 2).astype(float)
    hessian = loss.hessian(coef, np.zeros(13))
    together = np.einsum("a,ajbl,b->jl", group, hessian, group)
    sums, squares = loss.moments(coef, group[:, None])
    np.testing.assert_allclose([sums[:, -1], squares[:, -1]], [together[-1], together.diagonal()])
    columns, width = np.array([0, 5]), loss.n_scores + 1
    sampling = (columns, np.zeros((width, 2)), np.full((3, width), 1e200), np.float64)
    np.testing.assert_allclose(
        loss.sampled_blocks(coef, group[:, None], *sampling)[-1], together[np.ix_(columns, columns)]
    )
    others = ~np.eye(loss.n_scores, dtype=bool)
    np.testing.assert_allclose(loss.confusion(coef)[others], -hessian[:, -1, :, -1][others])


def test_classes_that_are_only_confused_with_each_other_form_a_group():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([-1, 1], 500), rng.normal(size=500)])
    loss = MemoryLoss(CheckedMatrix(X), rng.integers(6, size=500, dtype=np.int32), np.ones(500), 6, 1)
    coef = np.vstack([np.zeros(6), rng.normal(size=6) / 10, np.zeros(6)])
    assert isolated_groups(loss, coef) is None
    coef = coef + np.outer([1, 0, 0], [5, -5, -5, 5, -5, 5])
    assert isolated_groups(loss, coef).T.tolist() in ([[1, 0, 0, 1, 0, 1]], [[0, 1, 1, 0, 1, 0]])


def test_damping_adds_the_probability_that_the_linear_model_predicted(problem):
    loss, coef, step, _ = problem
    X, length, barrier = np.column_stack([dense(loss.matrix.source), np.ones(203)]), 0.4, 1e-3
    used = None
    for again in (False, True):
        before, change = softmax(logits(X @ coef), axis=1), logits(X @ step)
        used = before if used is None else used
        predicted = before + used * (change - (used * change).sum(axis=1, keepdims=True))
        coef = coef + length * step
        z = logits(X @ coef)
        p, margin = softmax(z, axis=1), z.max(axis=1, keepdims=True) - z
        predicted = np.maximum(np.clip(predicted, 0.2 * before, 1), barrier / (2 + margin))
        used = p + (margin > 0) * np.maximum(predicted - p, 0) / (2 + margin)
        used /= used.sum(axis=1, keepdims=True)
        loss.damp(coef, step, length, barrier, again)
        h = loss.weight[:, None] * (used * (1 - used))[:, -loss.n_scores :]
        np.testing.assert_allclose(loss.moments(coef)[0], X.T @ h, atol=1e-10)
    h = loss.weight[:, None] * (p * (1 - p))[:, -loss.n_scores :]
    np.testing.assert_allclose(loss.moments(coef.copy())[0], X.T @ h, atol=1e-10)


@pytest.mark.parametrize(("scale", "precision"), [(1, 1e-5), (1e6, 1e-14)])
def test_a_rough_pass_is_close_and_turns_exact_where_scores_are_huge(scale, precision):
    X, y = gaussian_problem(3, n_rows=203, n_columns=13, n_classes=11)
    loss = MemoryLoss(CheckedMatrix(X), y.astype(np.int32), np.ones(203), 11, n_threads=1)
    coef = scale * np.random.default_rng(0).normal(size=(14, 11))
    for rough, exact in zip(loss.rough_value_and_gradient(coef), loss.value_and_gradient(coef), strict=True):
        assert np.abs(rough - exact).max() <= precision * np.abs(exact).max()
