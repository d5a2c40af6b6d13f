"""X as the kernels read it, and its division into work for threads."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlr import threads
from fastlr.data.containers import as_rows, check_compressed, with_duplicates_summed
from fastlr.kernels.rows import Csr
from fastlr.kernels.scan import columns_increase, copy_nonzeros, count_nonzeros, scan_rows

LARGEST_VALUE = 1e140  # sums of squares must stay finite

# Work is counted in entries of X; handling a row costs about as much as this many.
_ROW_WORK = 8
_THREAD_WORK = 1 << 17  # less than this is done sooner than another thread can be woken
_DENSE_SPEED = 2  # dense entries go this many times quicker, or more
_ENTRIES_PER_SUM = 4  # a thread's private sums must each serve this many entries, or adding them up dominates
_CHUNK_WORK = 1 << 23  # some milliseconds: how long Ctrl-C waits
_CHUNK_SCORES = 1 << 19  # bounds the temporary rows x classes arrays
# An array with at most this share of non-zeros, in a sample of its rows, is faster to fit as CSR.
_SPARSE_ENOUGH, _SAMPLED_ROWS, _LEAST_COMPRESSED = 0.15, 128, 1 << 18
_CANCELLING = 100  # a row whose parts' squares add up to this many times its own would mislead the solvers
_KERNEL_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only view or copy, so that one compiled kernel serves every array of its dtype."""
    if array.dtype not in _KERNEL_DTYPES:
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    view = (
        array.view(np.ndarray)
        if array.flags.c_contiguous and array.flags.aligned
        else np.array(array, order="C")
    )
    view.setflags(write=False)
    return view


class Share:
    """One thread's rows. Iterating gives short (start, stop) chunks, between which it can be interrupted."""

    def __init__(self, index: int, start: int, stop: int, chunk_rows: int) -> None:
        self.index, self.start, self.stop, self.chunk_rows = index, start, stop, chunk_rows

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for start in range(self.start, self.stop, self.chunk_rows):
            threads.checkpoint()
            yield start, min(start + self.chunk_rows, self.stop)


