"""Number the few columns that some sparse rows use, and copy what belongs to those columns.

A set of columns is an array of uint64 words, with one bit for each column.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from fastlr.kernels.jit import inline, kernel
from fastlr.kernels.simd import element, prefetch

WORD_BITS = 64
_LEAD = 32  # rows to fetch ahead


@intrinsic
def _count_bits(typer: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@inline
def _word_and_bit(column: int) -> tuple[Any, Any]:
    return np.uintp(column) // np.uintp(WORD_BITS), np.uint64(1) << np.uint64(column & (WORD_BITS - 1))


@kernel
def mark_columns(indices: Any, words: Any) -> None:
    """Add the columns that `indices` names to the set."""
    for column in indices:
        word, bit = _word_and_bit(column)
        words[word] |= bit


@kernel
def count_before(words: Any, counts: Any) -> int:
    """counts[w] = how many columns are in the words before w. Return how many there are in all."""
    count = 0
    for word in range(np.uintp(len(words))):
        counts[word] = count
        count += int(np.intp(_count_bits(words[word])))
    return count


@kernel
def renumber(indices: Any, words: Any, counts: Any, columns: Any, out: Any) -> None:
    """out = each index's rank in the set, and columns[out] = indices."""
    for p in range(np.uintp(len(indices))):
        word, bit = _word_and_bit(indices[p])
        rank = np.uintp(counts[word]) + _count_bits(words[word] & (bit - np.uint64(1)))
        out[p], columns[rank] = rank, indices[p]


@kernel
def copy_listed_rows(whole: Any, rows: Any, part: Any, to_whole: bool) -> None:
    """part = whole[rows], or whole[rows] = part. Only the first len(part) of `rows` count."""
    for r in range(np.uintp(len(part))):
        prefetch(whole, element(rows, min(np.intp(r) + _LEAD, len(rows) - 1)) * whole.shape[1])
        row = np.uintp(rows[r])
        for k in range(np.uintp(part.shape[1])):
            if to_whole:
                whole[row, k] = part[r, k]
            else:
                part[r, k] = whole[row, k]
