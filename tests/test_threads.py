import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fastlr import LogisticRegression, threads
from fastlr.solvers.progress import Progress
from tests.reference import gaussian_problem

X, Y = gaussian_problem(n_rows=20_000, n_columns=25)


def fitted_coef(_=None):
    return LogisticRegression(n_jobs=2).fit(X, Y).coef_


def test_results_keep_their_order_even_when_nested():
    def inner(i):
        return threads.run_each(lambda j: (i, j), range(5), 3)

    assert threads.run(inner, range(4)) == [[(i, j) for j in range(5)] for i in range(4)]


def test_an_error_stops_the_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def task(index):
        if index == 0:
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(30_000):
                threads.checkpoint()
                stopped.wait(0.001)
        except Exception:
            stopped.set()
            raise

    with pytest.raises(KeyboardInterrupt):
        threads.run(task, range(2))
    assert stopped.is_set()


def test_omp_num_threads_is_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert (threads.thread_count(None), threads.thread_count(3)) == (5, 3)


def test_simultaneous_fits_agree_and_give_blas_its_threads_back():
    expected, before = fitted_coef(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(coef, expected) for coef in pool.map(fitted_coef, range(8)))
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fitted_coef()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_coef).get(timeout=60), expected)


def test_ctrl_c_leaves_the_earlier_model_whole(monkeypatch):
    model = LogisticRegression(warm_start=True).fit(X, Y)
    before = {name: np.copy(getattr(model, name)) for name in ("coef_", "intercept_", "classes_", "gap_")}
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    monkeypatch.setattr(Progress, "record", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X * 0.5, Y)
    assert all(np.array_equal(getattr(model, name), value) for name, value in before.items())
