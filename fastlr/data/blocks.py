"""Dask arrays as blocks of rows: lined up by the client, and checked on the workers that hold them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastlr.crew import Block, Crew, blocks_of, dask, persist
from fastlr.data.containers import is_dask
from fastlr.data.labels import Targets, check_labels, check_sample_weight, encode_labels
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.traits import float32_norm


def as_array(collection: Any) -> Any:
    """A Dask array, DataFrame or Series as a Dask array."""
    return collection.to_dask_array() if hasattr(collection, "to_dask_array") else collection


def as_matrix(X: Any) -> Any:
    """X as a 2-D Dask array."""
    X = as_array(X)
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, rows by columns, but has shape {X.shape}.")
    return X


def join(parts: Sequence[Any]) -> Any:
    """One block of rows from its parts, left to right."""
    parts = [part.to_scipy_sparse() if hasattr(part, "to_scipy_sparse") else part for part in parts]
    if len(parts) == 1:
        return parts[0]
    return sp.hstack(parts, format="csr") if sp.issparse(parts[0]) else np.hstack(parts)


@contextlib.contextmanager
def naming_block(index: int) -> Iterator[None]:
    """Say which block a message about bad input is about."""
    try:
        yield
    except ValueError as error:
        raise type(error)(f"Block {index} (rows count from its start): {error}") from None


def _count_rows(blocks: dict[int, Block], _: None) -> dict[int, int]:
    return {index: block[0].shape[0] for index, block in blocks.items()}


def _unchanged(blocks: dict[int, Block], n_threads: int) -> dict[int, Block]:
    return blocks


def _measured(persisted: Any) -> Any:
    """The array with the number of rows in each block known."""
    if not np.isnan(persisted.shape[0]):
        return persisted
    counts = Crew(blocks_of(persisted), _unchanged).total(_count_rows)
    chunks = (tuple(counts[index] for index in sorted(counts)), *persisted.chunks[1:])
    return dask.array.Array(persisted.dask, persisted.name, chunks, meta=persisted)


def _column(name: str, values: Any, like: Any) -> Any:
    """`values`, which hold one item for each row, in the same blocks of rows as `like`."""
    if not is_dask(values):
        check = check_labels if name == "y" else check_sample_weight
        return dask.array.from_array(check(values, len(like)), like.chunks[:1], name=False)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one item for each row, but has shape {values.shape}."
        )
    if len(values) != len(like):
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {len(like)} and {len(values)}.")
    return values.rechunk(like.chunks[:1], method="tasks")


def line_up(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Persist X, y and any weights, in the same blocks of rows. X stays as it is."""
    arrays = {"X": X, "y": as_array(y), "sample_weight": as_array(sample_weight)}
    lazy = [name for name, array in arrays.items() if is_dask(array)]
    # Persisted together, so that what they share is computed once.
    arrays.update(zip(lazy, map(_measured, persist(*map(arrays.get, lazy))), strict=True))
    X = arrays.pop("X")
    if not len(X):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if sample_weight is None:
        del arrays["sample_weight"]
    return [X, *persist(*(_column(name, values, X) for name, values in arrays.items()))]


class Summary(NamedTuple):
    """What the client learns of a block."""

    n_columns: int
    classes: np.ndarray
    class_totals: np.ndarray  # of the sample weights
    class_heaviest: np.ndarray
    float32_norm: float | None


class Holding:
    """One worker's blocks, checked. Each block is X's parts, then y, then weights if `weighted`."""

    def __init__(self, weighted: bool, blocks: dict[int, Block], n_threads: int) -> None:
        self._arguments, self.n_threads = (weighted, blocks, n_threads), n_threads
        self.checked: dict[int, tuple[CheckedMatrix, Targets]] = {}
        self.cache: Any = None  # for the objective
        for index, block in blocks.items():
            *parts, y, weight = block if weighted else (*block, None)
            with naming_block(index):
                X = CheckedMatrix(join(parts), n_threads)
                self.checked[index] = (
                    X,
                    Targets(*encode_labels(check_labels(y, X.n_rows)), check_sample_weight(weight, X.n_rows)),
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return Holding, self._arguments  # a worker that spills this would otherwise store each view of X

    def summarise(self, _: None) -> dict[int, Summary]:
        summaries = {}
        for index, (matrix, (classes, labels, weight)) in self.checked.items():
            totals, heaviest = np.bincount(labels, weight, len(classes)), np.zeros(len(classes))
            np.maximum.at(heaviest, labels, weight)
            summaries[index] = Summary(matrix.n_columns, classes, totals, heaviest, float32_norm(matrix))
        return summaries
