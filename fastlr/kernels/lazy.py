"""Coefficients whose penalties cost nothing until they are read.

They are never stored. Column j keeps `sums[j]`, minus the sum of its gradients times their steps, and

    w_j = soft_threshold(sums[j], threshold) / (inertia[j] + shrink)

A step of length a adds a * l1 to `threshold` and a * l2 to `shrink`, which penalises every column at once. This is
regularised dual averaging (Xiao, 2010). With L2 alone it is exactly proximal SGD, at the rate
a / (inertia[j] + shrink); its L1 part is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009).
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastlr.kernels.jit import by_type, inline
from fastlr.kernels.losses import scale_row
from fastlr.kernels.rows import (
    column_at,
    is_dense,
    prefetch_coefficients,
    prefetch_entry,
    prefetch_row,
    row_axpy,
    row_dot,
    row_outer,
    row_scores,
    row_span,
    value_at,
)
from fastlr.kernels.simd import (
    element,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    prefetch,
    repeat,
    store,
    total,
)

SHRINK, THRESHOLD = range(2)
# With fewer columns, or longer rows, fetching coefficients ahead costs more than the waits that it saves.
_CACHED_COLUMNS, _LONG_ROW = 3 << 17, 64
_FEW_VECTORS = 2  # of classes; see `_add_many_scores`


class Iterate(NamedTuple):
    """The model as the descent keeps it. Scores are (x - centre) . w + intercept."""

    sums: np.ndarray  # (columns padded to whole vectors,), or (columns, classes padded to whole vectors)
    intercept: np.ndarray  # (1,), or padded like the classes
    clock: np.ndarray  # SHRINK and THRESHOLD
    inertia: Any  # padded to whole vectors. None, which is faster, stands for no inertia, centre or threshold
    centre: Any  # one row, stored as X is; None if `inertia` is
    intercept_inertia: float  # infinite for no intercept
    l1: float  # the penalties that each row bears
    l2: float


def _is_plain(model: Any) -> bool:
    return model[Iterate._fields.index("inertia")] == types.none


@by_type
def soft_threshold(z: Any, threshold: Any) -> Any:
    """A number, or each lane of a vector, moved toward zero by up to `threshold`."""
    if isinstance(z, types.Float):
        return lambda z, threshold: z - max(min(z, threshold), -threshold)
    return lambda z, threshold: z - maximum(minimum(z, threshold), -threshold)


@by_type
def _product(X: Any, p: Any, model: Any) -> Any:
    """A sparse entry times its coefficient; for a plain model, times `shrink` too."""

    def general(X: Any, p: int, model: Any) -> float:
        j = element(X.indices, p)
        x = value_at(X, p) / (element(model.inertia, j) + model.clock[SHRINK])
        return x * soft_threshold(element(model.sums, j), model.clock[THRESHOLD])

    if _is_plain(model):
        return lambda X, p, model: value_at(X, p) * element(model.sums, element(X.indices, p))
    return general


@inline
def _sum_of_products(X: Any, i: int, upcoming: int, model: Any) -> float:
    """Add up `_product` over row i, fetching row `upcoming` bit by bit: a burst would stall the loads."""
    p, end = row_span(X, i)
    ahead, ahead_end = row_span(X, upcoming)
    a = b = c = d = 0.0
    while p + 4 <= end:
        prefetch_entry(X, ahead)
        ahead = min(ahead + 4, ahead_end)
        a += _product(X, p, model)
        b += _product(X, p + 1, model)
        c += _product(X, p + 2, model)
        d += _product(X, p + 3, model)
        p += 4
    while p < end:
        a += _product(X, p, model)
        p += 1
    for position in range(ahead, ahead_end + 7, 8):
        prefetch_entry(X, min(position, ahead_end - 1))
    return (a + b) + (c + d)


@by_type
def _add_scores(X: Any, i: Any, sign: Any, model: Any, scores: Any, slot: Any) -> Any:
    """scores[slot] += sign * x_i @ w, for dense X or for several scores."""

    def one(X: Any, i: int, sign: float, model: Any, scores: Any, slot: int) -> None:
        shrink, threshold, n_columns = model.clock[SHRINK], model.clock[THRESHOLD], X.shape[1]
        score = repeat(0.0, scores)
        for j in range(0, n_columns, lanes(scores)):
            x = load_as(X, i * n_columns + j, n_columns - j, scores) / (load(model.inertia, j) + shrink)
            score += x * soft_threshold(load(model.sums, j), threshold)
        scores[slot] += sign * total(score)

    def several(X: Any, i: int, sign: float, model: Any, scores: Any, slot: int) -> None:
        shrink, threshold, width = model.clock[SHRINK], model.clock[THRESHOLD], scores.shape[1]
        first, end = row_span(X, i)
        for k in range(0, width, lanes(scores)):
            score = repeat(0.0, scores)
            for p in range(first, end):
                j = column_at(X, p, first)
                x = value_at(X, p) / (element(model.inertia, j) + shrink)
                score += x * soft_threshold(load(model.sums, j * width + k), threshold)
            store(scores, slot * width + k, load(scores, slot * width + k) + sign * score)

    return one if scores.ndim == 1 else several


@by_type
def _prefetch_columns(X: Any, first: Any, end: Any, model: Any) -> Any:
    """Start fetching what the model keeps for the columns of sparse positions [first, end)."""
    is_plain, has_one_score = _is_plain(model), model[0].ndim == 1

    def each(X: Any, first: int, end: int, model: Any) -> None:
        width = 1 if has_one_score else model.sums.shape[-1]
        for p in range(first, end):
            j = element(X.indices, p)
            for position in range(j * width, (j + 1) * width, lanes(model.sums)):
                prefetch(model.sums, position)
            if not is_plain:
                prefetch(model.inertia, j)

    return each


@inline
def _add_many_scores(X: Any, i: int, following: int, model: Any, scores: Any, slot: int) -> None:
    """scores[slot] += x_i @ w for sparse X, fetching the columns of row `following` one by one meanwhile.

    With classes that fill many vectors, this beats `_add_scores`, which divides once for each vector.
    """
    shrink, threshold, width = model.clock[SHRINK], model.clock[THRESHOLD], scores.shape[1]
    ahead, ahead_end = row_span(X, following)
    for p in range(*row_span(X, i)):
        j, later = element(X.indices, p), element(X.indices, ahead if ahead < ahead_end else p)
        ahead += 1
        prefetch(model.inertia, later)
        x = value_at(X, p) / (element(model.inertia, j) + shrink)
        for k in range(0, width, lanes(scores)):
            prefetch(model.sums, later * width + k)
            w = soft_threshold(load(model.sums, j * width + k), threshold)
            store(scores, slot * width + k, load(scores, slot * width + k) + x * w)
    _prefetch_columns(X, ahead, ahead_end, model)


@inline
def _centre_row(X: Any, i: int, centre: Any, spare: Any) -> None:
    """spare[0] = x_i - centre, for dense X."""
    n_columns = X.shape[1]
    for j in range(0, n_columns, lanes(spare)):
        left = n_columns - j
        store(spare, j, load_as(X, i * n_columns + j, left, spare) - load_as(centre, j, left, spare))


@by_type
def scale_slot(rows: Any, slot: Any, factor: Any) -> Any:
    """rows[slot] *= factor, for one score a row or for several."""

    def one(rows: Any, slot: int, factor: float) -> None:
        rows[slot] *= factor

    return one if rows.ndim == 1 else lambda rows, slot, factor: scale_row(rows, slot, factor)


@by_type
def score_row(X: Any, i: Any, ahead: Any, model: Any, spare: Any, scores: Any, slot: Any) -> Any:
    """scores[slot] = (x_i - centre) @ w, given zeros there.

    Of the two rows `ahead`, start fetching the coefficients for the first and the entries of the second.
    `spare` is scratch for one dense row, with room behind it to finish a vector.
    """
    is_plain = _is_plain(model)

    def sparse_one(X: Any, i: int, ahead: Any, model: Any, spare: Any, scores: Any, slot: int) -> None:
        scores[slot] = _sum_of_products(X, i, ahead[1], model)
        if is_plain:
            scores[slot] *= 1 / model.clock[SHRINK]
        else:
            for p in range(len(model.centre.indices)):
                scores[slot] -= _product(model.centre, p, model)
        first, end = row_span(X, ahead[0])
        if len(model.sums) > _CACHED_COLUMNS and end - first < _LONG_ROW:
            _prefetch_columns(X, first, end, model)

    def sparse_several(X: Any, i: int, ahead: Any, model: Any, spare: Any, scores: Any, slot: int) -> None:
        prefetch_row(X, ahead[1])
        if scores.shape[1] > _FEW_VECTORS * lanes(scores):
            _add_many_scores(X, i, ahead[0], model, scores, slot)
        else:
            _add_scores(X, i, 1.0, model, scores, slot)
            first, end = row_span(X, ahead[0])
            _prefetch_columns(X, first, end, model)
        _add_scores(model.centre, 0, -1.0, model, scores, slot)

    def dense(X: Any, i: int, ahead: Any, model: Any, spare: Any, scores: Any, slot: int) -> None:
        prefetch_row(X, ahead[1])
        _centre_row(X, i, model.centre, spare)
        _add_scores(spare, 0, 1.0, model, scores, slot)

    def plain_dense_one(X: Any, i: int, ahead: Any, model: Any, spare: Any, scores: Any, slot: int) -> None:
        scores[slot] = row_dot(X, i, model.sums, (ahead[1] - i) * X.shape[1]) * (1 / model.clock[SHRINK])

    def plain_several(X: Any, i: int, ahead: Any, model: Any, spare: Any, scores: Any, slot: int) -> None:
        prefetch_row(X, ahead[1])
        row_scores(X, i, model.sums, scores[slot], scores, slot)
        scale_row(scores, slot, 1 / model.clock[SHRINK])
        prefetch_coefficients(X, ahead[0], model.sums)

    if scores.ndim == 1:
        return sparse_one if not is_dense(X) else plain_dense_one if is_plain else dense
    return plain_several if is_plain else dense if is_dense(X) else sparse_several


@by_type
def _add_outer(X: Any, i: Any, changes: Any, slot: Any, sums: Any) -> Any:
    if changes.ndim == 1:
        return lambda X, i, changes, slot, sums: row_axpy(X, i, changes[slot], sums, None)
    return lambda X, i, changes, slot, sums: row_outer(X, i, changes, slot, sums, None)


@by_type
def add_row(X: Any, i: Any, model: Any, spare: Any, was_scored_last: Any, changes: Any, slot: Any) -> Any:
    """sums += outer(x_i - centre, changes[slot]). The latter is overwritten."""

    def plain(X: Any, i: int, model: Any, spare: Any, was_scored_last: bool, changes: Any, slot: int) -> None:
        _add_outer(X, i, changes, slot, model.sums)

    def dense(X: Any, i: int, model: Any, spare: Any, was_scored_last: bool, changes: Any, slot: int) -> None:
        if not was_scored_last:
            _centre_row(X, i, model.centre, spare)
        _add_outer(spare, 0, changes, slot, model.sums)

    def sparse(
        X: Any, i: int, model: Any, spare: Any, was_scored_last: bool, changes: Any, slot: int
    ) -> None:
        _add_outer(X, i, changes, slot, model.sums)
        scale_slot(changes, slot, -1.0)
        _add_outer(model.centre, 0, changes, slot, model.sums)

    return plain if _is_plain(model) else dense if is_dense(X) else sparse
