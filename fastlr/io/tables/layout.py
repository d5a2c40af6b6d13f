"""Find a text table's separator, header and decimal mark from its first lines."""

import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from fastlr.io.tables.text import decimal_mark, fold_name, plain_number

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 100
SAMPLED_CELLS = 5000  # more show a rare decimal mark or word sooner, and slow small files down


class Layout(NamedTuple):
    separator: str
    header_end: int  # counted in lines
    names: list[str]
    decimal: str | None  # None: the first rows do not show it
    sample: list[list[str]]  # the first rows

    def wordy_columns(self, decimal: str | None) -> set[int]:
        """The columns whose first rows hold more than plain numbers."""
        is_plain = re.compile(plain_number(decimal)).match
        columns = enumerate(zip(*self.sample, strict=False))
        return {place for place, cells in columns if not all(map(is_plain, filter(None, cells)))}


class _Header(NamedTuple):
    merit: tuple[int, int, int]  # how many of the expected names it holds, how many columns, and how early
    separator: str
    end: int
    names: list[str]


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row that is not blank, and the line where it ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with contextlib.suppress(csv.Error):  # a wrong separator, or a fault that will be reported with its line
        yield from ((row, reader.line_num) for row in reader if row)


def _header(lines: list[str], separator: str, expected: set[str]) -> _Header:
    """The first row with the most expected names and a table's width, so that titles are passed over."""
    rows = list(islice(_rows(lines, separator), MAX_TITLE_ROWS))
    if not rows:
        return _Header((0, 0, 0), separator, 0, [])
    widths = [len(row) - row[1:].count("") if any(row) else 0 for row, _ in rows]  # row labels have no name
    least = min([3, *filter(None, widths[len(rows) // 2 :])])
    found = [len(expected.intersection(fold_name("\0".join(row)).split("\0"))) for row, _ in rows]
    best = max(range(len(rows)), key=lambda index: (found[index], widths[index] >= least))
    names, end = rows[best]
    return _Header((found[best], len(names), -end), separator, end, [name.strip() for name in names])


def find_layout(lines: list[str], expected: Sequence[str]) -> Layout:
    """`expected` holds column names. Sniffers that cannot know them mistake decimal commas for separators."""
    wanted, text = set(filter(None, map(fold_name, expected))), "".join(lines)
    headers = (_header(lines, separator, wanted) for separator in SEPARATORS if separator in text + ",")
    _, separator, end, names = max(headers, key=lambda header: header.merit)
    n_sampled = SAMPLED_CELLS // max(len(names), 1) + 1
    sample = [row for row, _ in islice(_rows(lines[end:], separator), n_sampled) if any(row)]
    if sample and all(row[len(names) :] == [""] for row in sample):  # each row ends with a separator
        names.append("")
    return Layout(separator, end, names, decimal_mark(chain.from_iterable(sample)), sample)
