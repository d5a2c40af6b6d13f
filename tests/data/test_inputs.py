import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fastlr import LogisticRegression, ops
from tests.reference import assert_optimal, count_problem, gaussian_problem

CSR, Y = count_problem(n_rows=120, n_columns=12)
DENSE = CSR.toarray()


@pytest.fixture(scope="module")
def fitted():
    return LogisticRegression().fit(DENSE, Y)


def with_arrays(matrix, **arrays):
    matrix = matrix.copy()
    for name, array in arrays.items():
        setattr(matrix, name, array)
    return matrix


def changed(array, position, value):
    array = array.copy()
    array[position] = value
    return array


CONTAINERS = {
    **{name: CSR.asformat(name) for name in ("csr", "csc", "coo", "lil", "dok", "bsr")},
    "csr_array": sp.csr_array(CSR),
    "integer csr": CSR.astype(np.int64),
    "64-bit indices": with_arrays(
        CSR, indices=CSR.indices.astype(np.int64), indptr=CSR.indptr.astype(np.int64)
    ),
    "strided data": with_arrays(CSR, data=CSR.data.repeat(2)[::2]),
    "fortran": np.asfortranarray(DENSE),
    "strided": DENSE.repeat(2, axis=1)[:, ::2],
    "big-endian": DENSE.astype(">f8"),
    "half": DENSE.astype(np.float16),
    "integers": DENSE.astype(np.uint8),
    "objects": DENSE.astype(object),
    "lists": DENSE.tolist(),
    "frame": pd.DataFrame(DENSE),
    "mixed frame": pd.DataFrame(DENSE).astype({0: "Int64", 1: "float32"}),
    "sparse frame": pd.DataFrame(DENSE).astype(pd.SparseDtype(float, 0.0)),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model(name, fitted):
    model = LogisticRegression().fit(CONTAINERS[name], Y)
    np.testing.assert_allclose(model.coef_, fitted.coef_, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(CONTAINERS[name]), fitted.predict_proba(DENSE), atol=1e-9)


def test_a_memory_map_and_a_large_transposed_array_fit(tmp_path):
    X, y = gaussian_problem(n_rows=30_000, n_columns=10)
    np.save(tmp_path / "X.npy", X)
    expected = LogisticRegression().fit(X, y).coef_
    for same in (np.load(tmp_path / "X.npy", mmap_mode="r"), np.asfortranarray(X)):
        np.testing.assert_array_equal(LogisticRegression().fit(same, y).coef_, expected)


@pytest.mark.parametrize("n_classes", [2, 9])
def test_a_large_frame_is_predicted_by_columns_with_the_same_result(n_classes):
    X, y = gaussian_problem(n_rows=10_003, n_columns=7, n_classes=n_classes)
    model = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(X)), model.predict_proba(X), rtol=1e-12)
    with pytest.raises(ValueError, match="NaN at row 10002, column 3"):
        model.predict(np.asfortranarray(changed(X, (-1, 3), np.nan)))


def test_the_gradient_of_a_large_fortran_array_is_that_of_its_rows():
    X, y = gaussian_problem(n_rows=10_003, n_columns=7)
    by_rows, by_columns = (
        ops.loss_and_gradient(np.ones(7), same, y)[1] for same in (X, np.asfortranarray(X))
    )
    np.testing.assert_array_equal(by_columns, by_rows)


def test_an_array_that_is_mostly_zeros_fits_as_its_csr_form():
    X = np.random.default_rng(0).normal(size=(4000, 80))
    X[abs(X) < 1.8] = X[7] = 0
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X)) > 0
    np.testing.assert_array_equal(*(LogisticRegression().fit(same, y).coef_ for same in (X, sp.csr_array(X))))
    with pytest.raises(ValueError, match="NaN at row 3999, column 79"):
        LogisticRegression().fit(changed(X, (-1, -1), np.nan), y)


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_boolean_csr_fits(solver):
    assert_optimal(LogisticRegression(solver=solver).fit(CSR > 0, Y), DENSE > 0, Y)


def test_small_integers_give_float64_at_any_size():
    X, y = gaussian_problem(n_rows=300_000, n_columns=8)
    assert LogisticRegression().fit((X > 0).astype(np.uint8), y).coef_.dtype == np.float64


def test_float32_gives_float32_unless_rounding_would_spoil_the_fit():
    X, y = gaussian_problem()
    model = LogisticRegression().fit(X.astype(np.float32), y)
    assert (
        model.coef_.dtype == model.intercept_.dtype == model.predict_proba(X.astype(np.float32)).dtype == "f4"
    )
    far = (X + 5e6).astype(np.float32)
    assert_optimal(LogisticRegression().fit(far, y), far, y)


@pytest.mark.parametrize("offset", [1e4, 3e4, 1e5])
def test_the_gap_includes_what_rounding_to_float32_costs(offset):
    X, y = gaussian_problem()
    far = (X + offset).astype(np.float32)
    model = LogisticRegression().fit(far, y)
    assert assert_optimal(model, far, y) <= model.gap_ + 1e-8


