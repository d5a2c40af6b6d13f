"""The logistic and softmax losses, their derivatives and their probabilities, on a tile of scores.

Each function overwrites the first `count` rows of the tile. `labels` and `weight` hold every row, and the
tile's first row is row `start`. Quantities near zero are never formed as 1 - p, so they keep their precision.
"""

import math
from typing import Any

import numpy as np

from fastlr.kernels.elementary import exp_nonpositive, log1p_unit
from fastlr.kernels.jit import by_type, inline
from fastlr.kernels.simd import (
    absolute,
    element,
    lane_numbers,
    lanes,
    largest,
    load,
    load_as,
    maximum,
    minimum,
    repeat,
    store,
    total,
    where,
)


@inline
def sigmoid(z: Any) -> Any:
    """1 / (1 + exp(-z)) in each lane."""
    small = exp_nonpositive(0 - absolute(z))
    return where(z < 0, small, 1) / (1 + small)


@inline
def softplus(z: Any) -> Any:
    """log(1 + exp(z)) in each lane."""
    return maximum(0, z) + log1p_unit(exp_nonpositive(0 - absolute(z)))


@inline
def _class_scores(tile: Any, slot: int, k: int, n_classes: int) -> Any:
    return where(lane_numbers(tile) < n_classes - k, load(tile, slot * tile.shape[1] + k), -np.inf)


@inline
def exponentiate(tile: Any, slot: int, n_classes: int, out: Any, out_slot: int) -> tuple[float, float]:
    """out[out_slot] = exp(tile[slot] - top), with zeros in the padding.

    Return the top score, and the sum of the exponentials less 1, which is the top score's own.
    """
    width = tile.shape[1]
    tops = repeat(-np.inf, tile)
    for k in range(0, width, lanes(tile)):
        tops = maximum(_class_scores(tile, slot, k, n_classes), tops)
    top = largest(tops)
    ties = rest = repeat(0.0, tile)
    for k in range(0, width, lanes(tile)):
        z = _class_scores(tile, slot, k, n_classes)
        below_top = where(z == top, 0, exp_nonpositive(z - top))
        at_top = where(z == top, 1, 0)
        store(out, out_slot * width + k, below_top + at_top)
        rest += below_top
        ties += at_top
    return np.float64(top), np.float64(total(rest)) + (total(ties) - 1.0)


@inline
def scale_row(tile: Any, slot: int, factor: float) -> None:
    """tile[slot] *= factor."""
    for position in range(slot * tile.shape[1], (slot + 1) * tile.shape[1], lanes(tile)):
        store(tile, position, load(tile, position) * factor)


@by_type
def loss_and_residuals(tile: Any, n_classes: Any, labels: Any, weight: Any, start: Any, count: Any) -> Any:
    """Replace scores by weight * (p - y), the loss's derivative in them. Return the weighted loss."""

    def logistic(tile: Any, n_classes: int, labels: Any, weight: Any, start: int, count: int) -> float:
        loss = repeat(0.0, tile)
        for r in range(0, count, lanes(tile)):
            row_weight = load_as(weight, start + r, count - r, tile)
            toward_error = 1 - 2 * load_as(labels, start + r, count - r, tile)
            error = where(row_weight > 0, toward_error * load(tile, r), 0)
            loss += row_weight * softplus(error)
            store(tile, r, row_weight * toward_error * sigmoid(error))
        return np.float64(total(loss))

    def softmax(tile: Any, n_classes: int, labels: Any, weight: Any, start: int, count: int) -> float:
        loss = 0.0
        for slot in range(count):
            label, row_weight = np.uintp(element(labels, start + slot)), element(weight, start + slot)
            own_score = tile[slot, label]
            top, rest = exponentiate(tile, slot, n_classes, tile, slot)
            others = (1.0 - tile[slot, label]) + rest
            loss += row_weight * ((top - own_score) + math.log1p(rest))
            scale_row(tile, slot, row_weight / (1 + rest))
            tile[slot, label] = -others * row_weight / (1 + rest)
        return loss

    return logistic if tile.ndim == 1 else softmax


