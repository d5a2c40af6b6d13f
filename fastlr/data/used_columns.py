"""Leave out the columns that sparse rows never use, as most of a hashed matrix's are."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlr.data.matrix import CheckedMatrix, read_only
from fastlr.kernels.narrowing import WORD_BITS, count_before, mark_columns, renumber
from fastlr.kernels.rows import Csr

# With fewer columns, or more entries for each coefficient, visiting them all is quicker than leaving some out.
_FEWEST_COLUMNS, _MOST_ENTRIES_PER_COEFFICIENT = 1 << 13, 2


def is_wide(matrix: CheckedMatrix, n_scores: int = 1) -> bool:
    """Whether the rows are worth narrowing."""
    spare_coefficients = (matrix.n_columns - _FEWEST_COLUMNS) * n_scores
    return not matrix.is_dense and matrix.n_entries < _MOST_ENTRIES_PER_COEFFICIENT * spare_coefficients


class UsedColumns:
    """The columns of a sparse matrix that hold an entry, or are `kept` regardless. There are `count` of them."""

    def __init__(self, matrix: CheckedMatrix, kept: Any = ()) -> None:
        self._matrix, self._indices = matrix, matrix.rows.indices[: matrix.n_entries]
        self._kept = np.array([0, *kept]).clip(0, matrix.n_columns - 1)  # no matrix is without columns
        self._words = np.zeros(-(-matrix.n_columns // WORD_BITS), np.uint64)
        mark_columns(self._indices, self._words)
        mark_columns(self._kept, self._words)
        self._counts = np.empty(len(self._words), np.intp)
        self.count = count_before(self._words, self._counts)

    def narrow(self) -> tuple[CheckedMatrix, np.ndarray]:
        """A matrix of these columns alone, which shares the values, and their rows in a solver's coefficients.

        The last of those is the intercept's.
        """
        whole, ranks, rows = self._matrix, np.empty_like(self._indices), np.empty(self.count + 1, np.intp)
        rows[-1] = whole.n_columns
        renumber(self._indices, self._words, self._counts, rows, ranks)
        renumber(self._kept, self._words, self._counts, rows, np.empty_like(self._kept))
        stored, indptr = slice(whole.n_entries), whole.rows.indptr
        matrix = copy.copy(whole)  # the rows need no second check
        matrix.source = sp.csr_array((whole.source.data[stored], ranks, indptr), (whole.n_rows, self.count))
        values = None if whole.rows.data is None else whole.rows.data[stored]
        matrix.rows, matrix.n_columns = Csr(values, read_only(ranks), indptr), self.count
        return matrix, rows
