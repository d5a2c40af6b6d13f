"""Gram matrices of weighted rows of X, from which Hessians and their blocks are made."""

from functools import reduce
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix
from fastlr.kernels.gram import gather_rows

# Values gathered at a time: as few as stay in cache, unless BLAS needs more.
_FEWEST_GATHERED, _MOST_GATHERED = 1 << 16, 1 << 21
_THREAD_FLOPS = 1e7


def gram_matrix(
    matrix: CheckedMatrix,
    rows: np.ndarray,
    factors: np.ndarray,
    columns: np.ndarray,
    centre: np.ndarray,
    dtype: Any,
) -> np.ndarray:
    """A.T @ A for the rows A that `gather_rows` describes."""
    slots = columns
    if len(columns) < matrix.n_columns:
        slots = np.full(matrix.n_columns, len(columns))
        slots[columns] = np.arange(len(columns))
    row = np.empty(len(columns) + 1)
    width = factors.shape[1] * len(row)
    step = max(_FEWEST_GATHERED // width, min(2 * width, _MOST_GATHERED // width))
    block = np.empty((min(step, len(rows)), factors.shape[1], len(row)), dtype)

    def product(part: slice) -> np.ndarray:
        threads.checkpoint()
        gather_rows(matrix.rows, rows[part], factors[part], columns, slots, centre, row, block)
        gathered = block[: len(rows[part])].reshape(-1, width)
        return gathered.T @ gathered

    result = product(slice(step))
    for start in range(step, len(rows), step):
        result += product(slice(start, start + step))
    return result


def sampled_grams(
    matrix: CheckedMatrix,
    picks: np.ndarray,
    columns: np.ndarray,
    centres: np.ndarray,
    dtype: Any,
    n_threads: int,
) -> list[np.ndarray]:
    """One Gram matrix for each centre, from the `picks` of `kernels.gram.sample_rows`."""
    order = picks[:, 1].argsort(kind="stable")
    bounds = picks[:, 1].searchsorted(np.arange(len(centres) + 1), sorter=order)
    n_threads = max(1, min(n_threads, int(len(picks) * len(columns) ** 2 / _THREAD_FLOPS)))

    def block(index: int) -> np.ndarray:
        own = picks[order[bounds[index] : bounds[index + 1]]]
        rows, factors = own[:, 0].astype(np.intp), own[:, 2:].copy()

        def part(span: tuple[int, int]) -> np.ndarray:
            taken = slice(*span)
            return gram_matrix(matrix, rows[taken], factors[taken], columns, centres[index], dtype)

        spans = threads.split(len(rows), n_threads // len(centres), len(columns))
        return reduce(np.add, threads.run(part, spans))[:-1, :-1]

    return threads.run_each(block, range(len(centres)), n_threads)
