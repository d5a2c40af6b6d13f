"""The loop of stochastic gradient descent. `lazy` explains how the coefficients are kept."""

import math
from typing import Any

from fastlr.kernels.jit import by_type, kernel
from fastlr.kernels.lazy import SHRINK, THRESHOLD, Iterate, add_row, scale_slot, score_row
from fastlr.kernels.losses import loss_and_residuals, scale_row
from fastlr.kernels.rows import prefetch_row_span
from fastlr.kernels.simd import element, lanes, load, prefetch, store

# How many rows ahead in the shuffled order to fetch a row's label, its entries, and their coefficients.
_LABEL_LEAD, _ROW_LEAD, _COEF_LEAD = 32, 10, 2
_LARGEST_PRODUCT = 1e300


@by_type
def _to_change(
    scores: Any, slot: Any, intercept: Any, n_classes: Any, labels: Any, weight: Any, i: Any, step: Any
) -> Any:
    """Replace row i's scores, which lack the intercept, by -step * weight * (p - y).

    Return a and b, such that its weighted loss is a + log(b): one logarithm then serves hundreds of rows.
    """

    def logistic(
        scores: Any, slot: int, intercept: Any, n_classes: int, labels: Any, weight: Any, i: int, step: float
    ) -> tuple[float, float]:
        toward_error = 1.0 - 2.0 * element(labels, i)
        error = toward_error * (scores[slot] + intercept[0])
        small = math.exp(-abs(error))
        scores[slot] = -step * element(weight, i) * toward_error * (small if error < 0 else 1.0) / (1 + small)
        if element(weight, i) == 1:
            return max(error, 0.0), 1 + small
        return element(weight, i) * (max(error, 0.0) + math.log(1 + small)), 1.0

    def softmax(
        scores: Any, slot: int, intercept: Any, n_classes: int, labels: Any, weight: Any, i: int, step: float
    ) -> tuple[float, float]:
        tile = scores[slot:]
        for k in range(0, len(intercept), lanes(tile)):
            store(tile, k, load(tile, k) + load(intercept, k))
        loss = loss_and_residuals(tile, n_classes, labels, weight, i, 1)
        scale_row(tile, 0, -step)
        return loss, 1.0

    return logistic if scores.ndim == 1 else softmax


@by_type
def _add_to_intercept(changes: Any, slot: Any, rate: Any, intercept: Any) -> Any:
    def one(changes: Any, slot: int, rate: float, intercept: Any) -> None:
        intercept[0] += rate * changes[slot]

    def several(changes: Any, slot: int, rate: float, intercept: Any) -> None:
        for k in range(0, len(intercept), lanes(intercept)):
            store(intercept, k, load(intercept, k) + rate * load(changes, slot * len(intercept) + k))

    return one if changes.ndim == 1 else several


@kernel
def descend(
    X: Any,
    labels: Any,
    weight: Any,
    n_classes: int,
    order: Any,
    steps: Any,
    model: Iterate,
    changes: Any,
    spare: Any,
) -> float:
    """Take one of `steps` for each batch of rows in `order`. Return the rows' weighted loss before their steps.

    The length of `changes`, which is zeroed scratch space shaped like `sums`, is the batch size. `spare` is
    scratch for one dense row.
    """
    loss, product, last, batch_size = 0.0, 1.0, len(order) - 1, len(changes)
    for batch in range(len(steps)):
        step, first = element(steps, batch), batch * batch_size
        count = min(batch_size, len(order) - first)
        for slot in range(count):
            far = element(order, min(first + slot + _LABEL_LEAD, last))
            prefetch_row_span(X, far)
            prefetch(labels, far)
            prefetch(weight, far)
            i, near = element(order, first + slot), element(order, min(first + slot + _ROW_LEAD, last))
            ahead = element(order, min(first + slot + _COEF_LEAD, last)), near
            score_row(X, i, ahead, model, spare, changes, slot)
            term, factor = _to_change(changes, slot, model.intercept, n_classes, labels, weight, i, step)
            loss, product = loss + term, product * factor
            if product > _LARGEST_PRODUCT:
                loss, product = loss + math.log(product), 1.0
        intercept_rate = 1 / (model.intercept_inertia + model.clock[SHRINK])
        for slot in range(count):
            _add_to_intercept(changes, slot, intercept_rate, model.intercept)
            add_row(X, element(order, first + slot), model, spare, count == 1, changes, slot)
            scale_slot(changes, slot, 0.0)
        model.clock[SHRINK] += step * count * model.l2
        model.clock[THRESHOLD] += step * count * model.l1
    return loss + math.log(product)
