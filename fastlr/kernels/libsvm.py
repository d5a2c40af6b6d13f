"""Parse LIBSVM text. The text must end with a line break, followed by `LOOKAHEAD` readable bytes."""

import numpy as np

from fastlr.kernels.decimals import byte, read_digits, read_float
from fastlr.kernels.jit import inline, kernel

SPACE, TAB, LINE_FEED, RETURN, COLON, HASH, Q, I, D = b" \t\n\r:#qid"  # noqa: E741
_COUNTED_AT_ONCE = 1 << 15  # few enough for 16-bit counters, of which a vector holds many


@kernel
def count_room(text: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Upper bounds on the rows and on the entries of `text[start:stop]`."""
    rows, entries = 0, 0
    for first in range(start, stop, _COUNTED_AT_ONCE):
        breaks, colons = np.uint16(0), np.uint16(0)
        for position in range(first, min(first + _COUNTED_AT_ONCE, stop)):
            breaks = np.uint16(breaks + _ends_line(text, position))
            colons = np.uint16(colons + (byte(text, position) == COLON))
        rows += int(breaks)
        entries += int(colons)
    return rows, entries


@inline
def _ends_line(text: np.ndarray, position: int) -> bool:
    here = byte(text, position)
    return (here == LINE_FEED) | ((here == RETURN) & (byte(text, position + 1) != LINE_FEED))


@inline
def _ends_row(character: int) -> bool:
    return (character == LINE_FEED) | (character == RETURN) | (character == HASH)


@inline
def _skip_blanks(text: np.ndarray, position: int) -> int:
    while byte(text, position) == SPACE or byte(text, position) == TAB:
        position += 1
    return position


@inline
def _sort_row(indices: np.ndarray, values: np.ndarray, start: int, stop: int) -> bool:
    """Shell-sort entries [start, stop) by index, and return whether the indices are distinct."""
    gap = stop - start
    while gap > 1:
        gap = gap * 5 // 13 | 1
        for entry in range(start + gap, stop):
            index, value, slot = indices[entry], values[entry], entry
            while slot - gap >= start and indices[slot - gap] > index:
                indices[slot], values[slot] = indices[slot - gap], values[slot - gap]
                slot -= gap
            indices[slot], values[slot] = index, value
    repeats = 0
    for entry in range(start + 1, stop):
        repeats += indices[entry] == indices[entry - 1]
    return repeats == 0


@kernel
def parse_lines(
    text: np.ndarray,
    position: int,
    stop: int,
    base: int,
    allowed: tuple[int, int],
    needs_labels: bool,
    labels: np.ndarray,
    lengths: np.ndarray,
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int, int]:
    """Parse whole lines from `position` to `stop`, or up to the first that is malformed or unusual.

    Each row gets a label (NaN if it has none), a length, and its place in the text. Indices must lie
    within `allowed`, and are stored less `base`. Return the position reached, and the number of lines,
    rows and entries before it.
    """
    lines, rows, entries = 0, 0, 0
    while position < stop:
        line_start, entry = position, entries
        position = _skip_blanks(text, position)
        if not _ends_row(byte(text, position)):
            starts[rows] = position
            label, previous, in_order = np.nan, -1, True
            while not _ends_row(byte(text, position)):
                start = position
                digits, position, dropped = read_digits(text, start, np.uint64(0))
                index = int(np.int64(digits))
                is_entry = byte(text, position) == COLON and position > start
                is_query = not is_entry and start != starts[rows]
                if is_entry:
                    valid = dropped == 0 and allowed[0] <= index <= allowed[1]
                    position += 1
                elif is_query:
                    valid = text[start] == Q and text[start + 1] == I and text[start + 2] == D
                    valid = valid and text[start + 3] == COLON
                    position = start + 4
                else:
                    valid, position = True, start
                if not valid:
                    return line_start, lines, rows, entries
                value, end = read_float(text, position)
                position = _skip_blanks(text, end)
                if np.isnan(value) or (position == end and not _ends_row(byte(text, end))):
                    return line_start, lines, rows, entries
                if is_entry:
                    indices[np.uintp(entry)], values[np.uintp(entry)] = index - base, value
                    in_order &= index > previous
                    previous = index
                    entry += 1
                elif not is_query:
                    label = value
            if (needs_labels and np.isnan(label)) or not (
                in_order or _sort_row(indices, values, entries, entry)
            ):
                return line_start, lines, rows, entries
            labels[rows], lengths[rows] = label, entry - entries
            rows, entries = rows + 1, entry
        while not _ends_line(text, position):
            position += 1
        position += 1
        lines += 1
    return position, lines, rows, entries
