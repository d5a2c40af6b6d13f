"""Read CSV and TSV text with Arrow, a bounded number of rows at a time, on every core."""

import contextlib
import io
import re
import warnings
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TextIO

from fastlr.io.streams import Input
from fastlr.io.tables.arrow import csv, pa
from fastlr.io.tables.layout import find_layout
from fastlr.threads import run_each

HEAD_CHARACTERS = 1 << 16  # searched for the layout
PIECE_CHARACTERS = 1 << 22  # one thread's task: larger ones suit wide tables, and fall out of the cache
PIECES_PER_PART = 8  # more keep more threads busy and meet each category less often, in more memory
MAX_ROW_CHARACTERS = 1 << 26
_LONGEST_QUOTE = 1 << 21  # a piece runs on this far to close a quote, which may be a stray one


class _Piece(NamedTuple):
    """Whole rows."""

    text: str
    lines_before: int
    may_span_lines: bool  # it has an unpaired quote


class DelimitedFile:
    """`decimal` is the user's decimal mark, and `usual_decimal` applies if nothing else shows it."""

    def __init__(
        self,
        stream: Input,
        text: TextIO,
        expected: Sequence[str],
        decimal: str | None,
        usual_decimal: str | None,
    ) -> None:
        self._name, self.share_read, self._text = stream.name, stream.share_read, text
        head = self._read_rows(HEAD_CHARACTERS).removeprefix("\ufeff")
        if not head.strip():
            raise ValueError(f"{self._name} is empty.")
        if "\0" in head[:4]:
            raise UnicodeError
        lines = io.StringIO(head).readlines()
        self._layout = layout = find_layout(lines, expected)
        self._after_header = "".join(lines[layout.header_end :])
        self.names, self._separator = layout.names, layout.separator
        self.decimal = decimal or layout.decimal or ("." if layout.separator == "," else usual_decimal)

    def tables(self, places: list[int], as_text: Container[int], n_threads: int) -> Iterator[Any]:
        """The columns at `places`. Those that start with plain numbers are numbers for as long as that works."""
        wordy, pieces = self._layout.wordy_columns(self.decimal), self._pieces()
        numeric = {place for place in places if place not in wordy and place not in as_text}

        def parse(part: list[_Piece]) -> Any:
            with contextlib.suppress(pa.ArrowInvalid):
                return self._parse_all(part, places, numeric, n_threads)
            numeric.clear()  # a word lies further down than the sample
            return self._parse_all(part, places, numeric, n_threads)

        return map(parse, iter(lambda: list(islice(pieces, PIECES_PER_PART)), []))

    def _read_rows(self, characters: int) -> str:
        """Read on to the end of a line that is not blank, and of a quoted cell that spans lines."""
        texts = [self._text.read(characters), line := self._text.readline(MAX_ROW_CHARACTERS)]
        quotes, room = sum(text.count('"') for text in texts if '"' in text), _LONGEST_QUOTE
        while line and room > 0 and (quotes % 2 or line.isspace()):
            texts.append(line := self._text.readline(MAX_ROW_CHARACTERS))
            quotes, room = quotes + line.count('"'), room - len(line)
        if len(line) == MAX_ROW_CHARACTERS:
            raise ValueError(f"{self._name} has a row longer than the limit of {len(line):,} characters.")
        return "".join(texts)

    def _pieces(self) -> Iterator[_Piece]:
        """The rows after the header, without what Arrow would stumble on."""
        separator = re.escape(self._separator)
        blank_row = re.compile(rf"\n[ \t{separator}]+(?=\n)")
        space_before_quote = re.compile(rf'([\n{separator}]) +(?="(?!"[^\n{separator}]))')
        text, lines_before = self._after_header + self._read_rows(PIECE_CHARACTERS), self._layout.header_end
        n_skipped = 0
        while text:
            rows = "".join(("\n", text.rstrip("\x1a"), "\n"))  # DOS files end with Ctrl-Z
            if blank := blank_row.findall(rows):
                n_skipped += sum(self._separator in row for row in blank)
                rows = blank_row.sub("\n", rows)
            if '"' in rows and ' "' in rows:
                rows = space_before_quote.sub(r"\1", rows)
            if rows := rows[1:].rstrip("\n"):
                yield _Piece(rows, lines_before, '"' in rows and rows.count('"') % 2 == 1)
            lines_before += text.count("\n")
            text = self._read_rows(PIECE_CHARACTERS)
        if n_skipped:
            warnings.warn(f"{self._name}: skipped {n_skipped:,} row(s) with every cell empty.", stacklevel=1)

    def _parse_all(self, pieces: list[_Piece], places: list[int], numeric: set[int], n_threads: int) -> Any:
        types = {str(place): pa.float64() if place in numeric else pa.string() for place in places}
        conversion = csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            decimal_point=self.decimal or ".",
            check_utf8=False,
        )
        return pa.concat_tables(run_each(partial(self._parse, conversion), pieces, n_threads))

    def _parse(self, conversion: Any, piece: _Piece) -> Any:
        misfits: list[Any] = []

        def refuse(row: Any) -> str:
            misfits.append(row)
            return "error"

        data = pa.BufferOutputStream()  # Arrow's threads must not hold Python's bytes as the interpreter ends
        data.write(piece.text.encode())
        data.write(b"\n")
        names = list(map(str, range(len(self.names))))
        reading = csv.ReadOptions(use_threads=False, block_size=data.tell() + 1, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self._separator, ignore_empty_lines=len(names) > 1, invalid_row_handler=refuse
        )
        try:
            table = csv.read_csv(data.getvalue(), reading, parsing, conversion)
        except pa.ArrowInvalid:
            self._check_quotes(piece)
            if not misfits:
                raise
            row = misfits[0]
            cause = f"the header has {row.expected_columns} cells, and this row has {row.actual_columns}"
            raise self._fault(piece, f"\n{piece.text}\n".find(f"\n{row.text}\n"), cause) from None
        if piece.may_span_lines or ('"' in piece.text and len(table) <= piece.text.count("\n")):
            self._check_quotes(piece)
        return table

    def _check_quotes(self, piece: _Piece) -> None:
        """Arrow lets a quote that is never closed swallow the rows after it."""
        inside = rf"[^\n{re.escape(self._separator)}]"
        within_a_cell, on_one_line = rf'(?<={inside})"', r'"(?:[^"\n]++|"")*+"'
        whole_cell = rf'"(?:[^"]++|"")*+" *+(?!{inside})'
        sound = re.match(rf'(?:[^"]++|{within_a_cell}|{on_one_line}|{whole_cell})*+', piece.text)
        if sound and sound.end() < len(piece.text):
            raise self._fault(piece, sound.end(), "a cell has an unterminated quote")

    def _fault(self, piece: _Piece, position: int, cause: str) -> ValueError:
        line = piece.lines_before + piece.text.count("\n", 0, position) + 1
        return ValueError(f"{self._name}, line {line}: {cause}")
