"""Decide from a training table how each of its columns is to be read."""

import math
import re
import reprlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fastlr.io.cells import Cells
from fastlr.io.table_schema import CategoryColumn, NumberColumn

# Words are strays in a column of numbers, not categories, below this share of its cells or distinct values.
STRAY_SHARE = 0.1
MANY_CATEGORIES = 100  # from here on, categories that look like identifiers or measurements draw a warning


def stray_word(file: str, name: str, cells: Cells, place: int) -> str:
    """Describe the word at `cells.text_rows[place]`, in a column of numbers."""
    text = cells.texts[cells.codes[place]].strip()
    where = f"{file}, data row {cells.row_numbers[cells.text_rows[place]]:,}"
    advice = " (--decimal sets the decimal mark)" if re.fullmatch(r"[-+\d]*[.,][\d.,]+", text) else ""
    return f"{where}: column {name!r} holds numbers, but this cell is {reprlib.repr(text)}{advice}."


@dataclass
class ColumnSurvey:
    name: str
    is_categorical: bool
    n_rows: int = 0
    n_numbers: int = 0
    n_words: int = 0
    mean: float = 0.0
    first_word: str = ""  # a message about it
    spellings: dict[str, str] = field(default_factory=dict)  # how each category is first written
    merged: str = ""  # two spellings of one category
    categories: Counter[str] = field(default_factory=Counter)

    def count_cells(self, file: str, cells: Cells, missing: frozenset[str]) -> None:
        words, numbers = cells.words(missing), cells.numbers[~np.isnan(cells.numbers)]
        if len(words) and not self.n_words:
            self.first_word = stray_word(file, self.name, cells, words[0])
        self.n_rows += len(cells.numbers)
        self.n_words += len(words)
        self.n_numbers += len(numbers)
        self.mean += float(np.sum((numbers - self.mean) / max(self.n_numbers, 1)))

    def count_categories(self, cells: Cells) -> None:
        keys, codes = cells.categories()
        for key, count in zip(keys, np.bincount(codes, minlength=len(keys)).tolist(), strict=True):
            self.categories[key] += count
        for key, text in zip(cells.keys, map(" ".join, map(str.split, cells.texts)), strict=True):
            first = self.spellings.setdefault(key, text)
            if first != text and not self.merged and math.isnan(as_number(key)):
                self.merged = f"spellings such as {reprlib.repr(first)} and {reprlib.repr(text)} count as one"

    def refuse_strays(self, n_words: int, n_numbers: int) -> None:
        if not self.is_categorical and 0 < n_words <= STRAY_SHARE * (n_words + n_numbers):
            raise ValueError(
                f"{self.first_word} Correct it, or use --missing WORD, --categorical COLUMN or --drop COLUMN."
            )

    def decide(
        self, missing: frozenset[str], has_reference: bool
    ) -> tuple[NumberColumn | CategoryColumn | None, str]:
        """How to read the column, if at all, and the same in words."""
        n_empty = self.n_rows - self.n_numbers - self.n_words
        if n_empty == self.n_rows and len(self.categories) < 2:
            return None, "left out: every cell is empty"
        if not self.categories:
            filled = f"; {n_empty:,} empty, filled with the mean ({self.mean:.6g}) and flagged" * (
                n_empty > 0
            )
            return NumberColumn(self.name, self.mean, n_empty > 0), "number" + filled
        numbers = {key: number for key in self.categories if not math.isnan(number := as_number(key))}
        self.refuse_strays(len(self.categories.keys() - numbers.keys() - missing - {""}), len(numbers))
        ordered = sorted(self.categories, key=lambda key: (key == "", numbers.get(key, math.inf), key))
        self._warn_if_too_many()
        examples = ", ".join(
            reprlib.repr(self.spellings.get(key, key)) if key else "empty" for key in ordered[:3]
        )
        description = f"{len(ordered):,} categories: {examples}" + ", ..." * (len(ordered) > 3)
        description += f"; {self.merged}" * bool(self.merged)
        description += "; the first is the reference" * has_reference
        return CategoryColumn(self.name, ordered, has_reference), description

    def _warn_if_too_many(self) -> None:
        count = len(self.categories)
        if self.is_categorical or count < MANY_CATEGORIES:
            return
        if 2 * count > self.n_rows:
            cause = "most rows have their own"
        elif 2 * sum(key[:1].isdigit() for key in self.categories) > count:
            cause = "they start with digits, like dates or numbers with units"
        else:
            return
        warnings.warn(
            f"Column {self.name!r} became {count:,} categories, and {cause}; consider --drop.", stacklevel=1
        )


def as_number(key: str) -> float:
    """The number that a category stands for, or NaN."""
    return float(key) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?", key) else math.nan


def survey_columns(
    file: str,
    surveys: list[ColumnSurvey],
    missing: frozenset[str],
    read_parts: Callable[[], Iterable[Mapping[str, Cells]]],
) -> None:
    """Fill in `surveys`. A second pass lists categories, so that no numeric column's values are ever held."""
    for part in read_parts():
        for survey in surveys:
            survey.count_cells(file, part[survey.name], missing)
    for survey in surveys:
        survey.refuse_strays(survey.n_words, survey.n_numbers)
    if categorical := [survey for survey in surveys if survey.is_categorical or survey.n_words]:
        for part in read_parts():
            for survey in categorical:
                survey.count_categories(part[survey.name])
