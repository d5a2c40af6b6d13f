"""Arithmetic on arrays shaped like the coefficients, without NumPy's temporary arrays."""

from typing import Any

import numpy as np

from fastlr.kernels.jit import kernel
from fastlr.kernels.simd import absolute, element, lanes, load_as, repeat, total


@kernel
def norms(weights: Any) -> tuple[float, float]:
    """|w|_1 and |w|^2 of contiguous weights. BLAS's asum would round differently at each address."""
    magnitudes = squares = repeat(0.0, weights)
    for position in range(0, weights.size, lanes(weights)):
        w = load_as(weights, position, min(weights.size - position, lanes(weights)), weights)
        magnitudes, squares = magnitudes + absolute(w), squares + w * w
    return total(magnitudes), total(squares)


@kernel
def combine_rows(keep: float, target: Any, factor: float, other: Any, start: int, stop: int) -> None:
    """target = keep * target + factor * other, on flat arrays."""
    for position in range(start, stop):
        target[np.uintp(position)] = keep * element(target, position) + factor * element(other, position)


@kernel
def scale_centred(
    gradient: Any, centre: Any, inverse: Any, out: Any, shift: Any, start: int, stop: int
) -> None:
    """out = (gradient - centre * gradient[-1]) * inverse. Add the columns' sums of centre * out to `shift`."""
    width = gradient.shape[1]
    last = gradient.size - width
    for j in range(start, stop):
        for k in range(width):
            own_centre, position = element(centre, j * width + k), j * width + k
            centred = element(gradient, position) - own_centre * element(gradient, last + k)
            out[np.uintp(j), np.uintp(k)] = scaled = centred * element(inverse, position)
            shift[np.uintp(k)] += own_centre * scaled


@kernel
def remove_means(array: Any, start: int, stop: int) -> None:
    """Subtract from each row its mean."""
    width = array.shape[1]
    for j in range(start, stop):
        sums = repeat(0.0, array)
        for k in range(0, width, lanes(array)):
            sums += load_as(array, j * width + k, width - k, array)
        mean = total(sums) / width
        for k in range(width):
            array[np.uintp(j), np.uintp(k)] -= mean
