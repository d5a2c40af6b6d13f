"""Wide rows are fitted on their own columns only, which must not show in the results."""

import copy
import pickle
import signal
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr import LogisticRegression, SGDLogisticRegression
from fastlr.datasets import make_sparse_problem
from fastlr.sgd.narrowing import Narrowing
from tests.backends.available import BACKENDS
from tests.reference import objective
from tests.sgd.test_streams import stream

N_COLUMNS, SPREAD = 60, 400


def problem(n_classes=2):
    """Rows with a few columns each, one far from zero that some rows lack; and the same among empty columns."""
    X, y = make_sparse_problem(120, N_COLUMNS - 1, 4, n_classes)
    X = sp.hstack([X, (3 + np.sin(np.arange(120.0)[:, None])) * (np.arange(120)[:, None] % 40 < 35)], "csr")
    return X, sp.csr_array((X.data, X.indices * SPREAD + 7, X.indptr), (120, N_COLUMNS * SPREAD)), y


def assert_same_model(wide, compact):
    assert_allclose(wide.coef_[:, 7::SPREAD], compact.coef_, atol=1e-10)
    assert np.count_nonzero(wide.coef_) == np.count_nonzero(compact.coef_)
    assert_allclose(wide.intercept_, compact.intercept_, atol=1e-10)
    assert_allclose(*([step.objective for step in model.history_] for model in (wide, compact)), rtol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rate", ["auto", "invscaling"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.3}, {"l1_ratio": 1, "average": True}, {"C": np.inf}])
def test_empty_columns_change_neither_a_fit_nor_a_stream_of_known_length(n_classes, rate, options):
    X, wide, y = problem(n_classes)
    models = [
        SGDLogisticRegression(learning_rate=rate, eta0=0.3, max_iter=2, tol=None, **options) for _ in "ab"
    ]
    assert_same_model(models[0].fit(wide, y), models[1].fit(X, y))
    for model, rows in zip(models, (wide, X), strict=True):
        stream(model.set_params(shuffle=False), rows, y, 5, n_rows=len(y))
    if rate == "auto":  # a column that is left out keeps the rate that it last had
        assert_allclose(*([step.objective for step in model.history_] for model in models), rtol=0.03)
    else:
        assert_same_model(*models)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_wide_stream_is_the_same_in_each_backend_and_after_saving(backend, batch_size, tmp_path):
    _, X, y = problem()
    plain = stream(SGDLogisticRegression(2, 0.5, batch_size), X, y, 10)
    saved = stream(SGDLogisticRegression(2, 0.5, batch_size, backend=backend), X[:60], y[:60], 10)
    fastlr.save(saved, tmp_path / "model")
    models = [fastlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(saved)), saved]
    loaded, unpickled, unsaved = (stream(model, X[60:], y[60:], 10).coef_ for model in models)
    assert_array_equal([loaded, unpickled], [unsaved, unsaved])
    assert_allclose(unsaved, plain.coef_, atol=1e-9)
    penalty = (abs(plain.coef_).sum() + (plain.coef_**2).sum() / 2) / 2
    assert plain.partial_fit(X[:1], y[:1], sample_weight=[0]).history_[-1].objective == pytest.approx(penalty)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_pass_over_small_hashed_chunks_nears_the_optimum_of_the_rows_seen(l1_ratio):
    X, y = make_sparse_problem(4000, 2**15, 20)

    def value(model):
        extra = abs(model.coef_).sum() - (model.coef_**2).sum() / 2
        return objective(model.coef_, model.intercept_, X, y) + l1_ratio * extra

    streamed = stream(SGDLogisticRegression(l1_ratio=l1_ratio), X, y, 10)
    assert value(streamed) < 1.03 * value(LogisticRegression(l1_ratio=l1_ratio).fit(X, y))


def test_a_small_chunk_allocates_nothing_as_wide_as_the_model():
    X, y = make_sparse_problem(20, 2**20, 10)
    model = stream(SGDLogisticRegression(), X, y, 10)
    tracemalloc.start()
    model.partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[1]


