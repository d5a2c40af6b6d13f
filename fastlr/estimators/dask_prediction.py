"""Prediction on Dask arrays, block by block and only when the result is computed."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.crew import DataNode, HighLevelGraph, Task, TaskRef, dask
from fastlr.data.blocks import as_matrix, join, line_up, naming_block
from fastlr.data.labels import check_sample_weight
from fastlr.model import LinearModel

Method = Callable[[LinearModel, Any, int], np.ndarray]


def _apply(
    method: Method, model: LinearModel, n_jobs: int | None, empty: np.ndarray, index: int, *parts: Any
) -> Any:
    with naming_block(index):
        X = join(parts)
        return (
            method(model, X, threads.thread_count(n_jobs)).astype(empty.dtype, copy=False)
            if X.shape[0]
            else empty
        )


def apply_lazily(method: Method, model: LinearModel, X: Any, n_jobs: int | None) -> Any:
    """A Dask array of `method(model, block)` for X's blocks of rows."""
    X = as_matrix(X)
    width = model.coef.shape[1] if np.isnan(X.shape[1]) else X.shape[1]
    # One row shows the result's type, and any fault that would fail every block.
    empty = method(model, np.zeros((1, width), np.float32 if X.dtype == np.float32 else np.float64), 1)[:0]
    name = f"fastlr-{method.__name__}-{uuid.uuid4().hex}"
    stored = DataNode(f"model-{name}", model)  # one copy in the graph, however many blocks
    graph: dict[Any, Any] = {stored.key: stored}
    for index, row in enumerate(X.__dask_keys__()):
        key = (name, index, 0)[: 1 + empty.ndim]
        graph[key] = Task(key, _apply, method, TaskRef(stored.key), n_jobs, empty, index, *map(TaskRef, row))
    layers = HighLevelGraph.from_collections(name, graph, [X])
    return dask.array.Array(layers, name, (X.chunks[0], *zip(empty.shape[1:], strict=True)), meta=empty)


def _tally(predicted: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    if not len(y):
        return np.zeros(2)
    weight = check_sample_weight(weight, len(y))
    return np.array([weight @ (predicted == y), weight.sum()])


def accuracy(predicted: Any, y: Any, sample_weight: Any) -> float:
    """The weighted share of lazy predictions that are right."""
    arrays = line_up(predicted, y, sample_weight)  # their futures must outlive the computation
    tallies = map(dask.delayed(_tally), *(array.to_delayed() for array in arrays))
    right, total = np.sum(dask.compute(*tallies), axis=0)
    return float(right / total)
