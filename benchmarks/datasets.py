"""Every benchmark's data, as float64 rows (an ndarray or a CSR matrix) and class numbers from 0."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import fastlr

Data = tuple[Any, np.ndarray]

# Rows, columns, entries in a row, classes.
SYNTHETIC = {"synthetic": (100_000, 200_000, 40, 2), "synthetic_softmax": (40_000, 50_000, 25, 12)}
BUNDLED = ("iris", "breast_cancer", "digits")
REAL = ("imdb", "flights", "wordnet", "fashion_mnist", "adult")


def cache_folder() -> Path:
    """Return where the real sets are kept once built."""
    return Path(os.environ.get("FASTLR_DATA", "~/.cache/fastlr/data")).expanduser()


def load(source: str) -> Data:
    """Return a named set, building it first if need be, or the contents of an .npz or LIBSVM file."""
    if source in SYNTHETIC:
        return _standard_form(*import_module("fastlr.datasets").make_sparse_problem(*SYNTHETIC[source]))
    if source in BUNDLED:
        return _standard_form(*getattr(import_module("sklearn.datasets"), f"load_{source}")(return_X_y=True))
    path = cache_folder() / f"{source}.npz" if source in REAL else Path(source)
    if source in REAL and not path.exists():
        save(path, *getattr(import_module("benchmarks.real_sets"), source)())
    return _standard_form(*(_read_npz(path) if path.suffix.lower() == ".npz" else fastlr.load_libsvm(path)))


def save(path: Path, X: Any, y: Any) -> None:
    """Write an .npz file that `load` reads. An interrupted write leaves no file of that name."""
    X, y = _standard_form(X, y)
    parts = ("data", "indices", "indptr", "shape")
    arrays = {part: getattr(X, part) for part in parts} if sp.issparse(X) else {"X": X}
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part.npz")
    np.savez(unfinished, y=y, **arrays)
    unfinished.replace(path)


def _read_npz(path: Path) -> Data:
    with np.load(path) as arrays:
        if {"X", "y"} <= set(arrays):
            return arrays["X"], arrays["y"]
        if {"data", "indices", "indptr", "shape", "y"} <= set(arrays):
            X = sp.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"]))
            X.check_format(full_check=True)
            return X, arrays["y"]
        raise ValueError(
            f"expected the arrays y and either X or CSR's data, indices, indptr, shape; found {list(arrays)}"
        )


def _standard_form(X: Any, y: Any) -> Data:
    if sp.issparse(X):
        X = sp.csr_matrix(X, dtype=np.float64)
        X.sum_duplicates()
    else:
        X = np.ascontiguousarray(X, dtype=np.float64)
    y = np.ravel(y)
    if X.ndim != 2 or X.shape[0] != len(y):
        raise ValueError(f"expected one row for each of the {len(y)} labels, but X has shape {X.shape}")
    return X, np.unique(y, return_inverse=True)[1]