def test_a_chunk_that_diverges_changes_nothing_and_an_interrupted_one_is_kept_whole(monkeypatch):
    _, X, y = problem()
    model, undisturbed = (SGDLogisticRegression().partial_fit(X, y, [0, 1]) for _ in range(2))
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e300).partial_fit(X, y)
    undisturbed.partial_fit(X, y).partial_fit(X, y)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        widen = Narrowing.widen
        patch.setattr(
            Narrowing, "widen", lambda *given: (widen(*given), signal.raise_signal(signal.SIGINT))[0]
        )
        model.set_params(learning_rate="auto").partial_fit(X, y)
    assert_array_equal(model.partial_fit(X, y).coef_, undisturbed.coef_)


def test_a_stream_goes_on_from_read_only_arrays_and_empty_rows_and_other_settings():
    _, X, y = problem(3)
    model = SGDLogisticRegression().partial_fit(sp.csr_array((3, X.shape[1])), [0, 1, 2], [0, 1, 2])
    frozen = model.coef_ = np.broadcast_to(0.0, model.coef_.shape)
    for options in [{"learning_rate": 0.1}, {"l1_ratio": 0.1}, {"learning_rate": "auto"}, {"average": True}]:
        stream(model.set_params(**options), X, y, 30)
    assert not frozen.any()
    assert objective(model.coef_, model.intercept_, X, y, np.inf) < 0.8 * len(y) * np.log(3)
    model.coef_ = model.coef_[:2]
    with pytest.raises(ValueError, match="must keep the shapes"):
        model.partial_fit(X, y)


def test_a_weaker_l1_penalty_leaves_alone_the_zeros_that_a_chunk_lacks():
    _, X, y = problem()
    model = stream(SGDLogisticRegression(1e-3, 1), X, y, 30, n_rows=len(y))
    model.set_params(C=100).partial_fit(X[:1], y[:1])
    assert set(np.flatnonzero(model.coef_)) <= {*X[:1].indices, X.indices.max()}


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"average": True, "max_iter": 3, "tol": None}])
def test_the_history_of_a_stream_has_the_penalty_of_the_model_that_it_continues(options):
    _, X, y = problem()
    model = SGDLogisticRegression(**options).fit(X, y).set_params(early_stopping=False, average=False)
    model.partial_fit(X[:3], y[:3]).partial_fit(X[:1], y[:1], sample_weight=[0])
    assert model.history_[-1].objective == pytest.approx((model.coef_**2).sum() / 2)


def _assigned(model, array):
    model.coef_ = array
    return array


def _mapped(model, path):
    joblib.dump(model, path)
    vars(model).update(vars(joblib.load(path, mmap_mode="r+")))
    return joblib.load(path, mmap_mode="r")


HOLDERS = {
    "coef_": lambda model, path: model.coef_,
    "a view": lambda model, path: model.coef_[0, 7:],
    "a memoryview": lambda model, path: np.asarray(memoryview(model.coef_)),
    "an assigned array": lambda model, path: _assigned(model, model.coef_.copy("F")),
    "the base of an assigned view": lambda model, path: _assigned(model, model.coef_.T.copy().T).base,
    "a shallow copy": lambda model, path: copy.copy(model),
    "a mapped file": _mapped,
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("n_classes", "options"), [(2, {}), (3, {"l1_ratio": 0.5, "average": True})])
def test_what_the_caller_holds_never_changes_and_holding_it_changes_nothing(
    holder, n_classes, options, tmp_path
):
    _, X, y = problem(n_classes)
    model, alone = (stream(SGDLogisticRegression(**options), X, y, 60, n_rows=len(y)) for _ in range(2))
    held = HOLDERS[holder](model, tmp_path / "model")
    before = pickle.dumps(held)
    assert_array_equal(stream(model, X, y, 60).coef_, stream(alone, X, y, 60).coef_)
    assert pickle.dumps(held) == before


def test_the_history_has_the_penalty_of_assigned_coefficients():
    _, X, y = problem()
    model = stream(SGDLogisticRegression(), X, y, 60)
    model.coef_ = model.coef_ * 3
    model.partial_fit(X[:3], y[:3]).partial_fit(X[:1], y[:1], sample_weight=[0])
    assert model.history_[-1].objective == pytest.approx((model.coef_**2).sum() / 2)
