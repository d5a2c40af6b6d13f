"""Seeded randomness that does not depend on how rows are split between threads."""

from typing import Any

import numpy as np

from fastlr.kernels.jit import inline, kernel

RUN_ROWS = 8  # adjacent rows go to one thread, which then owns the cache line that holds their state


@inline
def uniform(seed: int, counter: int) -> float:
    """The `counter`-th number in [0, 1) of the stream `seed`, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def deal_rows(
    rows: Any, n_hands: int, hand: int, seed: int, order: Any, count: int, start: int, stop: int
) -> int:
    """Shuffle one hand's random part of rows[start:stop] into order[:count], and return the new count.

    Calls with one seed give each row to exactly one hand; `start` is a multiple of RUN_ROWS * n_hands.
    """
    for group in range(start, stop, RUN_ROWS * n_hands):
        first = group + (hand + int(uniform(~seed, group) * n_hands)) % n_hands * RUN_ROWS
        for position in range(first, min(first + RUN_ROWS, stop)):
            other = np.uintp(int(uniform(seed, position) * (count + 1)))
            order[np.uintp(count)] = order[other]
            order[other] = rows[np.uintp(position)]
            count += 1
    return count
