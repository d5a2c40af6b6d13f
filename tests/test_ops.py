import itertools
from functools import partial

import numba
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from fastlr import ops
from tests.backends.available import BACKENDS
from tests.reference import count_problem, gaussian_problem, objective, optimum
from tests.sgd.twin import textbook_descent

PAIRS = [
    (ops.sigmoid, scipy.special.expit),
    *(
        (getattr(ops, name), partial(getattr(scipy.special, name), axis=-1))
        for name in ("softmax", "log_softmax", "logsumexp")
    ),
]
each_pointwise = pytest.mark.parametrize(("ours", "scipys"), PAIRS, ids=[ours.__name__ for ours, _ in PAIRS])
each_backend = pytest.mark.parametrize("backend", BACKENDS)


@each_backend
@each_pointwise
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 2e-5)])
def test_pointwise_ops_match_scipy_in_any_shape(backend, ours, scipys, dtype, tolerance):
    rng = np.random.default_rng(0)
    for shape in [(1,), (7,), (5, 1), (300, 2), (9, 8), (3, 4, 17), (2, 1500), (30_000, 10)]:
        Z = rng.normal(0, 10, shape).astype(dtype)
        result = ours(Z, backend=backend, n_jobs=2)
        assert result.dtype == dtype
        assert_allclose(result, scipys(Z.astype(float)), rtol=tolerance, atol=tolerance / 100, strict=False)
        assert result.shape == scipys(Z).shape


@each_backend
@each_pointwise
@pytest.mark.parametrize("padding", [0, 18])
def test_pointwise_ops_match_scipy_at_extreme_values(backend, ours, scipys, padding):
    values = [0.0, 1e-300, -700, 745, 1e308, -1e308, np.inf, -np.inf, np.nan]
    Z = np.pad(list(itertools.product(values, repeat=3)), ((0, 0), (0, padding)), constant_values=-np.inf)
    with np.errstate(all="ignore"):
        expected = scipys(Z)
    floor = 1e-15 if backend == "numpy" and ours is ops.logsumexp else 1e-300
    assert_allclose(ours(Z, backend=backend), expected, rtol=1e-13, atol=floor)


@each_backend
@each_pointwise
def test_lists_scalars_integers_views_and_empty_arrays_are_accepted(backend, ours, scipys):
    for Z in ([1, 2, 3], 2.5, np.arange(24).reshape(4, 6).T[::2], np.empty((0, 3)), np.ones(3, ">f8")):
        expected = scipys(np.atleast_1d(Z)) if np.size(Z) else np.empty(0)
        assert_allclose(np.ravel(ours(Z, backend=backend)), np.ravel(expected))
    assert ops.logsumexp(np.empty((2, 0)), backend=backend).tolist() == [-np.inf] * 2


@each_backend
@pytest.mark.parametrize("operation", [ops.sigmoid, ops.softmax, ops.log_softmax])
def test_out_may_be_the_input_overlap_it_or_be_strided(backend, operation):
    Z = np.random.default_rng(0).normal(size=(41, 11))
    expected, same, shifted = operation(Z[:-1], backend=backend), Z[:-1].copy(), Z.copy()
    for source, out in [(same, same), (shifted[:-1], shifted[1:]), (Z[:-1], np.empty((11, 40)).T)]:
        assert operation(source, out, backend) is out
        assert_array_equal(out, expected)


def test_bad_pointwise_arguments_are_named():
    Z = np.zeros((2, 3))
    for out in (np.empty(6), np.empty((2, 3), int), np.broadcast_to(0.0, (2, 3)), [0]):
        with pytest.raises(ValueError, match=r"out must be .* \(2, 3\)"):
            ops.softmax(Z, out)
    for bad in (Z + 1j, ["a"], np.ma.masked_equal([0, 1], 1), count_problem()[0]):
        with pytest.raises(TypeError, match="real numbers"):
            ops.sigmoid(bad)
    with pytest.raises(ValueError, match="backend must be"):
        ops.logsumexp(Z, backend="rust")


