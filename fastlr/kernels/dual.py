"""Dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), with the intercept as one more feature.

Row i keeps a guess r_i of its residual p_i - y_i, and the coefficients are -C * sum_i weight_i x_i r_i.
Visiting a row maximises the dual objective over r_i. With q = C * weight_i * |x_i|^2 and the row's scores z,
that means finding the scores u = z - q (r(u) - r_i) that the row will have afterwards.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlr.kernels.elementary import log_positive
from fastlr.kernels.jit import by_type, inline, kernel
from fastlr.kernels.losses import exponentiate
from fastlr.kernels.rows import (
    prefetch_coefficients,
    prefetch_row,
    prefetch_row_span,
    prefetch_span,
    row_axpy,
    row_dot,
    row_outer,
    row_scores,
    row_span,
)
from fastlr.kernels.simd import (
    absolute,
    element,
    lane_numbers,
    lanes,
    largest,
    load,
    load_as,
    maximum,
    prefetch,
    repeat,
    store,
    total,
    where,
)

# How many rows ahead in the shuffled order to fetch a row's state, its entries, and their coefficients.
_STATE_LEAD, _ROW_LEAD, _COEF_LEAD = 24, 8, 2
# A Newton step shorter than this is applied to the probabilities linearly, which saves an exponential.
_LINEAR_STEP = 0.7
_LONGEST_STEP = 2.0  # beyond this the quadratic model of a softmax is not trusted
_MAX_ROW_STEPS = 40
_SCORES, _TRIAL, _EXPONENTIALS, _DAMPING, _STEP = range(5)  # the rows of the softmax scratch tile


class Rates(NamedTuple):
    """The constants of one epoch."""

    C: float  # times the damping, when several threads work on copies
    intercept_norm: float  # the squared size of the intercept's feature
    relaxation: float  # above 1, each step deliberately overshoots
    negligible: float  # a row whose own duality gap is below this is not worth writing back


@inline
def _solve_logistic(error_score: float, old: float, q: float) -> float:
    """The probability a of the wrong class that solves logit(a) = error_score - q (a - old)."""
    u, low, high = error_score, error_score - q * (1 - old), error_score + q * old
    for _ in range(_MAX_ROW_STEPS):
        a = 1 / (1 + math.exp(-u))
        slope = a * (1 - a)
        step = (error_score - u - q * (a - old)) / (1 + q * slope)
        if abs(step) < _LINEAR_STEP:
            return a + slope * step
        low, high = (u, high) if step > 0 else (low, u)
        u = u + step if abs(step) < (high - low) / 2 else (low + high) / 2
    return old


@inline
def _solve_softmax(tile: Any, n_classes: int, label: int, residuals: Any, i: int, q: float) -> bool:
    """Newton's method for the new scores; the Hessian is diagonal plus rank one.

    If it converges, leave the wrong classes' new probabilities in tile[_STEP].
    """
    width = tile.shape[1]
    for k in range(0, width, lanes(tile)):
        store(tile, _TRIAL * width + k, load(tile, _SCORES * width + k))
    for _ in range(_MAX_ROW_STEPS):
        _, rest = exponentiate(tile, _TRIAL, n_classes, tile, _EXPONENTIALS)
        normaliser = 1 / (1 + rest)
        step_sum = damping_sum = repeat(0.0, tile)
        for k in range(0, width, lanes(tile)):
            p = load(tile, _EXPONENTIALS * width + k) * normaliser
            change = p - where(lane_numbers(tile) == label - k, 1, 0) - load(residuals, i * width + k)
            damping = 1 / (1 + q * p)
            step = (load(tile, _SCORES * width + k) - load(tile, _TRIAL * width + k) - q * change) * damping
            store(tile, _DAMPING * width + k, damping)
            store(tile, _STEP * width + k, step)
            step_sum += p * step
            damping_sum += p * damping
        shift = total(step_sum) / total(damping_sum)
        longest = repeat(0.0, tile)
        for k in range(0, width, lanes(tile)):
            step = load(tile, _STEP * width + k) - shift * load(tile, _DAMPING * width + k)
            step = where(lane_numbers(tile) < n_classes - k, step, 0)
            store(tile, _STEP * width + k, step)
            longest = maximum(absolute(step), longest)
        length = largest(longest)
        if length < _LINEAR_STEP:
            for k in range(0, width, lanes(tile)):
                p = load(tile, _EXPONENTIALS * width + k) * normaliser * (1 + load(tile, _STEP * width + k))
                store(tile, _STEP * width + k, where(lane_numbers(tile) == label - k, 0, p))
            return True
        for k in range(0, width, lanes(tile)):
            step = load(tile, _STEP * width + k) * min(1.0, _LONGEST_STEP / length)
            store(tile, _TRIAL * width + k, load(tile, _TRIAL * width + k) + step)
    return False


@by_type
def _visit(
    X: Any,
    i: Any,
    upcoming: Any,
    label: Any,
    n_classes: Any,
    rate: Any,
    q: Any,
    rates: Any,
    residuals: Any,
    coef: Any,
    intercept: Any,
    tile: Any,
) -> Any:
    """Update row i's residuals, the coefficients by -rate * x_i times their change, and the intercept."""

    def logistic(
        X: Any,
        i: int,
        upcoming: int,
        label: int,
        n_classes: int,
        rate: float,
        q: float,
        rates: Rates,
        residuals: Any,
        coef: Any,
        intercept: Any,
        tile: Any,
    ) -> None:
        toward_error = 1.0 - 2.0 * label
        old = element(residuals, i)
        score = row_dot(X, i, coef, row_span(X, upcoming)[0] - row_span(X, i)[0]) + intercept[0]
        new = toward_error * _solve_logistic(toward_error * score, toward_error * old, q)
        wrong = max(abs(old), abs(new))
        curvature = wrong * (1 - wrong)
        if ((new - old) * (1 + q * curvature)) ** 2 < 2 * curvature * rates.negligible:
            return
        residuals[np.uintp(i)] = new
        row_axpy(X, i, rate * (old - new), coef, None)
        intercept[0] += rate * rates.intercept_norm * (old - new)

    def softmax(
        X: Any,
        i: int,
        upcoming: int,
        label: int,
        n_classes: int,
        rate: float,
        q: float,
        rates: Rates,
        residuals: Any,
        coef: Any,
        intercept: Any,
        tile: Any,
    ) -> None:
        width = tile.shape[1]
        row_scores(X, i, coef, intercept, tile, _SCORES)
        prefetch_coefficients(X, upcoming, coef)
        if not _solve_softmax(tile, n_classes, label, residuals, i, q):
            return
        wrong = repeat(0.0, tile)
        for k in range(0, width, lanes(tile)):
            wrong += load(tile, _STEP * width + k)
        own = -total(wrong)
        for k in range(0, width, lanes(tile)):
            new = where(lane_numbers(tile) == label - k, own, load(tile, _STEP * width + k))
            decrease = load(residuals, i * width + k) - new
            store(residuals, i * width + k, new)
            store(tile, _STEP * width + k, rate * decrease)
            store(intercept, k, load(intercept, k) + rate * rates.intercept_norm * decrease)
        row_outer(X, i, tile, _STEP, coef, None)

    return logistic if coef.ndim == 1 else softmax


