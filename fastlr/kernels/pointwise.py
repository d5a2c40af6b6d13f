"""The sigmoid of an array, and the softmax family along its rows, for Python and for users' compiled code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from fastlr.kernels.elementary import exp_nonpositive
from fastlr.kernels.jit import inline, kernel
from fastlr.kernels.losses import sigmoid
from fastlr.kernels.rows import STREAM_LEAD
from fastlr.kernels.simd import (
    element,
    lane_numbers,
    lanes,
    largest,
    load,
    load_as,
    maximum,
    padded,
    prefetch,
    repeat,
    store,
    total,
    where,
)

SOFTMAX, LOG_SOFTMAX, LOGSUMEXP = range(3)
_LANES = padded(1)
_TILE_NUMBERS = 512  # three copies stay in the L1 cache


@inline
def _fill_sigmoid(z: Any, out: Any, start: int, stop: int) -> None:
    tail = stop - (stop - start) % lanes(out)
    for position in range(start, tail, lanes(out)):
        prefetch(z, position + STREAM_LEAD)
        store(out, position, sigmoid(load_as(z, position, lanes(out), out)))
    last = sigmoid(load_as(z, tail, stop - tail, out))
    for lane in range(stop - tail):
        out[tail + lane] = total(where(lane_numbers(out) == lane, last, 0))


@register_jitable
def new_tile(n: int) -> np.ndarray:
    """Scratch space for rows of n numbers, with room for a vector to overhang the last."""
    return np.empty((4, (max(n, _TILE_NUMBERS) // _LANES + 2) * _LANES))


@inline
def _shift_row(Z: Any, i: int, tile: Any, position: int) -> float:
    """Write row i less its top score, which is returned, from `position` on."""
    n, tops = Z.shape[1], repeat(-np.inf, tile)
    for k in range(0, n, _LANES):
        prefetch(Z, i * n + k + STREAM_LEAD)
        z = load_as(Z, i * n + k, min(n - k, _LANES), tile)
        tops = maximum(where(lane_numbers(tile) < n - k, z, -np.inf), tops)
    top = largest(tops)
    for k in range(0, n, _LANES):
        store(tile, position + k, load_as(Z, i * n + k, min(n - k, _LANES), tile) - top)
    return top


@inline
def _log_total(Z: Any, i: int, top: float, tile: Any, position: int) -> float:
    """The logarithm of the sum of row i's exponentials, which start at `position`."""
    n = Z.shape[1]
    if math.isinf(top):  # it decides the result, unless there is a NaN
        for k in range(n):
            if math.isnan(element(Z, i * n + k)):
                return math.nan
        return 0.0
    ones = rest = repeat(0.0, tile)
    for k in range(0, n, _LANES):
        e = load_as(tile, position + k, min(n - k, _LANES), tile)
        ones, rest = ones + where(e == 1, 1, 0), rest + where(e == 1, 0, e)
    return math.log1p(total(rest) + (total(ones) - 1))  # the top's own 1 would round the rest away


@inline
def _fill_softmax(kind: int, Z: Any, tile: Any, out: Any, start: int, stop: int) -> None:
    """Short rows lie end to end in the tile, so that one loop with full vectors takes their exponentials."""
    n, tile_rows = Z.shape[1], max(1, _TILE_NUMBERS // max(Z.shape[1], 1))
    # A lone row has no neighbour for its last vector to overwrite, so it is worked on in place.
    result_row, tops = (0 if tile_rows == 1 else 2), tile[3]
    exponentials = 0 if tile_rows == 1 and kind != LOG_SOFTMAX else tile.shape[1]
    results = result_row * tile.shape[1]
    for first in range(start, stop, tile_rows):
        count = min(tile_rows, stop - first)
        for r in range(count):
            tops[r] = _shift_row(Z, first + r, tile, r * n)
        for p in range(0, count * n, _LANES):
            store(tile, exponentials + p, exp_nonpositive(load(tile, p)))
        for r in range(count):
            if kind == SOFTMAX:
                sums = repeat(0.0, tile)
                for k in range(0, n, _LANES):
                    sums += load_as(tile, exponentials + r * n + k, min(n - k, _LANES), tile)
                factor = 1 / total(sums)
                for p in range(r * n, (r + 1) * n, _LANES):
                    store(tile, results + p, load(tile, exponentials + p) * factor)
                continue
            log_total = _log_total(Z, first + r, tops[r], tile, exponentials + r * n)
            if kind == LOGSUMEXP:
                tile[result_row, r] = tops[r] + log_total
            else:
                for p in range(r * n, (r + 1) * n, _LANES):
                    store(tile, results + p, load(tile, p) - log_total)
        width = 1 if kind == LOGSUMEXP else n
        for p in range(count * width):
            out[np.uintp(first * width + p)] = element(tile, results + p)


@kernel
def sigmoid_range(z: Any, out: Any, start: int, stop: int) -> None:
    """out[start:stop] = sigmoid(z[start:stop]), for 1-D arrays."""
    _fill_sigmoid(z, out, start, stop)


@kernel
def softmax_rows(kind: int, Z: Any, tile: Any, out: Any, start: int, stop: int) -> None:
    """Write what `kind` names for rows [start, stop) of Z. `out` is flat."""
    _fill_softmax(kind, Z, tile, out, start, stop)


def _is_real_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and not isinstance(kind.dtype, types.Complex) and kind.ndim > 0


def _output(dtype: Any, shape: Any, out: Any) -> Any:
    """In compiled code: `out` once checked, or a new array if it is None."""


@overload(_output, strict=False)
def _choose_output(dtype: Any, shape: Any, out: Any) -> Any:
    def checked(dtype: Any, shape: Any, out: Any) -> Any:
        if out.shape != shape:
            raise ValueError("out must have the shape of the result.")
        return out

    if isinstance(out, types.NoneType):
        return lambda dtype, shape, out: np.empty(shape, dtype)
    is_usable = isinstance(out, types.Array) and out.layout == "C" and isinstance(out.dtype, types.Float)
    return checked if is_usable and out.mutable else None


@register_jitable
def _along_rows(kind: int, z: Any, result: Any, result_width: int) -> Any:
    n, count = z.shape[-1], result.size // max(result_width, 1)
    rows = np.ascontiguousarray(z).reshape(count, n)
    _fill_softmax(kind, rows, new_tile(n), result.reshape(-1), 0, count)
    return result


def compile_calls_to(function: Callable[..., Any], kind: int | None) -> None:
    """Let `@njit` code call `function(z, out=None)`, as the sigmoid if `kind` is None.

    Unlike kernels, these bodies allocate: they are compiled into the caller, with its runtime.
    """

    def choose(z: Any, out: Any = None) -> Any:
        if kind is None and isinstance(z, types.Float | types.Integer):
            return lambda z, out=None: 1 / (1 + math.exp(-np.float64(z)))
        if not _is_real_array(z):
            return None
        dtype = np.float32 if z.dtype == types.float32 else np.float64

        def elementwise(z: Any, out: Any = None) -> Any:
            result = _output(dtype, z.shape, out)
            _fill_sigmoid(np.ascontiguousarray(z), result.reshape(-1), 0, z.size)
            return result

        if kind is None:
            return elementwise
        if kind != LOGSUMEXP:
            return lambda z, out=None: _along_rows(kind, z, _output(dtype, z.shape, out), z.shape[-1])
        if z.ndim == 1:
            return lambda z, out=None: _along_rows(kind, z, np.empty(1, dtype), 1)[0]
        return lambda z, out=None: _along_rows(kind, z, _output(dtype, z.shape[:-1], out), 1)

    overload(function, strict=False)(choose)
