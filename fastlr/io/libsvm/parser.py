"""Parse blocks of LIBSVM text on every core, straight into the arrays of one CSR matrix."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastlr.io.libsvm.blocks import Block
from fastlr.io.libsvm.syntax import parse_line, split_line
from fastlr.kernels.libsvm import count_room, parse_lines
from fastlr.threads import run_each

PIECE_BYTES = 1 << 19  # smaller pieces balance the threads better, and cost more calls
SPARE_ROOM = 1.1  # reserved beyond the forecast size; untouched memory is free, and growing means a copy


@dataclass
class Piece:
    """One thread's share of a block. `rows` and `entries` are upper bounds until it is parsed."""

    start: int
    stop: int
    rows: int
    entries: int
    lines: int = 0
    fault: str | None = None


def split(block: Block) -> list[Piece]:
    return [Piece(*span, *count_room(block.text, *span)) for span in block.pieces(PIECE_BYTES)]


class Rows:
    """The growing arrays of a CSR matrix and its labels."""

    def __init__(self) -> None:
        self.n_rows = self.n_entries = 0
        self.labels, self.lengths = np.empty(0), np.empty(0, np.int32)
        self.indices, self.values = np.empty(0, np.int32), np.empty(0)

    def reserve(self, rows: int, entries: int, share_read: float | None) -> None:
        """Make room for this many more, and for the rest of the file if it goes on alike."""
        growth = SPARE_ROOM / share_read if share_read else 2
        for names, used, more in (
            (("labels", "lengths"), self.n_rows, rows),
            (("indices", "values"), self.n_entries, entries),
        ):
            for name in names:  # one at a time, to keep the peak low
                old = getattr(self, name)
                if used + more > len(old):
                    setattr(self, name, np.empty(int((used + more) * growth), old.dtype))
                    getattr(self, name)[:used] = old[:used]

    def trim(self) -> None:
        """Give back the spare room. No view of the arrays may be alive."""
        for array in (self.labels, self.lengths):
            array.resize(self.n_rows, refcheck=False)
        for array in (self.indices, self.values):
            array.resize(self.n_entries, refcheck=False)


class Parser:
    """Parses the blocks of one file in order, counting its lines."""

    def __init__(
        self, name: str, base: int, allowed: tuple[int, int], needs_labels: bool, n_threads: int
    ) -> None:
        self.name, self.base, self.allowed = name, base, allowed
        self.needs_labels, self.n_threads = needs_labels, n_threads
        self.lines = 0

    def error(self, cause: object) -> ValueError:
        return ValueError(f"{self.name}, line {self.lines + 1}: {cause}")

    def append(
        self, block: Block, pieces: list[Piece], rows: Rows, meanwhile: Callable[[], Any]
    ) -> tuple[Callable[[int], str], Any]:
        """Add a block to `rows`, while one thread runs `meanwhile`.

        Return a function that spells the label of the block's nth row, and the result of `meanwhile`.
        """
        first_row = rows.n_rows
        row_slots = np.cumsum([first_row, *(piece.rows for piece in pieces)])
        entry_slots = np.cumsum([rows.n_entries, *(piece.entries for piece in pieces)])
        starts = np.empty(row_slots[-1] - first_row, np.int64)
        outputs = [
            (
                rows.labels[row:],
                rows.lengths[row:],
                starts[row - first_row :],
                rows.indices[at:],
                rows.values[at:],
            )
            for row, at in zip(row_slots[:-1], entry_slots[:-1], strict=True)
        ]
        tasks: list[Callable[[], Any]] = [meanwhile]
        tasks += [partial(self._parse, block, *work) for work in zip(pieces, outputs, strict=True)]
        result = run_each(operator.call, tasks, self.n_threads)[0]

        for piece, (labels, lengths, piece_starts, indices, values) in zip(pieces, outputs, strict=True):
            self.lines += piece.lines
            if piece.fault:
                raise self.error(piece.fault)
            # Comments and blank lines leave gaps between the pieces. NumPy skips a copy onto itself.
            row, entry = rows.n_rows, rows.n_entries
            rows.n_rows, rows.n_entries = row + piece.rows, entry + piece.entries
            rows.labels[row : rows.n_rows] = labels[: piece.rows]
            rows.lengths[row : rows.n_rows] = lengths[: piece.rows]
            starts[row - first_row : rows.n_rows - first_row] = piece_starts[: piece.rows]
            rows.indices[entry : rows.n_entries] = indices[: piece.entries]
            rows.values[entry : rows.n_entries] = values[: piece.entries]
        return lambda row: split_line(block.line(starts[row]))[0], result

    def _parse(self, block: Block, piece: Piece, output: tuple[np.ndarray, ...]) -> None:
        labels, lengths, starts, indices, values = output
        position, row, entry = piece.start, 0, 0
        while position < piece.stop:
            room = labels[row:], lengths[row:], starts[row:], indices[entry:], values[entry:]
            position, lines, new_rows, new_entries = parse_lines(
                block.text, position, piece.stop, self.base, self.allowed, self.needs_labels, *room
            )
            piece.lines, row, entry = piece.lines + lines, row + new_rows, entry + new_entries
            if position >= piece.stop:
                break
            line = block.line(position)
            try:
                parsed = parse_line(line, self.allowed, self.needs_labels)
            except ValueError as error:
                piece.fault = str(error)
                return
            if parsed:
                labels[row], lengths[row], starts[row] = parsed.label, len(parsed.entries), position
                for index, value in sorted(parsed.entries.items()):
                    indices[entry], values[entry] = index - self.base, value
                    entry += 1
                row += 1
            position += len(line)
            piece.lines += 1
        piece.rows, piece.entries = row, entry
