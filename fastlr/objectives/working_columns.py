"""Products with the columns of a working set, on threads."""

from itertools import pairwise

import numpy as np

from fastlr import threads
from fastlr.data.columns import ColumnStore
from fastlr.kernels.transposed import add_columns, column_moments

THREAD_ENTRIES = 1 << 16  # fewer are done sooner than another thread can be woken
_CHUNK_ENTRIES = 1 << 24  # between checks for Ctrl-C


def cut(items: np.ndarray, lengths: np.ndarray, least: int = 1) -> list[np.ndarray]:
    """Cut `items` into `least` or more short runs, with about equal sums of `lengths[items]`."""
    ends = lengths[items].cumsum()
    total = int(ends[-1]) if len(ends) else 0
    count = max(least, 1 + total // _CHUNK_ENTRIES)
    return np.split(items, ends.searchsorted(np.arange(1, count) * total / count)) if count > 1 else [items]


class WorkingColumns:
    """The working coefficients' flat `positions`, `columns` and `scores`, sorted by score and then by column."""

    def __init__(self, store: ColumnStore, positions: np.ndarray, n_scores: int, n_threads: int) -> None:
        self.positions = positions[(positions % n_scores).argsort(kind="stable")]
        self.columns, self.scores = np.divmod(self.positions, n_scores)
        store.require(self.columns)
        self.store, self.lengths = store, store.lengths[self.columns]
        self.offsets = store.columns.offsets[self.columns]
        self.of_score = [np.arange(*span) for span in pairwise(self.scores.searchsorted(range(n_scores + 1)))]
        self.n_threads = max(1, min(n_threads, int(self.lengths.sum()) // THREAD_ENTRIES))
        self._pieces = [cut(own, self.lengths, -(-self.n_threads // n_scores)) for own in self.of_score]

    def sum_by_score(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.scores, values, len(self.of_score)).astype(float)

    def add(self, pieces: list[np.ndarray], factors: np.ndarray, out: np.ndarray) -> None:
        """Add the columns of the coefficients in `pieces`, times their `factors`, to one score's `out`."""
        for piece in pieces:
            threads.checkpoint()
            add_columns(self.store.columns, self.columns, piece, factors, out)

    def multiply(self, w: np.ndarray, intercept: np.ndarray, out: np.ndarray) -> None:
        """Write the scores that these coefficients give."""

        def fill(score: int) -> None:
            out[score] = intercept[score]
            self.add(self._pieces[score], w, out[score])

        threads.run_each(fill, range(len(out)), self.n_threads)

    def moments(self, residual: np.ndarray, h: np.ndarray) -> np.ndarray:
        """See `column_moments`."""
        out = np.empty((4, len(self.columns)))

        def fill(task: tuple[int, np.ndarray]) -> None:
            score, piece = task
            column_moments(self.store.columns, self.columns, piece, residual[score], h[score], out)

        tasks = [(score, piece) for score, pieces in enumerate(self._pieces) for piece in pieces]
        threads.run_each(fill, tasks, self.n_threads)
        return out
