"""Each compared kernel in each backend, through `fastlr.ops`: input checks included, compiled code warm."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
import scipy.special

from benchmarks import datasets
from fastlr import backends, ops

TINY_ROWS, ROUNDS = 200, 5
Problem = tuple[np.ndarray, Any, np.ndarray]


@pytest.fixture(scope="module")
def problem(source: str, pytestconfig: pytest.Config) -> Problem:
    """Small random coefficients, X and y."""
    X, y = datasets.load(source)
    coef = np.random.default_rng(0).normal(0, 0.01, (X.shape[1] + 1, 1 if y.max() == 1 else y.max() + 1))
    rows = slice(TINY_ROWS)
    return (coef, X[rows], y[rows]) if pytestconfig.getoption("tiny") else (coef, X, y)


def with_backend(operation: Callable[..., Any], backend: str) -> Callable[..., Any]:
    try:
        backends.get(backend)
    except ImportError as error:
        pytest.skip(str(error))
    return partial(operation, backend=backend)


@pytest.mark.parametrize("backend", backends.NAMES)
def test_sgd_epoch(benchmark: Any, source: str, problem: Problem, backend: str) -> None:
    benchmark.group = f"per-sample SGD epoch, {source}"
    epoch = partial(with_backend(ops.sgd_epoch, backend), *problem, C=1.0, seed=0)
    rounds = {"rounds": 2} if backend == "numpy" else {"rounds": ROUNDS, "warmup_rounds": 1}
    _, coef = benchmark.pedantic(epoch, **rounds)
    assert (coef != problem[0]).any()


def unchecked_loss_and_gradient(coef: np.ndarray, X: Any, y: np.ndarray) -> tuple[float, np.ndarray]:
    """What a user of NumPy and SciPy would write: no input checks, and no weights."""
    scores = X @ coef[:-1] + coef[-1]
    if coef.shape[1] == 1:
        loss = np.logaddexp(0, scores[:, 0] * (1 - 2 * y)).sum()
        residuals = scipy.special.expit(scores) - y[:, None]
    else:
        own, logs = (np.arange(len(y)), y), scipy.special.log_softmax(scores, axis=1)
        loss, residuals = -logs[own].sum(), np.exp(logs)
        residuals[own] -= 1
    return loss, np.vstack([X.T @ residuals, residuals.sum(axis=0)])


@pytest.mark.parametrize("backend", [*backends.NAMES, "scipy"])
def test_loss_and_gradient(benchmark: Any, source: str, problem: Problem, backend: str) -> None:
    benchmark.group = f"loss and gradient, {source}"
    work = unchecked_loss_and_gradient if backend == "scipy" else with_backend(ops.loss_and_gradient, backend)
    loss, _ = benchmark.pedantic(work, problem, rounds=4 * ROUNDS, warmup_rounds=1)
    assert loss == pytest.approx(ops.loss_and_gradient(*problem)[0])


@pytest.mark.parametrize("backend", [*backends.NAMES, "scipy"])
@pytest.mark.parametrize("shape", [(1_000_000, 10), (10_000, 1000)], ids=str)
def test_softmax(benchmark: Any, pytestconfig: pytest.Config, shape: tuple[int, int], backend: str) -> None:
    n_rows = TINY_ROWS if pytestconfig.getoption("tiny") else shape[0]
    benchmark.group = f"softmax, {n_rows:,} x {shape[1]:,}"
    Z = np.random.default_rng(0).normal(size=(n_rows, shape[1]))
    work = (
        partial(scipy.special.softmax, axis=1) if backend == "scipy" else with_backend(ops.softmax, backend)
    )
    assert np.allclose(benchmark.pedantic(work, (Z,), rounds=ROUNDS, warmup_rounds=1).sum(axis=1), 1)
