"""Present a CSV, TSV or Parquet file to DuckDB, a bounded part at a time.

Each part is SQL for a table whose columns are named by position: c0, c1, ...
"""

import csv
import glob
import io
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from fastlr.io.cells import decimal_mark, fold_name

PART_CHARACTERS = 1 << 24  # larger parts need fewer queries and more memory
PART_CELLS = 1 << 22  # the same, for Parquet
MAX_ROW_BYTES = 1 << 21
HEAD_CHARACTERS = 1 << 16  # searched for the header, the separator and the decimal mark
SAMPLED_CELLS = 5000  # of those, how many vote on the decimal mark
SNIFFED_LINES = 5  # with more, a faulty row could mislead DuckDB about the separator
_SEPARATOR = re.compile("[,;\t|]")
_BLANK_ROW = re.compile(r"\n[ \t,;|]+(?=\n)")
_DIALECT = "header=false, comment='', quote='\"', escape='\"', hive_partitioning=false"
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
        self._file = f"read_parquet({_literal(path)}, hive_partitioning=false)"
        columns = database.execute(f"DESCRIBE FROM {self._file}").fetchall()
        self._n_rows: int = database.execute(f"SELECT count(*) FROM {self._file}").fetchone()[0]
        self.names: list[str] = [column[0] for column in columns]
        self.wordy = {place for place, column in enumerate(columns) if not _NUMERIC_TYPE.fullmatch(column[1])}
        self.decimal: str | None = "."
        self.lines_before = 0
        self.share_read = 0.0

    def parts(self) -> Iterator[str]:
        aliases = ", ".join(f"c{place}" for place in range(len(self.names)))
        step = max(PART_CELLS // len(self.names), 1)
        for start in range(0, self._n_rows, step):
            self.share_read = min((start + step) / self._n_rows, 1.0)
            yield f"(FROM {self._file} LIMIT {step} OFFSET {start}) AS part({aliases})"


def _header_line(lines: list[str], expected: Sequence[str]) -> int:
    """Pass over titles: the header is the first line with the most expected names and a table's width."""
    wanted = {fold_name(_SEPARATOR.split(name)[0]) for name in expected}
    unquoted = (re.sub(r'"([^",;\t|]*+)[^"]*+"', r"\1", line) for line in lines)
    rows = [
        [cell for cell in _SEPARATOR.split(fold_name(line.replace("\t", ","))) if cell] for line in unquoted
    ]
    width = min(3, min((len(row) for row in rows[len(rows) // 2 :] if row), default=1))
    scores = [(len(wanted.intersection(row)), len(row) >= width) for row in rows]
    return scores.index(max(scores))


class DelimitedFormat:
    """Parts pass through `scratch` as UTF-8 with one kind of line end, which is all that DuckDB reads."""

    def __init__(
        self,
        database: Any,
        stream: BinaryIO,
        name: str,
        scratch: Path,
        expected: Sequence[str],
        encoding: str,
    ) -> None:
        self._text, self._name, self._scratch = io.TextIOWrapper(stream, encoding), name, scratch
        head = self._read_rows(HEAD_CHARACTERS).removeprefix("\ufeff")
        if not head.strip():
            raise ValueError(f"{name} is empty.")
        if "\0" in head[:4]:
            raise UnicodeError
        lines = head.split("\n")
        titles = _header_line(lines[:100], expected)
        head = "\n".join(lines[titles:])
        scratch.write_bytes("\n".join(lines[titles : titles + SNIFFED_LINES]).encode())
        tolerant = "skip=0, all_varchar=true, ignore_errors=true, strict_mode=false"
        sniff = f"sniff_csv({_literal(scratch)}, {_DIALECT}, {tolerant})"
        (self.separator,) = database.execute(f"SELECT Delimiter FROM {sniff}").fetchone()

        rest = io.StringIO(head)
        rows = csv.reader(rest, delimiter=self.separator, skipinitialspace=True)
        self.names = [name.strip() for name in next(rows)]
        self.lines_before, self._pending = titles + rows.line_num, head[rest.tell() :]
        sample = self._sample(rows)
        self.decimal = decimal_mark(cell for row in sample for cell in row)
        # Only for speed: these columns are fetched as text, without first trying each cell as a number.
        self.wordy = {
            place
            for place, cells in enumerate(zip(*sample, strict=False))
            if 2 * sum(cell[:1].isalpha() for cell in cells) > len(cells)
        }

    def _sample(self, rows: Iterator[list[str]]) -> list[list[str]]:
        sample: list[list[str]] = []
        try:
            while len(sample) * len(self.names) < SAMPLED_CELLS:
                sample += filter(None, [next(rows)])
        except (StopIteration, csv.Error):  # DuckDB will report a fault, with its line
            pass
        return sample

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

    def parts(self) -> Iterator[str]:
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(self.names)))
        options = f"delim='{self.separator}', columns={{{columns}}}, new_line='\\n', auto_detect=false"
        options += f", max_line_size={MAX_ROW_BYTES}, buffer_size={2 * MAX_ROW_BYTES}"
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
            yield f"read_csv({_literal(self._scratch)}, {_DIALECT}, {options})"
            self.lines_before += text.count("\n")
            text = following + self._read_rows(PART_CHARACTERS)
        if blank_rows:
            warnings.warn(f"{self._name}: skipped {blank_rows:,} row(s) with every cell empty.", stacklevel=1)
