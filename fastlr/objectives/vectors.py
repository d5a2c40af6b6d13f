"""Work on whole coefficient arrays, on threads. On wide data it can outweigh the passes over X."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastlr import threads
from fastlr.kernels.vectors import combine_rows

_PER_THREAD = 1 << 16  # fewer numbers are done sooner than another thread can be woken

Result = TypeVar("Result")


def by_rows(task: Callable[[int, int], Result], shape: tuple[int, ...], n_threads: int) -> list[Result]:
    """`task(start, stop)` for each thread's rows of an array of this shape."""
    parts = threads.split(shape[0], n_threads, _PER_THREAD // (shape[1] if len(shape) > 1 else 1))
    return threads.run(lambda part: task(*part), parts)


def add_scaled(
    target: np.ndarray, factor: float, other: np.ndarray, n_threads: int, keep: float = 1.0
) -> None:
    """target = keep * target + factor * other, in place."""
    if target.size < _PER_THREAD or not target.flags.c_contiguous:
        if keep != 1:
            target *= keep
        target += factor * other
        return
    flat = (keep, target.reshape(-1), factor, other.reshape(-1))
    by_rows(lambda start, stop: combine_rows(*flat, start, stop), (target.size,), n_threads)
