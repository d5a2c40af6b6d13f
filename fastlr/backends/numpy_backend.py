"""The compared kernels in plain NumPy and SciPy, on one thread. `Backend` documents the functions."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from fastlr.data.containers import check_compressed
from fastlr.data.matrix import Matrix
from fastlr.kernels.lazy import Iterate
from fastlr.kernels.pointwise import LOGSUMEXP, SOFTMAX


def sigmoid(z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    expit(z, out=out)


@np.errstate(all="ignore")
def softmax(kind: int, Z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    top = Z.max(axis=1, keepdims=True)
    if kind == SOFTMAX:
        np.exp(np.subtract(Z, top, out=out), out=out)
        out /= out.sum(axis=1, keepdims=True)
        return
    top[~np.isfinite(top)] = 0
    shifted = np.subtract(Z, top, out=None if kind == LOGSUMEXP else out)
    log_total = np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    if kind == LOGSUMEXP:
        np.add(top, log_total, out=out)
    else:
        out -= log_total


def _loss_and_residuals(
    scores: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted loss and weight * (p - y), for scores of shape (rows, scores), which are overwritten."""
    if scores.shape[1] == 1:
        toward_error = 1.0 - 2.0 * labels
        errors = toward_error * scores[:, 0]
        losses = np.maximum(errors, 0) + np.log1p(np.exp(-np.abs(errors)))
        return float((weight * losses).sum()), (weight * toward_error * expit(errors))[:, None]
    own = (np.arange(len(labels)), labels)
    scores -= scores.max(axis=1, keepdims=True)
    own_scores = scores[own]
    totals = np.exp(scores, out=scores).sum(axis=1)
    scores *= (weight / totals)[:, None]
    scores[own] -= weight
    return float((weight * (np.log(totals) - own_scores)).sum()), scores


@np.errstate(all="ignore")
def loss_and_gradient(
    matrix: Matrix, labels: np.ndarray, weight: np.ndarray, coef: np.ndarray, n_threads: int
) -> tuple[float, np.ndarray]:
    X = matrix.source
    if not matrix.is_dense:
        check_compressed(X)
    scores = X @ coef[:-1] + coef[-1]
    if not np.isfinite(scores).all():
        return math.nan, coef
    loss, residuals = _loss_and_residuals(scores, labels, weight)
    return loss, np.vstack([X.T @ residuals, residuals.sum(axis=0)])


def rows_of(matrix: Matrix) -> Any:
    if matrix.is_dense:
        return matrix.source
    X = matrix.source
    # A private copy, since indexed updates need each column once, and are faster with native indices.
    X = sp.csr_array((X.data, X.indices, X.indptr), shape=X.shape, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.intp), X.indptr.astype(np.intp)
    return X


class _Steps:
    """The model without its padding. `kernels.lazy` explains it."""

    def __init__(self, model: Iterate, n_columns: int, n_classes: int) -> None:
        self.model, self.is_binary = model, n_classes == 2
        self.sums = model.sums[:n_columns] if self.is_binary else model.sums[:, :n_classes]
        self.intercept = model.intercept[: 1 if self.is_binary else n_classes]
        self.shrink, self.threshold = model.clock.tolist()
        self.inertia = None if model.inertia is None else model.inertia[:n_columns]
        self.centred: Any = None
        self.means: Any = None
        if isinstance(model.centre, np.ndarray):
            self.centred, self.means = (slice(None), model.centre[0]) if model.centre.any() else (None, None)
        elif model.centre is not None and len(model.centre.data):
            self.centred, self.means = model.centre.indices, model.centre.data

    def scores(self, x: Any, columns: Any) -> Any:
        """x @ w[columns], for one row or several."""
        sums = self.sums[columns]
        if self.inertia is None:
            return x @ sums / self.shrink
        if self.threshold:
            sums = sums - sums.clip(-self.threshold, self.threshold)
        return x @ (sums.T / (self.inertia[columns] + self.shrink)).T

    def offset(self) -> Any:
        intercept = self.intercept[0] if self.is_binary else self.intercept
        return intercept if self.centred is None else intercept - self.scores(self.means, self.centred)

    def finish(self, change: Any, length: float) -> None:
        """Apply the rest of a step, given the total of its rows' changes."""
        if self.centred is not None:
            self.sums[self.centred] -= np.multiply.outer(self.means, change)
        where = 0 if self.is_binary else slice(None)
        self.intercept[where] += change / (self.model.intercept_inertia + self.shrink)
        self.shrink += length * self.model.l2
        self.threshold += length * self.model.l1


def _descend_by_row(X: Any, labels: Any, weight: Any, order: Any, steps: Any, model: _Steps) -> float:
    loss, sums, is_dense = 0.0, model.sums, isinstance(X, np.ndarray)
    bounds = (order, order) if is_dense else (X.indptr[order], X.indptr[order + 1])
    by_row = (array.tolist() for array in (*bounds, labels[order], weight[order], steps))
    values, indices = (X, None) if is_dense else (X.data, X.indices)
    for first, end, label, row_weight, step in zip(*by_row, strict=True):
        x, columns = (
            (values[first], slice(None)) if indices is None else (values[first:end], indices[first:end])
        )
        scores = model.scores(x, columns) + model.offset()
        if model.is_binary:
            error = -float(scores) if label else float(scores)
            small = math.exp(-abs(error))
            loss += row_weight * (max(error, 0.0) + math.log1p(small))
            change = (step if label else -step) * row_weight * (small if error < 0 else 1.0) / (1 + small)
            sums[columns] += np.float64(change) * x
        else:
            scores -= scores.max()
            exponentials = np.exp(scores)
            total = exponentials.sum()
            loss += row_weight * (math.log(total) - scores[label])
            change = exponentials * (-step * row_weight / total)
            change[label] += step * row_weight
            sums[columns] += x[:, None] * change
        model.finish(change, step)
    return loss


def _descend_by_batch(
    X: Any, labels: Any, weight: Any, order: Any, batch_size: int, steps: Any, model: _Steps
) -> float:
    loss = 0.0
    for start, step in zip(range(0, len(order), batch_size), steps.tolist(), strict=True):
        rows = order[start : start + batch_size]
        batch = X[rows]
        columns: Any = slice(None)
        if sp.issparse(batch) and batch.nnz < X.shape[1]:  # a step must not cost the number of columns
            columns, indices = np.unique(batch.indices, return_inverse=True)
            batch = sp.csr_array((batch.data, indices, batch.indptr), shape=(len(rows), len(columns)))
        scores = model.scores(batch, columns) + model.offset()
        batch_loss, residuals = _loss_and_residuals(scores.reshape(len(rows), -1), labels[rows], weight[rows])
        changes = -step * residuals.reshape(scores.shape)
        model.sums[columns] += batch.T @ changes
        model.finish(changes.sum(axis=0), step * len(rows))
        loss += batch_loss
    return loss


@np.errstate(all="ignore")
def descend(
    rows: Any,
    labels: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    order: np.ndarray,
    batch_size: int,
    steps: np.ndarray,
    model: Iterate,
) -> float:
    state = _Steps(model, rows.shape[1], n_classes)
    if batch_size == 1:
        loss = _descend_by_row(rows, labels, weight, order, steps, state)
    else:
        loss = _descend_by_batch(rows, labels, weight, order, batch_size, steps, state)
    model.clock[:] = state.shrink, state.threshold
    return float(loss)
