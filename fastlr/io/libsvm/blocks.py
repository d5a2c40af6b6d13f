"""Cut a stream into blocks of whole lines, and blocks into pieces for threads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastlr.io.streams import Input
from fastlr.kernels.decimals import LOOKAHEAD

MAX_LINE_BYTES = 1 << 28
_LINE_BREAK = re.compile(rb"\r\n?|\n")


class LineTooLongError(ValueError):
    pass


@dataclass
class Block:
    """Whole lines in `text[:size]`, with room after them for the parser to look ahead."""

    text: np.ndarray
    size: int
    share_read: float | None

    def line_end(self, position: int) -> int:
        """The position after the first line break from `position` on."""
        found = _LINE_BREAK.search(self.text.data, position, self.size)
        return found.end() if found else self.size

    def line(self, position: int) -> bytes:
        return self.text[position : self.line_end(position)].tobytes()

    def pieces(self, piece_bytes: int) -> Iterator[tuple[int, int]]:
        start = 0
        while start < self.size:
            stop = self.line_end(start + piece_bytes)
            yield start, stop
            start = stop


def _last_line_end(text: np.ndarray, size: int) -> int:
    """The position after the last sure line break: a final return may yet be followed by a line feed."""
    for start in (max(size - (1 << 14), 0), 0):  # most lines are short
        tail = text[start:size].tobytes()
        if (found := max(tail.rfind(b"\n"), tail.rfind(b"\r", 0, -1))) >= 0:
            return start + found + 1
    return 0


def read_blocks(stream: Input, block_bytes: int) -> Iterator[Block]:
    """Yield about `block_bytes` at a time, or one line if that is longer."""
    rest = np.empty(0, np.uint8)
    while True:
        if len(rest) > MAX_LINE_BYTES:
            raise LineTooLongError(f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        capacity = len(rest) + max(block_bytes, min(len(rest), MAX_LINE_BYTES + 1 - len(rest)))
        text = np.empty(capacity + 1 + LOOKAHEAD, np.uint8)
        size = len(rest)
        text[:size] = rest
        while size < capacity and (count := stream.readinto(text[size:capacity].data)):
            size += count
        if size < capacity:
            text[size] = ord("\n")  # the last line may lack its own
            yield Block(text, size + 1, 1.0)
            return
        end = _last_line_end(text, size)
        rest = text[end:size]
        if end:
            yield Block(text, end, stream.share_read())
