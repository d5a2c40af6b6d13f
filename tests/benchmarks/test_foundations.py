import os
import time
from functools import partial
from operator import call

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks import datasets
from benchmarks.scoring import objective
from benchmarks.timing import CappedProcess


@pytest.mark.parametrize("n_classes", [2, 4])
def test_objective_is_scikit_learns_log_loss_plus_the_penalty(n_classes):
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % n_classes
    model = LogisticRegression().fit(X, y)
    penalty = 0.25 * np.abs(model.coef_).sum() + 0.375 * (model.coef_**2).sum()
    expected = 3 * log_loss(y, model.predict_proba(X), normalize=False) + penalty
    for matrix in (X, sp.csr_matrix(X)):
        assert objective(model.coef_, model.intercept_, matrix, y, 3, 0.25) == pytest.approx(expected, 1e-12)


def test_dense_sparse_and_libsvm_files_give_the_same_data(tmp_path):
    X, labels = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 5]]), np.array([7, -1, 7])
    np.savez(tmp_path / "dense.npz", X=X, y=labels)
    datasets.save(tmp_path / "sparse.npz", sp.csc_array(X), labels)
    dump_svmlight_file(X, labels, str(tmp_path / "text.svm"), zero_based=False)
    for name in ("dense.npz", "sparse.npz", "text.svm"):
        loaded, y = datasets.load(str(tmp_path / name))
        assert loaded.dtype == np.float64
        assert sp.csr_matrix(loaded).toarray().tolist() == X.tolist()
        assert y.tolist() == [1, 0, 1]


def test_a_real_set_is_built_once_and_then_read_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTLR_DATA", str(tmp_path / "cache"))
    builds = iter([(np.eye(2), ["rich", "poor"])])
    monkeypatch.setattr("benchmarks.real_sets.adult", lambda: next(builds))
    assert [datasets.load("adult")[1].tolist() for _ in range(2)] == [[1, 0], [1, 0]]
    assert os.listdir(tmp_path / "cache") == ["adult.npz"]


def test_a_child_that_hangs_crashes_or_raises_is_reported_and_replaced():
    # partial(partial, call)() is `call`, so each request names the function that the child runs.
    with CappedProcess(partial(partial, call)) as process:
        with pytest.raises(TimeoutError):
            process.timed(time.sleep, 600, cap=0.01)
        with pytest.raises(ChildProcessError, match="exit code 3"):
            process.timed(os._exit, 3, cap=60)
        with pytest.raises(ChildProcessError, match="ValueError: invalid literal"):
            process.timed(int, "x", cap=60)
        assert process.timed(os.getpid, cap=60)[1] != os.getpid()
