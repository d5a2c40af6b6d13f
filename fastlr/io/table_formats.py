"""Present a CSV, TSV or Parquet file to DuckDB, a bounded part at a time.

While `parts` is paused, `sql` names the current part, whose columns are c0, c1, ...
"""

import contextlib
import csv
import glob
import io
import re
import shutil
import warnings
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fastlr.io.cells import decimal_mark, fold_name

PART_CHARACTERS = 1 << 24  # larger parts need fewer queries and more memory
PART_CELLS = 1 << 22  # the same, for Parquet
MAX_ROW_BYTES = 1 << 21
HEAD_CHARACTERS = 1 << 16  # searched for the header, the separator and the decimal mark
SAMPLED_CELLS = 5000  # of those, how many vote on the decimal mark
MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t|"
_BLANK_ROW = re.compile(r"\n[ \t,;|]+(?=\n)")
_DIALECT = "auto_detect=false, header=false, new_line='\\n', comment='', quote='\"', escape='\"'"
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")


@dataclass
class TextFormat:
    """What a text file may not show by itself."""

    encoding: str = "utf-8"
    decimal: str | None = None  # None: as the first rows show


def _literal(path: Path) -> str:
    """A path in SQL, where it would otherwise be a pattern."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


class ParquetFormat:
    def __init__(self, database: Any, path: Path, copy_from: BinaryIO | None) -> None:
        if copy_from:
            with path.open("wb") as file:
                shutil.copyfileobj(copy_from, file)
        self._file = f"read_parquet({_literal(path)}, hive_partitioning=false, file_row_number=true)"
        columns = database.execute(f"DESCRIBE FROM {self._file}").fetchall()[:-1]
        self._n_rows: int = database.execute(f"SELECT count(*) FROM {self._file}").fetchone()[0]
        self.names: list[str] = [column[0] for column in columns]
        self.wordy = {place for place, column in enumerate(columns) if not _NUMERIC_TYPE.fullmatch(column[1])}
        self.decimal: str | None = "."
        self.lines_before = 0
        self.share_read = 0.0

    def parts(self) -> Iterator[None]:
        step = max(PART_CELLS // len(self.names), 1)
        for start in range(0, self._n_rows, step):
            self._rows = f"WHERE file_row_number BETWEEN {start} AND {start + step - 1}"
            self.share_read = min((start + step) / self._n_rows, 1.0)
            yield

    def sql(self, numeric: Container[int], decimal: str | None) -> str:
        aliases = ", ".join(f"c{place}" for place in range(len(self.names)))
        return f"(FROM {self._file} {self._rows}) AS part({aliases})"


class _Layout(NamedTuple):
    """The head of a file as one separator splits it."""

    merit: tuple[int, int]  # how many of the expected names its header holds, and how many columns
    separator: str
    header_end: int  # counted in lines
    names: list[str]
    sample: list[list[str]]


def _layout(lines: list[str], separator: str, expected: set[str]) -> _Layout:
    """The header is the first row with the most expected names and a table's width, so titles are passed over.

    DuckDB's own detection cannot know the names, and mistakes decimal commas for separators.
    """
    reader, rows, ends = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], []
    with contextlib.suppress(
        csv.Error
    ):  # a wrong separator, or a fault that DuckDB will report with its line
        for row in filter(None, reader):
            rows.append(row)
            ends.append(reader.line_num)
    filled = [[cell for cell in row if cell] for row in rows[:MAX_TITLE_ROWS]]
    width = min([3, *(len(row) for row in filled[len(filled) // 2 :] if row)])
    scores = [(len(expected.intersection(map(fold_name, row))), len(row) >= width) for row in filled]
    if not scores:
        return _Layout((0, 0), separator, 0, [], [])
    header = scores.index(max(scores))
    names = [name.strip() for name in rows[header]]
    sample = rows[header + 1 :][: -(-SAMPLED_CELLS // len(names))]
    return _Layout((scores[header][0], len(names)), separator, ends[header], names, sample)


class DelimitedFormat:
    """Parts pass through `scratch` as UTF-8 with one kind of line end, which is all that DuckDB reads."""

    def __init__(
        self, stream: BinaryIO, name: str, scratch: Path, expected: Sequence[str], encoding: str
    ) -> None:
        self._text, self._name, self._scratch = io.TextIOWrapper(stream, encoding), name, scratch
        head = self._read_rows(HEAD_CHARACTERS).removeprefix("\ufeff")
        if not head.strip():
            raise ValueError(f"{name} is empty.")
        if "\0" in head[:4]:
            raise UnicodeError
        lines, wanted = io.StringIO(head).readlines(), set(filter(None, map(fold_name, expected)))
        layouts = (_layout(lines, separator, wanted) for separator in SEPARATORS)
        _, self.separator, self.lines_before, self.names, sample = max(
            layouts, key=lambda layout: layout.merit
        )
        self._pending = "".join(lines[self.lines_before :])
        self.decimal = decimal_mark(cell for row in sample for cell in row)
        # These columns are fetched as text without trying for numbers. DuckDB would take 2024_01 for one.
        self.wordy = {
            place
            for place, cells in enumerate(zip(*sample, strict=False))
            if 2 * sum(cell[:1].isalpha() or "_" in cell for cell in cells) > len(cells)
        }

    def _read_rows(self, characters: int) -> str:
        """Read on to the end of a line, and of a quoted cell that spans lines."""
        pieces = [self._text.read(characters), self._text.readline(MAX_ROW_BYTES)]
        if len(pieces[1]) == MAX_ROW_BYTES:
            raise ValueError(f"{self._name} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes.")
        quotes, room = sum(piece.count('"') for piece in pieces), MAX_ROW_BYTES
        while quotes % 2 and room > 0 and (line := self._text.readline(MAX_ROW_BYTES)):
            pieces.append(line)
            quotes, room = quotes + line.count('"'), room - len(line)
        return "".join(pieces)

    def sql(self, numeric: Container[int], decimal: str | None) -> str:
        """The columns in `numeric` are parsed as numbers, which fails on any other text."""
        kinds = (
            f"c{place}: '{'DOUBLE' if place in numeric else 'VARCHAR'}'" for place in range(len(self.names))
        )
        return (
            f"read_csv({_literal(self._scratch)}, {_DIALECT}, columns={{{', '.join(kinds)}}}, hive_partitioning=false, "
            f"delim='{self.separator}', decimal_separator='{',' if decimal == ',' else '.'}', "
            f"max_line_size={MAX_ROW_BYTES}, buffer_size={2 * MAX_ROW_BYTES})"
        )

    def parts(self) -> Iterator[None]:
        text, blank_rows = self._pending + self._read_rows(PART_CHARACTERS), 0
        while text:
            following = self._read_rows(0)
            filled = text if following else text.rstrip("\n \t,;|\x1a")
            if not following and filled:  # keep the last row's own empty cells
                filled += text[len(filled) :].partition("\n")[0].rstrip("\x1a") + "\n"
            cleaned, blanks = _BLANK_ROW.subn("\n", "\n" + filled)
            if blanks:
                blank_rows += sum(self.separator in row for row in _BLANK_ROW.findall("\n" + filled))
            self._scratch.write_bytes(memoryview(cleaned.encode())[1:])
            yield
            self.lines_before += text.count("\n")
            text = following + self._read_rows(PART_CHARACTERS)
        if blank_rows:
            warnings.warn(f"{self._name}: skipped {blank_rows:,} row(s) with every cell empty.", stacklevel=1)
