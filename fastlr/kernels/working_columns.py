"""Copying the columns that are `kept` from rows [start, stop) of a sparse X."""

from typing import Any, NamedTuple

import numpy as np

from fastlr.kernels.jit import kernel
from fastlr.kernels.rows import STREAM_LEAD, prefetch_entry, row_span, value_at
from fastlr.kernels.simd import element


class Layout(NamedTuple):
    """Where the copy puts each column and row of X."""

    kept: np.ndarray
    slots: np.ndarray  # a kept column's number in the copy
    firsts: np.ndarray  # a row's first position
    lengths: np.ndarray


@kernel
def count_kept(X: Any, kept: Any, lengths: Any, start: int, stop: int) -> None:
    """lengths[i] = how many entries row i keeps."""
    for i in range(start, stop):
        first, end = row_span(X, i)
        count = 0
        for p in range(first, end):
            count += element(kept, element(X.indices, p))
        lengths[np.uintp(i)] = count


@kernel
def copy_kept(X: Any, layout: Any, data: Any, indices: Any, last_rows: Any, start: int, stop: int) -> bool:
    """Fill the copy's `indices`, and its `data` unless that is None.

    Return whether some row has a column twice, by noting the last row of each in `last_rows`.
    """
    repeats: Any = False
    for i in range(start, stop):
        p, first = row_span(X, i)[0], int(element(layout.firsts, i))
        at, end = first, first + element(layout.lengths, i)
        while at < end:  # list the positions first, overwriting the unwanted, to avoid unpredictable branches
            indices[np.uintp(at)] = p
            at += element(layout.kept, element(X.indices, p))
            p += 1
        for at in range(first, end):
            p = element(indices, at)
            prefetch_entry(X, p + STREAM_LEAD)
            indices[np.uintp(at)] = slot = element(layout.slots, element(X.indices, p))
            if data is not None:
                data[np.uintp(at)] = value_at(X, p)
            repeats |= element(last_rows, slot) == i
            last_rows[np.uintp(slot)] = i
    return repeats
