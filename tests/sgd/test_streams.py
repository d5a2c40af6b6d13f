import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fastlr
from fastlr import SGDLogisticRegression
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.stream import Stream
from tests.reference import assert_optimal, count_problem, gaussian_problem
from tests.sgd.test_fit import raw_problem


def stream(model, X, y, size, **options):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], np.unique(y), **options)
    return model


@pytest.mark.parametrize("l1_ratio", [0, 0.7])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_chunks_of_a_known_total_take_the_steps_of_fit(l1_ratio, n_classes):
    X, y = count_problem(n_classes=n_classes)
    whole = SGDLogisticRegression(0.3, l1_ratio, 1, "invscaling", 2, None, eta0=0.3, shuffle=False)
    chunked = copy.copy(whole)
    for _ in range(2):
        stream(chunked, X, y, 70, n_rows=len(y))
    assert_allclose(chunked.coef_, whole.fit(X, y).coef_, atol=1e-11)


@pytest.mark.parametrize("C", [1, 0.003])
@pytest.mark.parametrize("options", [{}, {"average": True}, {"batch_size": 20}])
def test_one_pass_nears_the_optimum_of_the_rows_seen(C, options):
    X, y = raw_problem(8000, 3)
    assert_optimal(stream(SGDLogisticRegression(C, **options), X, y, 250), X, y, C, tol=0.03)


def test_an_l1_penalty_does_not_add_up_over_many_chunks():
    X, y = fastlr.datasets.make_sparse_problem(6000, 300, 10)
    best = fastlr.LogisticRegression(0.3, 1).fit(X, y)
    model = stream(SGDLogisticRegression(0.3, 1), X, y, 20)
    assert np.count_nonzero(model.coef_) == pytest.approx(np.count_nonzero(best.coef_), rel=0.2)


def test_single_rows_learn():
    X, y = raw_problem(600)
    assert_optimal(stream(SGDLogisticRegression(), X, y, 1), X, y, tol=0.15)


def test_a_column_that_suddenly_grows_does_not_ruin_the_model():
    X, y = gaussian_problem(n_rows=4000)
    times = 1.7e9 + np.append(np.arange(500), 1e4 * np.arange(500, 4000))
    X = np.column_stack([X, times])
    assert_optimal(stream(SGDLogisticRegression(), X, y, 500), X, y, tol=0.1)


def test_a_saved_model_continues_exactly(tmp_path):
    X, y = count_problem(n_classes=3)
    model = stream(SGDLogisticRegression(l1_ratio=0.5, average=True), X, y, 100)
    fastlr.save(model, tmp_path / "model")
    loaded = fastlr.load(tmp_path / "model")
    assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)
    assert loaded.n_iter_ == len(loaded.history_) == 4


def test_a_trainer_fed_by_epochs_stops_near_the_optimum():
    X, y = raw_problem(2000)
    trainer = Stream(SGDSettings(), np.arange(2), X.shape[1], len(y), is_planned=True)
    for _ in range(200):
        for start in range(0, len(y), 500):
            trainer.feed(X[start : start + 500], y[start : start + 500])
        if trainer.end_epoch():
            break
    model = SGDLogisticRegression()
    vars(model).update(trainer.attributes())
    assert model.n_iter_ < 200
    assert_optimal(model, X, y, tol=0.002)


def test_a_chunk_may_hold_one_class_or_no_weight():
    X, y = gaussian_problem(n_classes=3)
    labels = np.array(["a", "b", "c"])[y]
    model = SGDLogisticRegression(class_weight={"a": 2})
    model.partial_fit(X, labels, ["c", "b", "a"], sample_weight=np.zeros(len(y)))
    assert not model.coef_.any()
    model.partial_fit(X[y == 1], labels[y == 1]).partial_fit(X, labels)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert log_loss(labels, model.predict_proba(X)) < np.log(3)


def test_a_refused_chunk_changes_nothing():
    X, y = gaussian_problem()
    frame = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(ValueError, match="classes must be passed"):
        SGDLogisticRegression().partial_fit(frame, y)
    model, untouched = (SGDLogisticRegression().partial_fit(frame, y, [0, 1]) for _ in range(2))
    for arguments, message in [
        ((frame, y + 1), r"y holds \[2\]"),
        ((frame, y, [0, 1, 2]), "was .* before"),
        ((frame[list("edcba")], y), "feature names"),
        ((frame * np.nan, y), "NaN at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e4).partial_fit(frame, y)
    with pytest.raises(ValueError, match="balanced"):
        model.set_params(learning_rate="auto", class_weight="balanced").partial_fit(frame, y)
    model.set_params(class_weight=None)
    assert_array_equal(model.partial_fit(frame, y).coef_, untouched.partial_fit(frame, y).coef_)