@kernel
def ascend(
    X: Any,
    labels: Any,
    weight: Any,
    squared_norms: Any,
    n_classes: int,
    order: Any,
    rates: Rates,
    residuals: Any,
    coef: Any,
    intercept: Any,
    tile: Any,
) -> None:
    """Visit the rows in `order`, updating `residuals`, `coef` and `intercept`."""
    width, last = residuals.size // len(residuals), len(order) - 1
    for t in range(len(order)):
        far = element(order, min(t + _STATE_LEAD, last))
        prefetch_row_span(X, far)
        prefetch(labels, far)
        prefetch(weight, far)
        prefetch(squared_norms, far)
        near = element(order, min(t + _ROW_LEAD, last))
        prefetch_row(X, near)
        prefetch_span(residuals, near * width, (near + 1) * width)

        i, upcoming = element(order, t), element(order, min(t + _COEF_LEAD, last))
        rate = rates.C * element(weight, i)
        q = rate * (element(squared_norms, i) + rates.intercept_norm) / rates.relaxation
        label = element(labels, i)
        _visit(X, i, upcoming, label, n_classes, rate, q, rates, residuals, coef, intercept, tile)


@by_type
def _add_dual_terms(residuals: Any, weight: Any, sums: Any, curvatures: Any, start: Any, stop: Any) -> Any:
    def logistic(residuals: Any, weight: Any, sums: Any, curvatures: Any, start: int, stop: int) -> float:
        entropy = residual_sum = curvature = repeat(0.0, sums)
        for i in range(start, stop, lanes(sums)):
            row_weight, residual = load_as(weight, i, stop - i, sums), load_as(residuals, i, stop - i, sums)
            a = absolute(residual)
            entropy -= row_weight * (a * log_positive(a) + (1 - a) * log_positive(1 - a))
            residual_sum += row_weight * residual
            curvature += row_weight * a * (1 - a)
        sums[0] += total(residual_sum)
        curvatures[0] += total(curvature)
        return total(entropy)

    def softmax(residuals: Any, weight: Any, sums: Any, curvatures: Any, start: int, stop: int) -> float:
        entropy, width = 0.0, residuals.shape[1]
        for i in range(start, stop):
            wrong = wrong_entropy = repeat(0.0, residuals)
            for k in range(0, width, lanes(residuals)):
                a = maximum(load(residuals, i * width + k), 0)
                wrong += a
                wrong_entropy -= a * log_positive(a)
            missed = np.float64(total(wrong))
            own_entropy = -(1 - missed) * math.log1p(-missed) if missed < 1 else 0.0
            entropy += weight[i] * (total(wrong_entropy) + own_entropy)
            for k in range(0, width, lanes(sums)):
                residual = load_as(residuals, i * width + k, lanes(sums), sums)
                store(sums, k, load(sums, k) + weight[i] * residual)
                a = absolute(residual)
                store(curvatures, k, load(curvatures, k) + weight[i] * a * (1 - a))
        return entropy

    return logistic if residuals.ndim == 1 else softmax


@kernel
def dual_terms(residuals: Any, weight: Any, sums: Any, curvatures: Any, start: int, stop: int) -> float:
    """Return the weighted entropy of the probabilities a that the residuals imply.

    Add the weighted residuals to `sums`, and weight * a * (1 - a) to `curvatures`, by class.
    """
    return _add_dual_terms(residuals, weight, sums, curvatures, start, stop)


@kernel
def merge_copies(
    copies: Any, merged: Any, share: float, average: Any, average_share: float, start: int, stop: int
) -> float:
    """On flat positions [start, stop), add `share` of each copy's change to `merged` and reset the copies to it.

    Also move `average`, unless it is empty, `average_share` of the way there. Return the sum of squares.
    """
    size, squares = copies.shape[1], 0.0
    for position in range(start, stop, lanes(merged)):
        old = new = load(merged, position)
        for copy in range(len(copies)):
            new += share * (load(copies, copy * size + position) - old)
        if len(copies):
            store(merged, position, new)
        for copy in range(len(copies)):
            store(copies, copy * size + position, new)
        if average.size:
            store(average, position, new + (1 - average_share) * (load(average, position) - new))
        squares += total(new * new)
    return squares