class Matrix:
    """X in any accepted container. Its indices and values are unchecked, so only kernels that check may read it."""

    def __init__(self, X: Any, n_threads: int = 1, only_scored: bool = False) -> None:
        """A matrix that is `only_scored`, and never added up by rows, may stay in Fortran order."""
        self.source = X = as_rows(X, n_threads, keeps_fortran=only_scored)
        self.n_rows, self.n_columns = X.shape
        self.is_dense = isinstance(X, np.ndarray)
        self.rows: Any
        if self.is_dense:
            self.rows, self.n_entries = read_only(X) if X.flags.c_contiguous else read_only(X.T).T, X.size
        else:
            self.rows = Csr(read_only(X.data), read_only(X.indices), read_only(X.indptr))
            self.n_entries = int(X.indptr[-1])

    @property
    def nbytes(self) -> int:
        return self.source.nbytes if self.is_dense else self.source.data.nbytes + self.source.indices.nbytes

    def shares(self, n_threads: int, n_scores: int = 1) -> list[Share]:
        """Split the rows into at most `n_threads` runs of equal work."""
        work = (self.n_entries + _ROW_WORK * self.n_rows) * -(-n_scores // 8)
        chunk_rows = max(16, min(self.n_rows * _CHUNK_WORK // work, _CHUNK_SCORES // n_scores))
        count = min(n_threads, work // (_THREAD_WORK * (_DENSE_SPEED if self.is_dense else 1)))
        if count <= 1:
            return [Share(0, 0, self.n_rows, chunk_rows)]
        bounds = [self.n_rows * part // count for part in range(count + 1)]
        if not self.is_dense:
            bounds[1:-1] = sorted(self._row_at(part / count) for part in range(1, count))
        return [Share(index, start, stop, chunk_rows) for index, (start, stop) in enumerate(pairwise(bounds))]

    def summing_shares(self, n_threads: int, n_scores: int) -> list[Share]:
        """`shares` for threads that each add their rows to a private array as wide as X."""
        most_threads = max(2, self.n_entries // (_ENTRIES_PER_SUM * self.n_columns))
        return self.shares(min(n_threads, most_threads), n_scores)

    def _row_at(self, fraction: float) -> int:
        indptr = self.rows.indptr
        return min(int(indptr.searchsorted(indptr.dtype.type(fraction * self.n_entries))), self.n_rows)

    def raise_fault(self) -> None:
        """Find, and raise the error for, corrupt structure or a value that is not finite or is too large."""
        if not self.is_dense:
            check_compressed(self.source)
        values = self.source.reshape(-1) if self.is_dense else self.source.data[: self.n_entries]
        for start in range(0, len(values), _CHUNK_SCORES):
            chunk = values[start : start + _CHUNK_SCORES].astype(np.float64)
            for position in start + np.flatnonzero(~(np.abs(chunk) <= LARGEST_VALUE))[:1]:
                if self.is_dense:
                    row, column = divmod(position, self.n_columns)
                else:
                    row, column = (
                        self.rows.indptr.searchsorted(position, "right") - 1,
                        self.rows.indices[position],
                    )
                value = float(values[position])
                what = "NaN" if math.isnan(value) else "infinity" if math.isinf(value) else f"{value:g}"
                limit = f" Values must be within {LARGEST_VALUE:g} of zero." if math.isfinite(value) else ""
                raise ValueError(f"X contains {what} at row {row}, column {column}.{limit}")


class CheckedMatrix(Matrix):
    """X after one threaded pass has checked it and measured its rows. Any kernel may read `rows`."""

    def __init__(self, X: Any, n_threads: int = 1) -> None:
        super().__init__(X, n_threads)
        self.squared_norms = np.empty(self.n_rows)

        def scan(share: Share) -> float:
            return sum(scan_rows(self.rows, self.n_columns, self.squared_norms, *chunk) for chunk in share)

        ones = sum(threads.run(scan, self.shares(n_threads)))
        if math.isnan(ones) or not self.squared_norms.max() <= LARGEST_VALUE**2:
            self.raise_fault()
        if not self.is_dense:
            if ones == self.n_entries:
                self.rows = self.rows._replace(data=None)
            self._allow_for_duplicates()

    def take(self, rows: np.ndarray) -> Any:
        """A copy of some rows. SciPy's own indexing can copy all the indices first."""
        if self.is_dense:
            return self.rows[rows]
        data, indices, indptr = self.rows
        firsts = indptr[rows].astype(np.intp)
        lengths = indptr[rows + 1].astype(np.intp) - firsts
        ends = lengths.cumsum()
        positions = np.arange(ends[-1]) + (firsts + lengths - ends).repeat(lengths)
        values = np.ones(len(positions)) if data is None else data[positions].astype(np.float64)
        return sp.csr_array((values, indices[positions], np.append(0, ends)), (len(rows), self.n_columns))

    def _allow_for_duplicates(self) -> None:
        """Entries stored in several parts are harmless in products, but not in sums of squares."""
        rows = np.arange(0, self.n_rows, max(1, self.n_rows // _SAMPLED_ROWS))
        rows[0] = self.squared_norms.argmax()  # large parts that cancel show here
        if columns_increase(self.rows, rows):
            return
        sample = self.take(rows)
        stored = sample.nnz
        sample.sum_duplicates()
        if sample.nnz == stored:
            return
        cancels = False
        for chunk in Share(0, 0, self.n_rows, max(1, self.n_rows * _CHUNK_SCORES // (8 * self.n_entries))):
            part, norms = self.take(np.arange(*chunk)), self.squared_norms[slice(*chunk)]
            exact = part.power(2).sum(axis=1)  # which adds up the parts first
            cancels |= bool((norms > _CANCELLING * np.maximum(exact, exact.mean())).any())
            norms[:] = exact
        if cancels:
            self.source = X = with_duplicates_summed(self.source)
            self.rows, self.n_entries = Csr(*map(read_only, (X.data, X.indices, X.indptr))), X.nnz


def compress_if_sparse(X: Any, n_threads: int) -> Any:
    """Return a large array that is mostly zeros, such as one-hot columns, as CSR; other X as `as_rows` does."""
    X = as_rows(X, n_threads)
    if not isinstance(X, np.ndarray) or X.size < _LEAST_COMPRESSED or X.shape[1] * _SPARSE_ENOUGH < _ROW_WORK:
        return X
    sample = X[:: max(1, len(X) // _SAMPLED_ROWS)]
    if np.count_nonzero(sample) > _SPARSE_ENOUGH * sample.size:
        return X
    dense, indptr, like = Matrix(X), np.zeros(len(X) + 1, np.int64), np.empty(0)
    shares = dense.shares(n_threads)
    threads.run(
        lambda share: [count_nonzeros(dense.rows, like, indptr[1:], *chunk) for chunk in share], shares
    )
    count = int(indptr.cumsum(out=indptr)[-1])
    if count > min(2 * _SPARSE_ENOUGH * X.size, 2**31 - 1):
        return X
    arrays = np.empty(count, X.dtype), np.empty(count, np.int32), indptr.astype(np.int32)
    threads.run(lambda share: [copy_nonzeros(dense.rows, *arrays, *chunk) for chunk in share], shares)
    return sp.csr_array(arrays, shape=X.shape)
