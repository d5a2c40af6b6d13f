"""Fits on real worker processes."""

import gc
import logging
import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import futures_of, wait

from fastlr import LogisticRegression, crew
from fastlr.datasets import make_sparse_problem
from tests import reference_l1
from tests.cluster.blocks import in_blocks
from tests.reference import assert_optimal, count_problem, gaussian_problem


def spread(client, array, bounds):
    """Persisted blocks, dealt to the workers in turn."""
    workers, lazy = sorted(client.nthreads()), in_blocks(array, bounds)
    blocks = [
        client.persist(block, workers=[workers[index % len(workers)]], allow_other_workers=True)
        for index, block in enumerate(lazy.blocks)
    ]
    wait(blocks)
    return da.concatenate(blocks).persist()


@pytest.fixture
def after_round(monkeypatch):
    """Register a function to call, once, as the given round is awaited."""

    def register(number, action):
        gather, seen = crew.Crew._gather, []

        def interrupted(self, pending):
            seen.append(1)
            if len(seen) == number:
                action()
            return gather(self, pending)

        monkeypatch.setattr(crew.Crew, "_gather", interrupted)
        return seen

    return register


def kill(client, worker):
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("make", "n_columns"), [(gaussian_problem, 5), (count_problem, 300)])
def test_fit_and_predict(client, make, n_columns, n_classes):
    X, y = make(n_rows=400, n_columns=n_columns, n_classes=n_classes)
    weight = np.random.default_rng(0).random(400)
    lazy = in_blocks(X, [0, 0, 100, 250, 251, 400], known=n_classes == 2)
    model = LogisticRegression().fit(lazy, da.from_array(y, 170), da.from_array(weight, 60))
    assert_optimal(model, X, y, weight=weight)
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))
    assert model.score(lazy, y) == model.score(X, y)


def test_a_wide_l1_fit(client):
    X, y = count_problem(n_rows=400, n_columns=5000)
    model = LogisticRegression(0.2, 1).fit(in_blocks(X, [0, 100, 250, 400]), y)
    expected = LogisticRegression(0.2, 1, tol=1e-8).fit(X, y)
    reached, least = (reference_l1.objective(m.coef_, m.intercept_, X, y, 0.2, 1) for m in (model, expected))
    assert reached == pytest.approx(least, rel=1e-4)


def test_blocks_stay_put_and_traffic_does_not_grow_with_the_rows(client, caplog):
    X, y = gaussian_problem(n_rows=60_000, n_columns=20)
    bounds = range(0, 60_001, 20_000)
    lazy, labels = spread(client, X, bounds), spread(client, y, bounds)
    wait([lazy, labels])

    def traffic(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    before, holders = client.run(traffic), client.who_has(futures_of(lazy))
    with caplog.at_level(logging.DEBUG, "fastlr.rounds"):
        model = LogisticRegression().fit(lazy, labels)
    assert_optimal(model, X, y)
    assert client.who_has(futures_of(lazy)) == holders
    assert sum(client.run(traffic).values()) - sum(before.values()) < y.nbytes / 10
    assert 3 <= sum(record.name == "fastlr.rounds" for record in caplog.records) <= 10


def test_many_results_are_added_up_on_the_workers(client, monkeypatch):
    monkeypatch.setattr(crew, "_FAN_IN", 2)
    X, y = count_problem()
    assert_optimal(LogisticRegression().fit(spread(client, X, [0, 100, 200, 300]), y), X, y)


def test_a_fit_leaves_nothing_on_the_workers(client):
    X, y = gaussian_problem()
    gc.disable()
    try:
        LogisticRegression().fit(da.from_array(X, (50, 5)), y)
        deadline = time.monotonic() + 30
        while any(client.has_what().values()) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not any(client.has_what().values())
    finally:
        gc.enable()


def test_a_fit_may_run_inside_a_task(client):
    X, y = gaussian_problem()
    worker = min(client.nthreads())

    def fit():
        return LogisticRegression().fit(da.from_array(X, (20, 5)), y)

    assert_optimal(client.submit(fit, workers=[worker]).result(timeout=60), X, y)


def test_errors_on_workers_reach_the_caller(client):
    X, y = gaussian_problem()
    X[103, 2] = np.nan
    with pytest.raises(ValueError, match=r"Block 2 .*NaN at row 3, column 2"):
        LogisticRegression().fit(da.from_array(X, (50, 5)), y)
    with pytest.raises(ZeroDivisionError):
        LogisticRegression().fit(da.from_array(X, (50, 5)).map_blocks(lambda block: 1 / 0, meta=X[:0]), y)


def test_a_killed_worker_leaves_the_answer_unchanged(client, after_round):
    X, y = make_sparse_problem(30_000, 5000, 10)  # enough rows that the preconditioner samples them
    lazy = spread(client, X, range(0, 30_001, 5000))
    expected, victim = LogisticRegression(10).fit(lazy, y), min(client.nthreads())
    rounds = after_round(7, lambda: kill(client, victim))
    model = LogisticRegression(10).fit(lazy, y)
    assert len(rounds) > 7
    assert victim not in client.nthreads()
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)


def test_scattered_blocks_that_die_give_a_clear_error(client, after_round):
    X, y = gaussian_problem()
    victim = min(client.nthreads())
    lazy = da.from_delayed(client.scatter(X, workers=[victim]), X.shape, X.dtype)
    after_round(3, lambda: kill(client, victim))
    with pytest.raises(OSError, match="Scattered blocks"):
        LogisticRegression().fit(lazy, y)
