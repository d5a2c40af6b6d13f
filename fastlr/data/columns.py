"""The columns of X that coordinate descent has asked for so far, transposed as they are needed."""

from functools import reduce
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.containers import with_duplicates_summed
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.transposed import Columns, accumulate_gram, count_entries, transpose

_SINGLE_PRECISION_NORMS = (1e-20, 1e20)  # squared, of the longest row
_SAMPLED_ROWS = 33  # whose median is a full column's offset
_DENSE_BLOCK_VALUES = 1 << 16  # transposed inside the L2 cache
_GRAM_BLOCK_VALUES = 1 << 20  # enough for BLAS to reach its speed


class ColumnStore:
    """`columns` holds X[rows, j] for each j that was passed to `require`. Untouched space takes no memory."""

    def __init__(self, matrix: CheckedMatrix, rows: np.ndarray, is_centred: bool, n_threads: int) -> None:
        self.matrix, self._rows, self._is_centred = matrix, rows, is_centred
        self._shares = matrix.shares(n_threads)
        for share in self._shares:  # as positions in `rows`
            share.start, share.stop = rows.searchsorted((share.start, share.stop)).tolist()
        if matrix.is_dense:
            self.lengths = np.full(matrix.n_columns, len(rows))
        else:
            if not self._count():
                self._sum_duplicates(n_threads)
            self.lengths = self._counts.sum(axis=0)
        # Single precision is faster to sweep, but would spoil a column with a large offset.
        least, most = _SINGLE_PRECISION_NORMS
        self.is_rounded = self.lengths.max() < len(rows) and least < matrix.squared_norms.max() < most
        size = int(self.lengths.sum())
        dtype = np.float32 if self.is_rounded or matrix.source.dtype == np.float32 else np.float64
        self.columns = Columns(
            np.empty(size, dtype) if matrix.is_dense or self.matrix.rows.data is not None else None,
            np.empty(
                0 if matrix.is_dense else size, np.promote_types(np.min_scalar_type(len(rows)), np.uint16)
            ),
            np.zeros((matrix.n_columns, 2), np.int64),
            np.zeros(matrix.n_columns),
            len(rows),
        )
        self._used, self._is_stored = 0, np.zeros(matrix.n_columns, bool)

    def _count(self) -> bool:
        X = self.matrix.rows
        self._counts = np.zeros((len(self._shares), self.matrix.n_columns), np.int64)

        def count(share: Share) -> int:
            return sum(not count_entries(X, self._rows, self._counts[share.index], *chunk) for chunk in share)

        return not any(threads.run(count, self._shares))

    def _sum_duplicates(self, n_threads: int) -> None:
        self.matrix = CheckedMatrix(with_duplicates_summed(self.matrix.source), n_threads)
        self._count()

    def require(self, columns: np.ndarray) -> None:
        """Transpose those of `columns` that are new, in one pass over X."""
        new = np.unique(columns[~self._is_stored[columns]])
        if not len(new):
            return
        ends = self._used + self.lengths[new].cumsum()
        self.columns.spans[new] = np.column_stack([ends - self.lengths[new], ends])
        (self._copy_dense if self.matrix.is_dense else self._copy_sparse)(new)
        self._used, self._is_stored[new] = int(ends[-1]), True
        if self._is_centred:
            full, values = new[self.lengths[new] == len(self._rows)], self.columns.values
            sample = (
                self.columns.spans[full, :1] + np.arange(_SAMPLED_ROWS) * len(self._rows) // _SAMPLED_ROWS
            )
            self.columns.offsets[full] = 1 if values is None else np.median(values[sample], axis=1)

    def _copy_dense(self, new: np.ndarray) -> None:
        out = self.columns.values[self._used :][: len(new) * len(self._rows)].reshape(len(new), -1)

        def copy(share: Share) -> None:
            for start, stop in Share(0, share.start, share.stop, max(16, _DENSE_BLOCK_VALUES // len(new))):
                out[:, start:stop] = self.matrix.rows[self._rows[start:stop, None], new].T

        threads.run(copy, self._shares)

    def select(self, columns: np.ndarray) -> Any:
        """X[:, columns], with every row."""
        source = self.matrix.source
        return source.take(columns, axis=1) if self.matrix.is_dense else source[:, columns]

    def gram(self, columns: np.ndarray, h: np.ndarray) -> np.ndarray:
        """A' diag(h) A, for these stored columns (in ascending order) less their offsets."""
        width, offsets = len(columns), self.columns.offsets[columns]
        slots = np.full(self.matrix.n_columns, -1, np.int16)
        slots[columns] = np.arange(width)

        def add(share: Share) -> np.ndarray:
            out, scratch = np.zeros((width, width)), (np.empty(width + 1, np.int16), np.empty(width + 1))
            for start, stop in Share(0, share.start, share.stop, max(1, _GRAM_BLOCK_VALUES // width)):
                if self.matrix.is_dense:
                    part = self.matrix.rows[self._rows[start:stop]].take(columns, axis=1) - offsets
                    part *= np.sqrt(h[start:stop, None])
                    out += part.T @ part
                else:
                    accumulate_gram(
                        self.matrix.rows, self._rows, slots, offsets, h, *scratch, out, start, stop
                    )
            return out

        lower = np.tril(reduce(np.add, threads.run(add, self._shares)))
        return lower + np.tril(lower, -1).T

    def _copy_sparse(self, new: np.ndarray) -> None:
        X, wanted, counts = self.matrix.rows, np.zeros(self.matrix.n_columns, np.uint8), self._counts[:, new]
        wanted[new] = 1
        # A column is transposed once, so its counts can give way to each thread's cursor.
        self._counts[:, new] = self.columns.spans[new, 0] + counts.cumsum(axis=0) - counts

        def copy(share: Share) -> None:
            found = np.empty(len(new) + 1, np.int64)
            for chunk in share:
                transpose(X, self._rows, wanted, self._counts[share.index], self.columns, found, *chunk)

        threads.run(copy, self._shares)
