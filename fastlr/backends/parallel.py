"""How the compiled backends share rows between threads."""

from collections.abc import Callable

import numpy as np

from fastlr import threads
from fastlr.data.matrix import Matrix, Share
from fastlr.kernels.simd import aligned_zeros
from fastlr.kernels.tiles import sums_shape

_THREAD_NUMBERS = 1 << 16  # fewer are done sooner than another thread can be woken
_CHUNK_NUMBERS = 1 << 22  # some milliseconds: how long Ctrl-C waits


def in_parallel(fill: Callable[[int, int], None], n_rows: int, width: int, n_jobs: int | None) -> None:
    """Call `fill(start, stop)` on ranges that cover `n_rows` rows of `width` numbers."""
    if n_jobs is None and n_rows * width < 2 * _THREAD_NUMBERS:  # counting the cores would take longer
        fill(0, n_rows)
        return

    def fill_part(part: tuple[int, int]) -> None:
        for chunk in Share(0, *part, max(1, _CHUNK_NUMBERS // width)):
            fill(*chunk)

    threads.run(fill_part, threads.split(n_rows, threads.thread_count(n_jobs), _THREAD_NUMBERS // width))


def sum_gradients(
    add: Callable[[Share, np.ndarray], float], matrix: Matrix, n_scores: int, n_threads: int
) -> tuple[float, np.ndarray]:
    """Total the losses that `add(share, sums)` returns, and the gradients that it leaves in each thread's `sums`.

    `sums` is 2-D, and padded as `kernels.tiles` describes.
    """
    n_columns = matrix.n_columns

    def run(share: Share) -> tuple[float, np.ndarray]:
        sums = aligned_zeros(sums_shape(n_columns, n_scores))
        sums = sums.reshape(len(sums), -1)
        return add(share, sums), sums

    (loss, gradient), *others = threads.run(run, matrix.summing_shares(n_threads, n_scores))
    for other_loss, other_gradient in others:
        loss += other_loss
        gradient += other_gradient
    gradient[n_columns] = gradient[-1]
    return loss, np.ascontiguousarray(gradient[: n_columns + 1, :n_scores])