@by_type
def curvatures(tile: Any, n_classes: Any, weight: Any, start: Any, count: Any) -> Any:
    """Replace scores by weight * p * (1 - p), the loss's second derivative in each of them."""

    def logistic(tile: Any, n_classes: int, weight: Any, start: int, count: int) -> None:
        for r in range(0, count, lanes(tile)):
            small = exp_nonpositive(0 - absolute(load(tile, r)))
            store(tile, r, load_as(weight, start + r, count - r, tile) * small / ((1 + small) * (1 + small)))

    def softmax(tile: Any, n_classes: int, weight: Any, start: int, count: int) -> None:
        for slot in range(count):
            _, rest = exponentiate(tile, slot, n_classes, tile, slot)
            factor = element(weight, start + slot) / (1 + rest) ** 2
            for position in range(slot * tile.shape[1], (slot + 1) * tile.shape[1], lanes(tile)):
                e = load(tile, position)
                store(tile, position, factor * e * ((1 - e) + rest))

    return logistic if tile.ndim == 1 else softmax


@inline
def relative_changes(tile: Any, change: Any, slot: int, n_classes: int, label: int) -> None:
    """Replace a row's scores by p, and a change v in them by v - p . v, the first-order change in log(p)."""
    _, rest = exponentiate(tile, slot, n_classes, tile, slot)
    scale_row(tile, slot, 1 / (1 + rest))
    positions = range(slot * tile.shape[1], (slot + 1) * tile.shape[1], lanes(tile))
    own = change[slot, label]  # measured from the label's, which usually holds nearly all the probability
    weighted = repeat(0.0, tile)
    for position in positions:
        weighted += load(tile, position) * (load(change, position) - own)
    mean = total(weighted)
    for position in positions:
        store(change, position, (load(change, position) - own) - mean)


@by_type
def residual_changes(
    tile: Any, change: Any, n_classes: Any, labels: Any, weight: Any, start: Any, count: Any
) -> Any:
    """Replace scores by the loss's Hessian in them times `change`, a tile that is overwritten too."""

    def logistic(
        tile: Any, change: Any, n_classes: int, labels: Any, weight: Any, start: int, count: int
    ) -> None:
        curvatures(tile, n_classes, weight, start, count)
        for r in range(0, count, lanes(tile)):
            store(tile, r, load(tile, r) * load(change, r))

    def softmax(
        tile: Any, change: Any, n_classes: int, labels: Any, weight: Any, start: int, count: int
    ) -> None:
        for slot in range(count):
            relative_changes(tile, change, slot, n_classes, element(labels, start + slot))
            for position in range(slot * tile.shape[1], (slot + 1) * tile.shape[1], lanes(tile)):
                store(
                    tile,
                    position,
                    element(weight, start + slot) * load(tile, position) * load(change, position),
                )

    return logistic if tile.ndim == 1 else softmax


@by_type
def overdraft(tile: Any, change: Any, slot: Any, n_classes: Any, label: Any, allowed: Any) -> Any:
    """How much probability one row's `change` removes, to first order, beyond the `allowed` share of each."""

    def logistic(tile: Any, change: Any, slot: int, n_classes: int, label: int, allowed: float) -> float:
        if abs(change[slot]) <= allowed:
            return 0.0
        toward_change = tile[slot] if change[slot] > 0 else -tile[slot]
        losing, gaining = 1 / (1 + math.exp(toward_change)), 1 / (1 + math.exp(-toward_change))
        return losing * max(abs(change[slot]) * gaining - allowed, 0.0)

    def softmax(tile: Any, change: Any, slot: int, n_classes: int, label: int, allowed: float) -> float:
        relative_changes(tile, change, slot, n_classes, label)
        excess = repeat(0.0, tile)
        for position in range(slot * tile.shape[1], (slot + 1) * tile.shape[1], lanes(tile)):
            excess -= load(tile, position) * minimum(load(change, position) + allowed, 0)
        return total(excess)

    return logistic if tile.ndim == 1 else softmax
