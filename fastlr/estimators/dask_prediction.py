"""Prediction on Dask arrays, block by block and only when the result is computed."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.crew import DataNode, HighLevelGraph, Task, TaskRef, dask
from fastlr.data.blocks import as_matrix, join, line_up, naming_block
from fastlr.data.labels import tally_matches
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


def tally_blocks(predicted: Any, y: Any, sample_weight: Any) -> np.ndarray:
    """`tally_matches` for lazy predictions."""
    arrays = line_up(predicted, y, sample_weight)  # their futures must outlive the computation
    tallies = map(dask.delayed(tally_matches), *(array.to_delayed() for array in arrays))
    return np.sum(dask.compute(*tallies), axis=0)
