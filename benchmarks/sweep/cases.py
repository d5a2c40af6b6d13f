"""Fits that vary one thing at a time from a sparse and a dense base problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from fastlr.datasets import make_sparse_problem


@dataclass(frozen=True)
class Inputs:
    X: Any
    y: np.ndarray
    weight: np.ndarray | None = None
    C: float = 1.0


def sparse(n_rows: int = 60_000, n_columns: int = 100_000, per_row: int = 40, n_classes: int = 2) -> Inputs:
    return Inputs(*make_sparse_problem(n_rows, n_columns, per_row, n_classes, seed=7))


def dense(n_rows: int = 50_000, n_columns: int = 60, n_classes: int = 2) -> Inputs:
    """Gaussian columns that share a few factors, as measurements do."""
    rng = np.random.default_rng(7)
    X = rng.standard_normal((n_rows, n_columns))
    scores = X @ rng.normal(scale=2 / n_columns**0.5, size=(n_columns, n_classes))
    X += X[:, :3] @ rng.normal(size=(3, n_columns))
    return Inputs(X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1))


def _with_X(base: Inputs, change: Callable[[Any], Any]) -> Inputs:
    return replace(base, X=change(base.X))


def _weighted(base: Inputs) -> Inputs:
    return replace(base, weight=np.random.default_rng(1).lognormal(0, 1.5, len(base.y)))


def _sorted_by_label(base: Inputs) -> Inputs:
    order = np.argsort(base.y, kind="stable")
    return Inputs(base.X[order], base.y[order])


def _named(base: Inputs) -> Inputs:
    return replace(base, y=np.array(["negative", "positive"], object)[base.y])


def _counts(X: Any) -> Any:
    counts = np.random.default_rng(1).geometric(0.6, X.nnz)
    return sp.csr_matrix((counts, X.indices, X.indptr), shape=X.shape)


def _unscaled(X: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(1)
    return (X + rng.uniform(0, 20, X.shape[1])) * 10 ** rng.uniform(-2, 4, X.shape[1])


def _with_measurements(X: Any) -> Any:
    return sp.hstack([X, _unscaled(np.random.default_rng(2).normal(size=(X.shape[0], 5)))], format="csr")


CASES: dict[str, Callable[[], Inputs]] = {
    "sparse": sparse,
    "sparse, 100 rows": lambda: sparse(100, 1000),
    "sparse, 2,000 rows": lambda: sparse(2000, 20_000),
    "sparse, 10M rows": lambda: sparse(10_000_000, 100_000, 5),
    "sparse, 200 columns": lambda: sparse(n_columns=200, per_row=10),
    "sparse, 10M columns": lambda: sparse(n_columns=10_000_000),
    "sparse, 20 classes": lambda: sparse(n_classes=20),
    "sparse, 1,000 classes": lambda: sparse(20_000, 5000, 20, 1000),
    "sparse, CSC": lambda: _with_X(sparse(), sp.csc_matrix),
    "sparse, float32": lambda: _with_X(sparse(), lambda X: X.astype(np.float32)),
    "sparse, string labels": lambda: _named(sparse()),
    "sparse, weights": lambda: _weighted(sparse()),
    "sparse, C=1e-4": lambda: replace(sparse(), C=1e-4),
    "sparse, C=1e4": lambda: replace(sparse(), C=1e4),
    "sparse, 10 classes, C=1e4": lambda: replace(sparse(20_000, 20_000, 20, 10), C=1e4),
    "sparse, 10 classes, hashed": lambda: sparse(10_000, 1 << 20, n_classes=10),
    "sparse, raw counts": lambda: _with_X(sparse(), _counts),
    "sparse, unscaled columns": lambda: _with_X(sparse(), _with_measurements),
    "sparse, sorted by label": lambda: _sorted_by_label(sparse(n_classes=3)),
    "dense": dense,
    "dense, 100 rows": lambda: dense(100, 10),
    "dense, 2,000 rows": lambda: dense(2000),
    "dense, 10M rows": lambda: dense(10_000_000, 10),
    "dense, 1,000 columns": lambda: dense(20_000, 1000),
    "dense, 20,000 columns": lambda: dense(500, 20_000),
    "dense, 10 classes": lambda: dense(n_classes=10),
    "dense, 1,000 classes": lambda: dense(10_000, 30, 1000),
    "dense, Fortran order": lambda: _with_X(dense(), np.asfortranarray),
    "dense, DataFrame": lambda: _with_X(dense(), pd.DataFrame),
    "dense, float32": lambda: _with_X(dense(), lambda X: X.astype(np.float32)),
    "dense, string labels": lambda: _named(dense()),
    "dense, weights": lambda: _weighted(dense()),
    "dense, C=1e-4": lambda: replace(dense(), C=1e-4),
    "dense, C=1e4": lambda: replace(dense(), C=1e4),
    "dense, unscaled columns": lambda: _with_X(dense(), _unscaled),
    "dense, heavy tails": lambda: _with_X(dense(n_columns=15, n_classes=6), lambda X: np.sinh(2 * X)),
    "dense, separable": lambda: _with_X(dense(2000, 500, 10), lambda X: 100 * X),
    "dense, sorted by label": lambda: _sorted_by_label(dense(n_classes=3)),
}