def test_pointwise_ops_are_callable_from_compiled_code():
    @numba.njit
    def everything(Z, out):
        ops.log_softmax(Z, out=out)
        return (
            ops.sigmoid(Z[0, 0]),
            ops.sigmoid(Z.T),
            ops.softmax(Z[1]),
            ops.logsumexp(Z[1]),
            ops.logsumexp(Z),
        )

    Z = np.random.default_rng(0).normal(0, 500, (4, 11))
    out = np.empty_like(Z)
    expected = (
        ops.sigmoid(Z[0, 0]),
        ops.sigmoid(Z.T),
        ops.softmax(Z[1]),
        ops.logsumexp(Z[1]),
        ops.logsumexp(Z),
    )
    for result, wanted in zip(everything(Z, out), expected, strict=True):
        assert_allclose(result, wanted, rtol=1e-14, atol=1e-300, strict=True)
    assert_allclose(out, ops.log_softmax(Z), rtol=1e-14)
    with pytest.raises(ValueError, match="shape"):
        everything(Z, out[1:])


@each_backend
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_loss_and_gradient_drive_scipy_to_the_optimum(backend, n_classes, has_intercept):
    X, y = count_problem(n_classes=n_classes)
    weight = np.random.default_rng(0).random(len(y))
    shape, rows = (X.shape[1] + has_intercept, *[n_classes] * (n_classes > 2)), ops.prepare(X)

    def evaluate(flat):
        loss, gradient = ops.loss_and_gradient(
            flat.reshape(shape), rows, y, 0.5, sample_weight=weight, backend=backend
        )
        return loss, gradient.ravel()

    found = scipy.optimize.minimize(
        evaluate, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", tol=1e-13
    )
    coef = found.x.reshape(shape[0], -1)
    assert found.fun == pytest.approx(
        objective(coef[: X.shape[1]].T, coef[-1] * has_intercept, X, y, 0.5, weight)
    )
    assert found.fun == pytest.approx(optimum(X, y, 0.5, weight, has_intercept), rel=1e-9)


@each_backend
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("batch_size", [1, 16])
def test_epochs_in_place_are_textbook_descent(backend, n_classes, batch_size):
    X, y = count_problem(n_classes=n_classes)
    coef = np.zeros((X.shape[1] + 1, 1 if n_classes == 2 else n_classes))
    losses = [
        ops.sgd_epoch(coef, X, y, 0.05, 2, batch_size=batch_size, out=coef, backend=backend)[0]
        for _ in range(2)
    ]
    weights, intercept = textbook_descent(X, y, 2, 0, batch_size, lambda step: 0.05, 2)
    assert_allclose(coef, np.vstack([weights.T, intercept]), atol=1e-12)
    assert losses[1] < losses[0] < len(y) * np.log(n_classes)


def test_an_epoch_leaves_its_arguments_alone_and_shuffles_by_seed():
    X, y = gaussian_problem()
    coef = np.zeros(X.shape[1])
    a, b, c = (ops.sgd_epoch(coef, X, y, seed=seed)[1] for seed in (0, 0, 1))
    assert not coef.any() and a.shape == coef.shape
    assert (a == b).all() and (a != c).all()


@each_backend
@pytest.mark.parametrize("operation", [ops.loss_and_gradient, ops.sgd_epoch])
@pytest.mark.parametrize("width", [(), (3,)])
def test_a_bad_problem_is_named(backend, operation, width):
    X, y = count_problem()
    coef, (beyond, negative, unordered, infinite) = (
        np.ones((X.shape[1], *width)),
        (X.copy() for _ in range(4)),
    )
    beyond.indices[5], negative.indices[-1], unordered.indptr[40], infinite.data[0] = 10**6, -1, 10**8, np.inf
    for arguments, message in [
        ((coef[2:], X, y), "coef must have shape"),
        ((coef + np.nan, X, y), r"NaN or infinity at \[0"),
        ((coef, X, 2 * y - 1), "class numbers from 0 to .* -1 at row"),
        ((coef, X, y / 2), "0.5 at row"),
        ((coef, X, y.astype(str)), "class numbers"),
        ((coef, X, y[1:]), "inconsistent"),
        *(((coef, corrupt, y), "corrupt") for corrupt in (beyond, negative, unordered)),
        *(((coef, sign * infinite, y), "infinity at row 0") for sign in (1, -1)),
    ]:
        with pytest.raises(ValueError, match=message):
            operation(*arguments, backend=backend)
