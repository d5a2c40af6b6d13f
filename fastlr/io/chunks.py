"""Join and shuffle chunks of rows."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from scipy.sparse import issparse, vstack

Chunks = Iterator[tuple[Any, Any]]
SLICES = 64  # of each chunk: more mix the rows better, and make each read of the disk shorter


def stack(chunks: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    """One `(X, y)` from several. X may be dense or CSR, and y may be None."""
    if len(chunks) == 1:
        return chunks[0]
    matrices, labels = zip(*chunks, strict=True)
    X = vstack(matrices, "csr") if issparse(matrices[0]) else np.concatenate(matrices)
    return X, None if labels[0] is None else np.concatenate(labels)


class ShuffledChunks:
    """Each pass gives chunks of the original size, made of random rows from all over the stream.

    Descent would fail on a file sorted by label. The rows wait in `scratch`, a private temporary file, which
    also spares parsing them again.
    """

    def __init__(self, chunks: Iterable[tuple[Any, np.ndarray]], scratch: BinaryIO, seed: int) -> None:
        self._scratch, self._random = scratch, np.random.default_rng(seed)
        offsets = []
        for X, y in chunks:
            for rows in np.array_split(self._random.permutation(len(y)), SLICES):
                offsets.append(scratch.tell())
                pickle.dump((X[rows], y[rows]), scratch, pickle.HIGHEST_PROTOCOL)
        self._offsets = np.reshape(offsets, (-1, SLICES)).T

    def __iter__(self) -> Iterator[tuple[Any, np.ndarray]]:
        # Each round takes one slice of every chunk.
        rounds = self._random.permuted(self._random.permutation(self._offsets), axis=1)
        for offsets in rounds.reshape(-1, SLICES):
            X, y = stack([self._read(offset) for offset in offsets])
            if len(y):
                yield X, y

    def _read(self, offset: int) -> tuple[Any, np.ndarray]:
        self._scratch.seek(offset)
        return pickle.load(self._scratch)
