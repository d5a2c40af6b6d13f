"""The kernels that the rest of fastlr uses. `Backend` documents the functions."""

from typing import Any

import numpy as np

from fastlr.data.matrix import CheckedMatrix
from fastlr.kernels import sgd
from fastlr.kernels.lazy import Iterate
from fastlr.kernels.simd import padded


def rows_of(matrix: CheckedMatrix) -> Any:
    return matrix.rows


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
    width = rows.shape[1] if isinstance(rows, np.ndarray) else 0
    spare = np.empty(padded(width))[:width].reshape(1, width)
    changes = np.zeros((batch_size, *model.sums.shape[1:]))
    return sgd.descend(rows, labels, weight, n_classes, order, steps, model, changes, spare)
