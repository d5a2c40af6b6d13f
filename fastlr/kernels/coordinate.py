"""Coordinate descent on a quadratic model of the loss, plus l1 |w| + ridge / 2 w^2 for each coefficient.

Arrays over the rows have one padded row for each score, so that a score's coefficients read adjacent memory.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlr.kernels.jit import inline, kernel
from fastlr.kernels.losses import curvatures, loss_and_residuals
from fastlr.kernels.simd import element, lanes, load, maximum, repeat, store, total, where
from fastlr.kernels.tiles import TILE_ROWS
from fastlr.kernels.transposed import column_axpy, column_dot, coupled_axpy, coupled_dot, prefetch_column

_LEAST_COMPLEMENT = 1e-14  # 1 - p is not known any better


class Coordinates(NamedTuple):
    """The model's coefficients. Their columns are centred implicitly, which eliminates the intercept."""

    columns: np.ndarray
    slope: np.ndarray  # of the loss where the model was made, for the centred column
    centre: np.ndarray  # the column's mean, weighted by the curvature
    curvature: np.ndarray
    ridge: np.ndarray  # l2 plus any damping, whose centre is folded into `slope`
    awake: np.ndarray


@inline
def _minimiser(w: float, slope: float, curvature: float, l1: float, l2: float) -> float:
    """The v that minimises slope (v - w) + curvature / 2 (v - w)^2 + l1 |v| + l2 / 2 v^2."""
    pull = curvature * w - slope
    if abs(pull) <= l1:
        return 0.0
    return w - (slope + math.copysign(l1, pull) + l2 * w) / (curvature + l2)


@kernel
def sweep(
    A: Any,
    model: Any,
    order: Any,
    l1: float,
    drowsy: float,
    h: Any,
    u: Any,
    w: Any,
    state: Any,
) -> None:
    """Update each w[order] in turn, for one score whose rows have curvature `h` and have moved by `u`.

    `state` holds h . u and the sum of h. A zero whose slope is below `drowsy` goes to sleep.
    """
    moved = state[0]
    for turn, c in enumerate(order):
        prefetch_column(A, model.columns[order[min(turn + 2, len(order) - 1)]])
        if not model.awake[c]:
            continue
        j, curvature = model.columns[c], model.curvature[c]
        slope = model.slope[c] + column_dot(A, j, h, u) - model.centre[c] * moved
        new = _minimiser(w[c], slope, curvature, l1, model.ridge[c])
        if new != w[c]:
            column_axpy(A, j, new - w[c], u)
            moved += (new - w[c]) * model.centre[c] * state[1]
            w[c] = new
        elif new == 0 and abs(slope) < drowsy:
            model.awake[c] = False
    state[0] = moved


@kernel
def sweep_across_classes(
    A: Any,
    model: Any,
    order: Any,
    scores: Any,
    l1: float,
    weight: Any,
    p: Any,
    change: Any,
    mean: Any,
    w: Any,
) -> None:
    """Like `sweep`, for a few short columns of any classes. The intercepts stay still, so `model` is not centred."""
    for c in order:
        j, own_p, own_change = model.columns[c], p[scores[c]], change[scores[c]]
        slope = model.slope[c] + coupled_dot(A, j, weight, own_p, own_change, mean)
        new = _minimiser(w[c], slope, model.curvature[c], l1, model.ridge[c])
        if new != w[c]:
            coupled_axpy(A, j, new - w[c], own_p, own_change, mean)
            w[c] = new


@inline
def _lead(p: Any, change: Any, mean: Any, h: Any, i: int) -> Any:
    lead = (load(change, i) - load(mean, i)) / maximum(1 - load(p, i), _LEAST_COMPLEMENT)
    return where(load(h, i) > 0, lead, 0)


@kernel
def isolate_class(p: Any, change: Any, mean: Any, h: Any, u: Any) -> float:
    """u = how far one class's scores have moved against the others', where mean = sum_k p_k change_k. Return h . u."""
    moved = repeat(0.0, u)
    for i in range(0, len(u), lanes(u)):
        store(u, i, _lead(p, change, mean, h, i))
        moved += load(h, i) * load(u, i)
    return total(moved)


@kernel
def restore_class(p: Any, change: Any, mean: Any, h: Any, u: Any, shift: float) -> None:
    """Add to `change` what `u + shift` has gained since `isolate_class`, and leave in `u` what `mean` must gain."""
    for i in range(0, len(u), lanes(u)):
        gained = (load(u, i) - _lead(p, change, mean, h, i)) + shift
        store(change, i, load(change, i) + gained)
        store(u, i, load(p, i) * gained)


@kernel
def expand_loss(
    labels: Any,
    weight: Any,
    n_classes: int,
    scores: Any,
    change: Any,
    length: float,
    tiles: Any,
    residual: Any,
    h: Any,
    p: Any,
    start: int,
    stop: int,
) -> float:
    """Return the loss of rows [start, stop) at `scores + length * change`, and write its two derivatives.

    For softmax, write the probabilities too.
    """
    loss, first_tile, second_tile, width = 0.0, tiles[0], tiles[1], tiles[0].size // TILE_ROWS
    for first in range(start, stop, TILE_ROWS):
        count = min(TILE_ROWS, stop - first)
        for k in range(len(scores)):
            for r in range(count):
                at = k * scores.shape[1] + first + r
                z = element(scores, at) + length * element(change, at)
                first_tile.flat[r * width + k] = second_tile.flat[r * width + k] = z
        loss += loss_and_residuals(first_tile, n_classes, labels, weight, first, count)
        curvatures(second_tile, n_classes, weight, first, count)
        for k in range(len(scores)):
            for r in range(count):
                residual[np.uintp(k), np.uintp(first + r)] = element(first_tile, r * width + k)
                h[np.uintp(k), np.uintp(first + r)] = element(second_tile, r * width + k)
            for i in range(first, first + count * (width > 1)):
                share = residual[np.uintp(k), np.uintp(i)] / element(weight, i)
                p[np.uintp(k), np.uintp(i)] = share + (element(labels, i) == k)
    return loss


@kernel
def sweep_matrix(hessian: Any, l1: Any, slope: Any, w: Any) -> int:
    """One sweep for a model with an explicit `hessian`, keeping `slope` current. Count the signs that change."""
    changes = 0
    for c in range(len(w)):
        new = _minimiser(w[c], slope[c], hessian[c, c], l1[c], 0.0)
        if new != w[c]:
            step = new - w[c]
            changes += l1[c] > 0 and np.sign(new) != np.sign(w[c])
            w[c] = new
            for other in range(len(w)):
                slope[np.uintp(other)] += step * hessian[np.uintp(c), np.uintp(other)]
    return changes


@kernel
def remove_from_factor(upper: Any, index: int) -> None:
    """Make the Cholesky factor U (U.T @ U is the matrix) that of the matrix with one row and column of I."""
    size, spare = len(upper), upper[index]
    for row in range(index + 1, size):  # rotate the removed row into those below it
        radius = math.hypot(upper[row, row], spare[row])
        cosine, sine, kept = upper[row, row] / radius, spare[row] / radius, upper[row]
        for column in range(row, size):
            at = np.uintp(column)
            kept[at], spare[at] = cosine * kept[at] + sine * spare[at], cosine * spare[at] - sine * kept[at]
    for other in range(size):
        upper[index, other] = upper[other, index] = other == index
