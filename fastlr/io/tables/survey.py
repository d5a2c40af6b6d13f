"""Decide from a training table how each of its columns is to be read."""

import math
import reprlib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from fastlr.io.tables.part import Cells, Part
from fastlr.io.tables.schema import CategoryColumn, NumberColumn, TableSchema
from fastlr.io.tables.text import SPELLED_NUMBER, as_number
from fastlr.wording import first_few

# Words are strays in a column of numbers, not categories, below this share of its cells or distinct values.
STRAY_SHARE = 0.1
MANY_CATEGORIES = 100  # from here on, categories that look like identifiers or measurements draw a warning


@dataclass
class ColumnSurvey:
    name: str
    is_categorical: bool
    n_rows: int = 0
    n_numbers: int = 0
    n_words: int = 0
    total: float = 0.0
    first_word: str = ""  # a message about it
    merged: str = ""  # two spellings of one category
    categories: dict[str, str] = field(default_factory=dict)  # with how each is first written

    def count_numbers(self, n_rows: int, n_numbers: int, total: float) -> None:
        self.n_rows += n_rows
        self.n_numbers += n_numbers
        self.total += total

    def count_cells(self, part: Part, schema: TableSchema) -> None:
        cells, missing = part.cells(self.name), schema.missing
        counts, is_number = cells.counts(), ~np.isnan(schema.blanked(cells.numbers))
        total = np.sum(counts * cells.numbers, where=is_number)
        self.count_numbers(len(part), int(counts[is_number].sum()), float(total))
        self.n_words += int(counts[cells.are_words(missing)].sum())
        self.first_word = self.first_word or part.stray_word(self.name, missing)

    def list_categories(self, cells: Cells) -> None:
        keys = cells.categories()
        texts = cells.texts + keys[len(cells.texts) :]
        firsts = list(map(self.categories.setdefault, keys, texts))
        if not self.merged and firsts != texts:
            for key, first, text in zip(keys, firsts, texts, strict=True):
                if first != text and math.isnan(as_number(key)):
                    self.merged = (
                        f"spellings such as {reprlib.repr(first)} and {reprlib.repr(text)} count as one"
                    )
                    break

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
            mean = self.total / self.n_numbers
            filled = f"; {n_empty:,} empty, filled with the mean ({mean:.6g}) and flagged" if n_empty else ""
            return NumberColumn(self.name, mean, n_empty > 0), "number" + filled
        numbers = {key: float(key) for key in filter(SPELLED_NUMBER.fullmatch, self.categories)}
        words = [key for key in self.categories if key and key not in numbers]
        self.refuse_strays(len(words) - len(missing.intersection(words)), len(numbers))
        ordered = sorted(numbers, key=lambda key: (numbers[key], key)) + sorted(words)
        ordered += [""] * ("" in self.categories)
        self._warn_if_too_many()
        examples = (reprlib.repr(self.categories[key]) if key else "empty" for key in ordered)
        description = f"{len(ordered):,} categories: {first_few(examples, 3)}"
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


def survey_columns(
    surveys: dict[str, ColumnSurvey], schema: TableSchema, read_parts: Callable[[], Iterable[Part]]
) -> None:
    """Fill in `surveys`. A second pass lists categories, so that no numeric column's values are ever held."""
    for part in read_parts():
        counts, totals = _counts_and_totals(schema.blanked(part.plain))
        for name, count, total in zip(part.plain_names, counts, totals, strict=True):
            surveys[name].count_numbers(len(part), count, total)
        for name in surveys.keys() & part.others:
            surveys[name].count_cells(part, schema)
    for survey in surveys.values():
        survey.refuse_strays(survey.n_words, survey.n_numbers)
    categorical = [survey for survey in surveys.values() if survey.is_categorical or survey.n_words]
    for part in read_parts() if categorical else ():
        for survey in categorical:
            survey.list_categories(part.cells(survey.name))


def _counts_and_totals(numbers: np.ndarray) -> tuple[list[int], list[float]]:
    """Of each column's numbers, leaving out NaN."""
    counts, totals = np.full(numbers.shape[1], len(numbers)), np.einsum("ij->j", numbers)
    if np.isnan(totals).any():
        empty = np.isnan(numbers)
        counts, totals = counts - empty.sum(axis=0), np.einsum("ij->j", np.where(empty, 0.0, numbers))
    return counts.tolist(), totals.tolist()
