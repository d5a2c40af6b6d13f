"""A copy of some columns of X, laid out for the many passes that an L1 fit makes over it."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlr import threads
from fastlr.data.containers import with_duplicates_summed
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.working_columns import Layout, copy_kept, count_kept

_SORTED_RUNS = 64  # rows are sorted within this many runs, so that each thread gets rows of every length
_LENGTHS = 1024  # that are told apart, so that the sort's keys have 16 bits


def copy_columns(
    matrix: CheckedMatrix, columns: np.ndarray, weight: np.ndarray, n_threads: int
) -> tuple[CheckedMatrix, np.ndarray]:
    """Return X[rows, columns], and `rows`: those that have weight, in any order."""
    copy = _copy_dense if matrix.is_dense else _copy_sparse
    X, rows = copy(matrix, columns, np.flatnonzero(weight), matrix.shares(n_threads))
    return CheckedMatrix(X, n_threads), rows


def _copy_dense(
    matrix: CheckedMatrix, columns: np.ndarray, rows: np.ndarray, shares: list[Share]
) -> tuple[Any, np.ndarray]:
    X = np.empty((len(rows), len(columns)), matrix.rows.dtype)

    def copy(share: Share) -> None:
        for chunk in share:
            own = slice(*rows.searchsorted(chunk))
            part = matrix.rows[own if len(rows) == matrix.n_rows else rows[own]]
            part.take(columns, axis=1, out=X[own], mode="clip")  # the default mode copies twice

    threads.run(copy, shares)
    return X, rows


def _by_length(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """In this order the processor predicts where each row ends, which halves the time of a pass over short rows."""
    keys = np.minimum(lengths[rows], _LENGTHS - 1).astype(np.uint16)
    for run, part in enumerate(np.array_split(keys, _SORTED_RUNS)):
        part += run * _LENGTHS
    return rows[keys.argsort(kind="stable")]


def _copy_sparse(
    matrix: CheckedMatrix, columns: np.ndarray, rows: np.ndarray, shares: list[Share]
) -> tuple[Any, np.ndarray]:
    source = matrix.rows
    integer = np.int32 if max(matrix.n_entries, matrix.n_rows, matrix.n_columns) < 2**31 else np.int64
    kept, slots = np.zeros(matrix.n_columns, bool), np.empty(matrix.n_columns, integer)
    kept[columns], slots[columns] = True, np.arange(len(columns))
    counts, firsts, lengths = np.zeros((3, matrix.n_rows), integer)
    threads.run(lambda share: [count_kept(source, kept, counts, *chunk) for chunk in share], shares)
    rows = _by_length(rows, counts)
    indptr = np.zeros(len(rows) + 1, integer)
    counts[rows].cumsum(out=indptr[1:])
    firsts[rows], lengths[rows] = indptr[:-1], np.diff(indptr)
    layout, indices = Layout(kept, slots, firsts, lengths), np.empty(indptr[-1], integer)
    data = None if source.data is None else np.empty(len(indices), source.data.dtype)

    def copy(share: Share) -> int:
        last_rows = np.full(len(columns), -1, integer)
        return sum(copy_kept(source, layout, data, indices, last_rows, *chunk) for chunk in share)

    has_duplicates = any(threads.run(copy, shares))  # which would spoil the columns' curvatures
    values = np.ones(len(indices), bool) if data is None else data
    X = sp.csr_array((values, indices, indptr), (len(rows), len(columns)))
    return with_duplicates_summed(X) if has_duplicates else X, rows
