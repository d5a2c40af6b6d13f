"""Fits on Dask's local scheduler. `test_workers` repeats the main ones on worker processes."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastlr import LogisticRegression
from tests.cluster.blocks import in_blocks
from tests.reference import assert_optimal, count_problem, gaussian_problem

UNEVEN = [0, 0, 1, 120, 120, 290, 300]


@pytest.mark.parametrize("solver", ["auto", "newton", "quasi-newton", "dual"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("make", [gaussian_problem, count_problem])
def test_uneven_and_empty_blocks_reach_the_optimum(make, n_classes, solver):
    X, y = make(n_rows=300, n_classes=n_classes)
    model = LogisticRegression(solver=solver).fit(in_blocks(X, UNEVEN), in_blocks(y, UNEVEN))
    assert_optimal(model, X, y)


@pytest.mark.parametrize("seed", range(12))
def test_any_division_of_sorted_weighted_rows_gives_the_fit_in_memory(seed):
    rng = np.random.default_rng(seed)
    X, codes = count_problem(seed, n_classes=int(rng.integers(2, 5)))
    order = codes.argsort()
    X, y = X[order], np.array(["d", "bb", "a", "c"], rng.choice(["U2", "O"]))[codes[order]]
    weight = rng.exponential(100, len(y)) * (rng.random(len(y)) < 0.8)
    parameters = {
        "C": 0.01,
        "class_weight": [None, "balanced", {"d": 3, "bb": 0.5}][seed % 3],
        "fit_intercept": bool(seed % 4),
        "multi_class": rng.choice(["auto", "ovr"]),
        "tol": 1e-10,
    }

    def divide(array):
        return in_blocks(array, [0, *np.sort(rng.integers(0, 301, 4)), 300], known=rng.random() < 0.5)

    model = LogisticRegression(**parameters).fit(*map(divide, (X, y, weight)))
    expected = LogisticRegression(**parameters).fit(X, y, weight)
    assert vars(model).keys() == vars(expected).keys()
    np.testing.assert_array_equal(model.classes_, expected.classes_, strict=True)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_blocks_reach_the_optimum(n_classes):
    X, y = count_problem(n_rows=300, n_columns=800 // n_classes, n_classes=n_classes)
    for solver in ("auto", "newton"):
        model = LogisticRegression(solver=solver).fit(in_blocks(X, UNEVEN), y)
        assert_optimal(model, X, y)


def test_raw_columns_reach_the_optimum_with_and_without_a_penalty():
    X, y = gaussian_problem(n_rows=3000)
    X = X * [1, 1e4, 1e-3, 1e6, 1] + [0, 0, 0, 1.7e9, 0]
    for C in (1, np.inf):
        assert_optimal(LogisticRegression(C).fit(da.from_array(X, (700, 5)), y), X, y, C)


def test_local_fits_save_steps_on_tall_blocks():
    X, y = gaussian_problem(n_rows=200_000, n_columns=10)
    model = LogisticRegression().fit(da.from_array(X, (50_000, 10)), y)
    assert model.n_iter_ <= 2 < LogisticRegression().fit(X, y).n_iter_
    assert_optimal(model, X, y)


@pytest.mark.parametrize("make", [gaussian_problem, count_problem])
def test_blocks_may_split_the_columns(make):
    X, y = make()
    lazy = da.from_array(X, (70, 3), asarray=False)
    model = LogisticRegression().fit(lazy, da.from_array(y, 45))
    assert_optimal(model, X, y)
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))


def test_filtered_rows_need_no_chunk_sizes():
    X, y = gaussian_problem()
    lazy, keep = da.from_array(X, (50, 5)), (X[:, 0] > 0) & (np.arange(200) >= 50)
    mask = da.from_array(keep, 50)
    model = LogisticRegression().fit(lazy[mask], da.from_array(y, 50)[mask])
    assert_optimal(model, X[keep], y[keep])
    np.testing.assert_array_equal(model.predict(lazy[mask]).compute(), model.predict(X[keep]))
    assert model.score(lazy[mask], y[keep]) == model.score(X[keep], y[keep])


def test_a_dask_dataframe_keeps_its_column_names():
    frames = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    X, y = gaussian_problem(n_columns=2)
    frame = frames.from_dict({"a": X[:, 0], "b": X[:, 1], "y": y}, npartitions=3)
    model = LogisticRegression().fit(frame[["a", "b"]], frame["y"])
    assert_optimal(model, X, y)
    assert model.predict(frame[["a", "b"]]).compute().shape == y.shape
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])


def test_a_class_without_weight_is_dropped():
    X, y = gaussian_problem(n_classes=3)
    model = LogisticRegression(class_weight={1: 0}).fit(da.from_array(X, (50, 5)), y)
    assert model.classes_.tolist() == [0, 2]
    assert_optimal(model, X[y != 1], y[y != 1])


def test_warm_start_and_warnings_are_those_of_any_fit():
    X, y = gaussian_problem()
    lazy, model = da.from_array(X, (20, 5)), LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(lazy, y)
    model.set_params(max_iter=100).fit(lazy, y)
    assert model.fit(lazy, y).n_iter_ == 1
    with pytest.warns(ConvergenceWarning, match="separation"):
        LogisticRegression(np.inf).fit(lazy, X[:, 0] > 0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_lazy_and_equal_those_in_memory(n_classes, dtype):
    X, codes = gaussian_problem(n_rows=300, n_classes=n_classes)
    X, y, computed = X.astype(dtype), np.array(["x", "y", "z"])[codes], []
    model = LogisticRegression().fit(in_blocks(X, UNEVEN), y)
    assert model.coef_.dtype == dtype
    watched = in_blocks(X, UNEVEN).map_blocks(lambda block: computed.append(1) or block, meta=X[:0])
    for method in (model.predict, model.predict_proba, model.predict_log_proba, model.decision_function):
        computed.clear()
        lazy, expected = method(watched), method(X)
        assert (lazy.shape, lazy.dtype, computed) == (expected.shape, expected.dtype, [])
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    weight = np.arange(300.0)
    assert model.score(watched, da.from_array(y, 7), weight) == pytest.approx(model.score(X, y, weight))


def changed(array, position, value):
    array = array.astype(float)
    array[position] = value
    return array


def test_bad_input_names_the_cause_and_the_block():
    X, y = gaussian_problem()
    lazy, model = da.from_array(X, (50, 5)), LogisticRegression()
    with_nan = da.from_array(changed(X, (103, 2), np.nan), (50, 5))
    corrupt = sp.csr_matrix(X)
    corrupt.indices[7] = 99
    for arguments, message in [
        ((with_nan, y), "Block 2 .*NaN at row 3, column 2"),
        ((lazy.map_blocks(lambda _: corrupt, meta=X[:0]), y), "Block 0 .*corrupt"),
        ((lazy, da.from_array(changed(y, 51, np.nan), 30)), "Block 1 .*missing label.* at row 1"),
        ((lazy, y, da.from_array(changed(y, 199, -1))), "Block 3 .*not negative.* at row 49"),
        ((lazy, da.from_array(y[1:])), "200 and 199"),
        ((lazy, y[1:]), "200 rows but 199"),
        ((lazy, lazy), "1d array"),
        ((lazy, None), "y is None"),
        ((lazy, da.ones(200)), "only one class"),
        ((lazy, y, da.zeros(200)), "weight zero"),
        ((lazy[:, 0], y), "2-D"),
        ((lazy[:0], y[:0]), "0 sample"),
        ((lazy[:, :0], y), "0 feature"),
        ((lazy.map_blocks(lambda block: block[1:], meta=X[:0]), y), "Block 0 .*49 rows but 50"),
        ((lazy.map_blocks(lambda b, block_id: b[:, block_id[0] :], meta=X[:0]), y), "Block 1 of X has 4 col"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    model.fit(lazy, y)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(lazy[:, 1:])
    with pytest.raises(ValueError, match=r"Block 2 .*NaN at row 3"):
        model.predict(with_nan).compute()


def test_a_fit_in_memory_does_not_import_dask():
    code = "import sys, fastlr.fitting.training as t; t.train([[0.], [1.]], [0, 1], None, t.Settings())"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'dask' not in sys.modules"], check=True)