CSC, COO = CSR.tocsc(), CSR.tocoo()
BAD_X = {
    "NaN at row 7, column 2": changed(DENSE, (7, 2), np.nan),
    "infinity at row 119, column 0": sp.csr_matrix(changed(DENSE, (119, 0), -np.inf)),
    "NaN at row 3, column 0": pd.DataFrame(changed(DENSE, (3, 0), np.nan)).astype({0: "Int64"}),
    "NaN at row 4, column 1": pd.DataFrame(changed(DENSE, (4, 1), np.nan)).astype("Int64"),
    "entry 5 has column index 12": with_arrays(CSR, indices=changed(CSR.indices, 5, 12)),
    "entry 9 has column index -1": with_arrays(CSR, indices=changed(CSR.indices, 9, -1)),
    "indptr decreases at row 60": with_arrays(CSR, indptr=changed(CSR.indptr, 60, 2**30)),
    "indptr decreases at row 15": with_arrays(CSR, indptr=changed(CSR.indptr, 16, -(2**30))),
    "indptr ends at": with_arrays(CSR, data=CSR.data[:-1]),
    "have length 121": with_arrays(CSR, indptr=CSR.indptr[:-1]),
    "CSC matrix: entry 0 has row index 99999999": with_arrays(CSC, indices=changed(CSC.indices, 0, 99999999)),
    "COO matrix: entry 1 has row index -5": with_arrays(COO, row=changed(COO.row, 1, -5)),
    "must be 2-D": DENSE[:, 0],
    "0 sample": DENSE[:0],
    "Complex": DENSE * 1j,
    "masked": np.ma.masked_equal(DENSE, 1),
    r"drop the columns \[3\]": pd.DataFrame(DENSE).astype({3: str}).replace("0.0", "none"),
}


@pytest.mark.parametrize("message", BAD_X)
def test_bad_X_is_named_in_fit_and_in_predict(message, fitted):
    for call in (lambda X: LogisticRegression().fit(X, Y), fitted.predict, fitted.predict_proba):
        with pytest.raises(ValueError, match=message):
            call(BAD_X[message])


def test_randomly_corrupted_structure_never_crashes(fitted):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        name = rng.choice(["indices", "indptr"])
        array = getattr(CSR, name)
        value = rng.choice([-1, 2**31 - 1, -(2**31), rng.integers(2 * CSR.nnz)])
        X = with_arrays(CSR, **{name: changed(array, rng.integers(len(array)), value)})
        try:
            assert np.isfinite(fitted.predict_proba(X)).all()
        except ValueError as error:
            assert "corrupt" in str(error)
            refused += 1
            with pytest.raises(ValueError, match="corrupt"):
                LogisticRegression().fit(X, Y)
    assert refused > 250


@pytest.mark.parametrize(
    "labels",
    [[-1, 1], [False, True], [0.0, 3.0], ["no", "yes"], [b"a", b"b"], [2**62, 2**62 + 1], [3, 100]],
    ids=str,
)
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, pd.Categorical])
def test_any_label_type_is_kept(labels, wrap, fitted):
    model = LogisticRegression().fit(DENSE, wrap(np.array(labels)[Y].tolist()))
    assert model.classes_.tolist() == labels
    assert model.predict(DENSE).tolist() == np.array(labels)[fitted.predict(DENSE)].tolist()


def test_a_class_seen_once_in_many_rows_is_found():
    X, y = gaussian_problem(n_rows=10_000)
    assert LogisticRegression().fit(X, changed(np.array(["a", "c"])[y], 4321, "b")).classes_.tolist() == list(
        "abc"
    )


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        (np.zeros(120), None, "only one class"),
        (Y, Y * 1.0, "only one class with a weight"),
        (Y + 0.5, None, "continuous"),
        (changed(Y * 1.0, 4, np.nan), None, "missing label .* row 4"),
        (changed(Y.astype(str).astype(object), 6, None), None, "missing label .* row 6"),
        (changed(Y.astype(object), 6, "a"), None, "one kind of label.* at row 6"),
        ([*"ab" * 59, "a", np.nan], None, "missing label .* row 119"),
        (pd.array([None, *Y[1:].astype(str)], dtype="string"), None, "missing"),
        (Y[1:], None, "120 rows but 119 labels"),
        (np.eye(2)[Y], None, "1d array"),
        (Y, changed(np.ones(120), 8, -1), "negative, but is -1.0 at row 8"),
        (Y, changed(np.ones(120), 8, np.nan), "is nan at row 8"),
        (Y, np.zeros(120), "weight zero"),
        (Y, np.ones(3), r"shape \(120,\)"),
    ],
)
def test_bad_labels_and_weights_are_named(y, weight, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(DENSE, y, weight)
