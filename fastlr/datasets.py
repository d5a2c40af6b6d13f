"""Synthetic problems that behave like real ones, for the demo, benchmarks and tests."""

import numpy as np
import scipy.sparse as sp

_ZIPF_OFFSET = 10  # column j is drawn in proportion to 1 / (j + this)
_SCORE_SPREAD = 12.0  # of the true scores: larger makes the classes easier to tell apart
_BLOCK_ROWS = 1 << 16


def make_sparse_problem(
    n_rows: int, n_columns: int, entries_per_row: float, n_classes: int = 2, seed: int = 0
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return text-like X and labels y that a linear model of X generated.

    Column frequencies follow Zipf's law, row lengths vary, and rows are TF-IDF vectors of unit length.
    """
    rng = np.random.default_rng(seed)
    rarity = np.log(np.arange(n_columns) + _ZIPF_OFFSET)
    positions = rng.permutation(n_columns).astype(np.int32)
    truth = rng.normal(scale=_SCORE_SPREAD, size=(n_columns, n_classes)) * (rarity[0] / rarity[:, None]) ** 2
    truth[positions] = truth.copy()
    blocks, labels = [], []
    for start in range(0, n_rows, _BLOCK_ROWS):
        lengths = 1 + rng.poisson(
            rng.gamma(4, max(entries_per_row - 1, 0) / 4, min(_BLOCK_ROWS, n_rows - start))
        )
        indptr = np.append(0, lengths.cumsum())
        ranks = _ZIPF_OFFSET * ((1 + n_columns / _ZIPF_OFFSET) ** rng.random(indptr[-1]) - 1)
        ranks = np.minimum(ranks.astype(np.intp), n_columns - 1)
        block = sp.csr_matrix((rarity[ranks], positions[ranks], indptr), shape=(len(lengths), n_columns))
        block.sum_duplicates()
        norms = np.sqrt(np.add.reduceat(block.data**2, block.indptr[:-1]))
        block.data /= norms.repeat(np.diff(block.indptr))
        blocks.append(block)
        labels.append((block @ truth + rng.gumbel(size=(len(lengths), n_classes))).argmax(axis=1))
    return sp.vstack(blocks, format="csr"), np.concatenate(labels)
