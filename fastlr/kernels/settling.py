"""Passes over all the coefficients of a descent, between its steps. `lazy` explains their form.

An empty `inertia` stands for zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlr.kernels.jit import by_type, inline, kernel
from fastlr.kernels.lazy import SHRINK, THRESHOLD, soft_threshold
from fastlr.kernels.simd import (
    absolute,
    element,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    repeat,
    store,
    total,
)

_TINY = 1e-300  # stands in for a denominator of zero, which only a column that was never seen has


class Penalty(NamedTuple):
    """What some steps did to a column that none of their rows held."""

    shrink: float  # before them
    new_shrink: float
    kept: float  # multiplies what the threshold held before them
    threshold: float  # after them


@inline
def _inertia_of(inertia: Any, j: Any) -> float:
    return element(inertia, j) if len(inertia) else 0.0


@by_type
def _denominators(sums: Any, j: Any, inertia: Any, shrink: Any) -> Any:
    """inertia + shrink for the vectors of `sums` that start in column j."""
    if sums.ndim == 1:
        return lambda sums, j, inertia, shrink: load_as(inertia, j, len(inertia) - j, sums) + shrink
    return lambda sums, j, inertia, shrink: _inertia_of(inertia, j) + shrink


@kernel
def rebase(
    sums: Any,
    clock: Any,
    inertia: Any,
    new_shrink: float,
    new_inertia: Any,
    kept: float,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Change the denominators of columns [start, stop) but not their coefficients. Return |w|_1 and |w|^2.

    The threshold is about to be multiplied by `kept`. `start` is a whole number of vectors.
    """
    width, shrink, threshold = sums.size // len(sums), clock[SHRINK], clock[THRESHOLD]
    magnitudes = squares = repeat(0.0, sums)
    for j in range(start, stop, lanes(sums) if width == 1 else 1):
        scale = 1 / _denominators(sums, j, inertia, shrink)
        denominator = _denominators(sums, j, new_inertia, new_shrink)
        for position in range(j * width, (j + 1) * width, lanes(sums)):
            held = maximum(minimum(load(sums, position), threshold), -threshold)
            w = scale * (load(sums, position) - held)
            store(sums, position, denominator * w + kept * held)
            magnitudes, squares = magnitudes + absolute(w), squares + w * w
    return total(magnitudes), total(squares)


@inline
def _blend(
    sums: Any, shrink: float, threshold: float, inertia: Any, out: Any, share: float, j: Any, k: Any
) -> None:
    w = soft_threshold(sums[j, k], threshold) * (1 / (_inertia_of(inertia, j) + shrink))
    out[j, k] = w if share == 1 else w + (1 - share) * (out[j, k] - w)


@kernel
def blend(sums: Any, clock: Any, inertia: Any, out: Any, share: float, start: int, stop: int) -> None:
    """Move out[start:stop] `share` of the way to the coefficients. `sums` is 2-D."""
    shrink, threshold = clock[SHRINK], clock[THRESHOLD]
    if out.shape[1] == 1:  # so that this loop, not one of length 1, is the one in vectors
        for j in range(np.uintp(start), np.uintp(stop)):
            _blend(sums, shrink, threshold, inertia, out, share, j, 0)
        return
    for j in range(np.uintp(start), np.uintp(stop)):
        for k in range(np.uintp(out.shape[1])):
            _blend(sums, shrink, threshold, inertia, out, share, j, k)


@inline
def _decay(weights: Any, held: Any, inertia: Any, penalty: Any, j: Any, k: Any) -> None:
    shrink, new_shrink, kept, threshold = penalty
    z = weights[j, k] * max(_inertia_of(inertia, j) + shrink, _TINY)
    if held is not None:
        z += max(min(kept * held[j, k], threshold), -threshold)  # it may have been held under a higher one
        held[j, k] = max(min(z, threshold), -threshold)
        z -= held[j, k]
    weights[j, k] = z * (1 / max(_inertia_of(inertia, j) + new_shrink, _TINY))


@kernel
def decay(weights: Any, held: Any, inertia: Any, penalty: Any, start: int, stop: int) -> None:
    """Apply a `Penalty` to weights[start:stop], which are plain coefficients, and to what the threshold `held`."""
    if weights.shape[1] == 1:  # as in `blend`
        for j in range(np.uintp(start), np.uintp(stop)):
            _decay(weights, held, inertia, penalty, j, 0)
        return
    for j in range(np.uintp(start), np.uintp(stop)):
        for k in range(np.uintp(weights.shape[1])):
            _decay(weights, held, inertia, penalty, j, k)
