"""The compared kernels in Cython: the arguments of `_compiled.pyx`. `Backend` documents the functions."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from fastlr.backends.parallel import in_parallel, sum_gradients
from fastlr.data.matrix import Matrix, Share
from fastlr.kernels.lazy import Iterate
from fastlr.kernels.simd import aligned_zeros, padded

try:
    _compiled = import_module("fastlr.backends._compiled")
except ImportError as error:
    raise ImportError(
        "backend='cython' needs fastlr's compiled extension, which was not built or cannot be loaded "
        f"({error}). It is left out when fastlr is installed without a C compiler. Install one, then run "
        "`pip install --force-reinstall --no-deps .` in fastlr's source folder; or use backend='numba'."
    ) from error

_NO_INDICES = np.empty(0, np.int32)


def sigmoid(z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    in_parallel(partial(_compiled.sigmoid, z, out), len(z), 1, n_jobs)


def softmax(kind: int, Z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    in_parallel(partial(_compiled.softmax, Z, out, kind), len(Z), Z.shape[1], n_jobs)


def rows_of(matrix: Matrix) -> Any:
    """(values, indices, indptr, columns, whether all values are 1), in the types that were compiled."""
    if matrix.is_dense:
        return matrix.rows.reshape(-1), _NO_INDICES, _NO_INDICES, matrix.n_columns, False
    values, indices, indptr = matrix.rows
    if values is None:
        values = np.ones(np.diff(indptr).max())  # every row reads these
    elif values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    if not indices.dtype == indptr.dtype == np.int32:
        indices, indptr = indices.astype(np.int64, copy=False), indptr.astype(np.int64, copy=False)
    return values, indices, indptr, matrix.n_columns, matrix.rows.data is None


def loss_and_gradient(
    matrix: Matrix, labels: np.ndarray, weight: np.ndarray, coef: np.ndarray, n_threads: int
) -> tuple[float, np.ndarray]:
    n_scores, rows = coef.shape[1], rows_of(matrix)
    width = 1 if n_scores == 1 else padded(n_scores)
    if width != n_scores:
        unpadded, coef = coef, aligned_zeros((len(coef), width))
        coef[:, :n_scores] = unpadded

    def add(share: Share, sums: np.ndarray) -> float:
        arguments = (*rows, labels, weight, max(2, n_scores), coef, sums)
        return sum(_compiled.add_gradient(*arguments, *chunk) for chunk in share)

    return sum_gradients(add, matrix, n_scores, n_threads)


def descend(
    rows: Any,
    labels: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    order: np.ndarray,
    batch_size: int,
    steps: np.ndarray,
    model: Iterate,
) -> float:
    centred, means = None, None
    if model.centre is not None:
        is_dense = isinstance(model.centre, np.ndarray)
        centred, means = (None, model.centre[0]) if is_dense else (model.centre.indices, model.centre.data)
    arrays = (
        model.sums.reshape(len(model.sums), -1),
        model.intercept,
        model.clock,
        model.inertia,
        centred,
        means,
    )
    numbers = (model.intercept_inertia, model.l1, model.l2)
    order = order.astype(np.intp, copy=False)
    return _compiled.descend(*rows, labels, weight, n_classes, order, batch_size, steps, *arrays, *numbers)
