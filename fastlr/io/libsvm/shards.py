"""Read LIBSVM shards on the Dask workers, into one array with one width and one index base."""

import glob
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fastlr.crew import HighLevelGraph, Task, TaskRef, dask, persist
from fastlr.io.libsvm.reader import LibsvmReader, check_base, count_labels
from fastlr.io.streams import FilePath


class Shards(NamedTuple):
    """The rows of every shard, as persisted Dask arrays with one block a file, and what reading them found."""

    X: Any
    y: Any
    zero_based: bool
    label_counts: Counter[float]
    spellings: dict[float, str]


class _Facts(NamedTuple):
    shape: tuple[int, int]
    reader: LibsvmReader  # after reading
    label_counts: Counter[float]


def shard_paths(paths: FilePath | Iterable[FilePath]) -> list[str]:
    """Absolute paths, as workers may have another working folder. A pattern's matches are in natural order."""
    if isinstance(paths, str | os.PathLike):
        pattern = os.path.expanduser(paths)
        matches = (
            [pattern]
            if os.path.isfile(pattern)
            else filter(os.path.isfile, glob.glob(pattern, recursive=True))
        )
        paths = sorted(matches, key=dask.utils.natural_sort_key)
        if not paths:
            raise FileNotFoundError(f"No file matches {pattern}.")
    found = [os.path.abspath(path) for path in paths]
    if not found:
        raise ValueError("The list of shards is empty.")
    return found


def _read(path: str, n_features: int | None, zero_based: bool | None, n_jobs: int | None) -> tuple[Any, ...]:
    reader = LibsvmReader(path, n_features, zero_based, n_jobs, spellings={})
    X, y = reader.read()
    return X, y, _Facts(X.shape, reader, count_labels(y))


def _facts(shard: tuple[Any, ...]) -> _Facts:
    return shard[2]


def _labels(shard: tuple[Any, ...]) -> np.ndarray:
    return shard[1]


def _widen(shard: tuple[Any, ...], width: int, zero_based: bool) -> csr_matrix:
    X, _, facts = shard
    # A shard that lacks index 0 was read as one-based, whatever the others hold.
    indices = X.indices + 1 if zero_based and not facts.reader.zero_based else X.indices
    return csr_matrix((X.data, indices, X.indptr), shape=(X.shape[0], width))


def read_shards(
    paths: Sequence[str], n_features: int | None, zero_based: bool | None, n_jobs: int | None
) -> Shards:
    """Read each file once. If `zero_based` is None, indices count from 0 when any shard holds that index."""
    read = dask.delayed(_read, pure=False)
    shards = persist(*(read(path, n_features, zero_based, n_jobs) for path in paths))
    shapes, readers, counts = zip(*dask.compute(*map(dask.delayed(_facts), shards)), strict=True)
    zero_based = any(reader.zero_based for reader in readers)
    width = max(
        shape[1] + (zero_based and not reader.zero_based and shape[1] > 0)
        for shape, reader in zip(shapes, readers, strict=True)
    )
    rows = tuple(shape[0] for shape in shapes)

    def array(block: Callable[..., Any], chunks: Any, meta: Any, *arguments: Any) -> Any:
        name = f"libsvm{block.__name__}-{uuid.uuid4().hex}"
        keys = [(name, index, 0)[: 1 + meta.ndim] for index in range(len(shards))]
        graph: dict[Any, Task] = {
            key: Task(key, block, TaskRef(shard.key), *arguments)
            for key, shard in zip(keys, shards, strict=True)
        }
        return dask.array.Array(HighLevelGraph.from_collections(name, graph, shards), name, chunks, meta=meta)

    X, y = persist(
        array(_widen, (rows, (width,)), csr_matrix((0, 0)), width, zero_based),
        array(_labels, (rows,), np.empty(0)),
    )
    spellings = {label: text for reader in reversed(readers) for label, text in reader.spellings.items()}
    for reader in readers:
        reader.warn_of_unseen()
    return Shards(X, y, zero_based, sum(counts, Counter()), spellings)


def load_libsvm_shards(
    paths: FilePath | Iterable[FilePath],
    n_features: int | None = None,
    *,
    zero_based: bool = False,
    n_jobs: int | None = None,
) -> tuple[Any, Any]:
    """Read LIBSVM files in parallel into Dask arrays X and y, with one block a file, held by the workers.

    `paths` is a pattern such as "part-*.svm", which is matched here, or a list of paths that the workers can
    open. The other arguments are those of `load_libsvm`, and apply to every file.
    """
    return read_shards(shard_paths(paths), n_features, check_base(zero_based), n_jobs)[:2]
