"""Some rows of a table, in memory."""

import re
import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlr.io.tables.text import EXACT_INTEGERS, spell


class Cells(NamedTuple):
    """One column, as its distinct cells. Those that keep their text come first, and plain numbers follow."""

    codes: np.ndarray  # each row's distinct cell
    numbers: np.ndarray  # NaN where a distinct cell holds no number
    texts: list[str]  # as written, but for their spacing
    keys: list[str]  # for each of `texts`, its category

    def categories(self) -> list[str]:
        """The category of each distinct cell. An empty one has ``""``."""
        return self.keys + list(map(spell, self.numbers[len(self.keys) :].tolist()))

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.numbers))

    def are_words(self, missing: frozenset[str]) -> np.ndarray:
        """Which distinct cells are neither numbers nor marked as missing."""
        found = np.zeros(len(self.numbers), bool)
        found[: len(self.keys)] = [key not in missing for key in self.keys]
        return found & np.isnan(self.numbers)

    def select(self, kept: np.ndarray) -> "Cells":
        codes = self.codes[kept]
        is_used = np.bincount(codes, minlength=len(self.numbers)) > 0
        used = np.flatnonzero(is_used[: len(self.keys)]).tolist()
        texts, keys = ([words[code] for code in used] for words in (self.texts, self.keys))
        return Cells((np.cumsum(is_used) - 1)[codes], self.numbers[is_used], texts, keys)


@dataclass
class Part:
    """Columns of plain numbers share one array, so that thousands of them cost no more calls than one."""

    file: str
    row_numbers: np.ndarray  # counting the data rows of the file from 1
    plain_names: list[str]
    plain: np.ndarray  # (rows, plain_names), with NaN for an empty cell
    others: dict[str, Cells]

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.plain_names)}

    def cells(self, name: str) -> Cells:
        if name in self.others:
            return self.others[name]
        distinct, codes = np.unique(self.plain[:, self._places[name]], return_inverse=True)
        if (abs(distinct) >= EXACT_INTEGERS).any():
            raise ValueError(
                f"{self.file}: column {name!r} holds words, and numbers too long to tell apart as numbers. "
                "Name it in --categorical or --drop."
            )
        return Cells(codes, distinct, [], [])

    def numbers(self, names: list[str]) -> np.ndarray:
        """These columns side by side, with NaN where a cell holds no number. It may be `plain` itself."""
        if names == self.plain_names:
            return self.plain
        places = [self._places.get(name, 0) for name in names]
        numbers = self.plain.take(places, axis=1) if self.plain_names else np.empty((len(self), len(names)))
        for place, name in enumerate(names):
            if cells := self.others.get(name):
                numbers[:, place] = cells.numbers[cells.codes]
        return numbers

    def select(self, kept: np.ndarray) -> "Part":
        """The rows where `kept` is true."""
        others = {name: cells.select(kept) for name, cells in self.others.items()}
        return Part(self.file, self.row_numbers[kept], self.plain_names, self.plain[kept], others)

    def where(self, row: int) -> str:
        return f"{self.file}, data row {self.row_numbers[row]:,}"

    def stray_word(self, name: str, missing: frozenset[str]) -> str:
        """A message about the first word in what should be a column of numbers, or ``""`` if it has none."""
        if not ((cells := self.others.get(name)) and (are_words := cells.are_words(missing)).any()):
            return ""
        row = int(are_words[cells.codes].argmax())
        text = cells.texts[cells.codes[row]]
        advice = " (--decimal sets the decimal mark)" if re.fullmatch(r"[-+\d]*[.,][\d.,]+", text) else ""
        return f"{self.where(row)}: column {name!r} holds numbers, but this cell is {reprlib.repr(text)}{advice}."
