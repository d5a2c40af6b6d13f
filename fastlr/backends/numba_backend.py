"""The kernels that the rest of fastlr uses. `Backend` documents the functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlr.backends.parallel import in_parallel, sum_gradients
from fastlr.data.matrix import Matrix, Share, read_only
from fastlr.kernels import passes, pointwise, sgd
from fastlr.kernels.lazy import Iterate
from fastlr.kernels.simd import padded
from fastlr.kernels.tiles import new_tiles
from fastlr.objectives.scores import weights_and_intercept


def sigmoid(z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    in_parallel(partial(pointwise.sigmoid_range, z, out), len(z), 1, n_jobs)


def softmax(kind: int, Z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
    def fill(start: int, stop: int) -> None:
        pointwise.softmax_rows(kind, Z, pointwise.new_tile(Z.shape[1]), out.reshape(-1), start, stop)

    in_parallel(fill, len(Z), Z.shape[1], n_jobs)


def loss_and_gradient(
    matrix: Matrix, labels: np.ndarray, weight: np.ndarray, coef: np.ndarray, n_threads: int
) -> tuple[float, np.ndarray]:
    n_scores = coef.shape[1]
    problem = (
        matrix.rows,
        read_only(labels),
        read_only(weight),
        max(2, n_scores),
        *weights_and_intercept(coef),
    )
    no_scores = np.empty(0 if n_scores == 1 else (0, n_scores))
    accumulate: Callable[..., float] = passes.accumulate_loss

    def add(share: Share, sums: np.ndarray) -> float:
        scratch = (new_tiles(1, n_scores)[0], sums[:, 0] if n_scores == 1 else sums, no_scores)
        return sum(accumulate(*problem, *scratch, True, *chunk) for chunk in share)

    return sum_gradients(add, matrix, n_scores, n_threads)


def rows_of(matrix: Matrix) -> Any:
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
