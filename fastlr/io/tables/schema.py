"""How a table's columns become features. A model keeps its schema, so that every file is read alike."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fastlr.io.tables.part import Part
from fastlr.io.tables.text import MISSING_WORDS, fold, to_number

_UNSEEN = -2  # the place of a category that training never saw; the reference has -1


@dataclass
class NumberColumn:
    """One feature. Empty cells take `fill`, and set a second feature if `flags_missing`."""

    name: str
    fill: float | None = None  # None: an empty cell is an error
    flags_missing: bool = False

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flags_missing]


@dataclass
class CategoryColumn:
    """One 0/1 feature for each category, but none for the first if it is the reference."""

    name: str
    categories: list[str]
    has_reference: bool = False

    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories[self.has_reference :]]

    @cached_property
    def places(self) -> dict[str, int]:
        places = dict(zip(self.categories, count(-self.has_reference)))
        if "" in places:  # among numbers, NaN was read as an empty cell
            places.setdefault("nan", places[""])
        return places


@dataclass
class TableSchema:
    columns: list[NumberColumn | CategoryColumn]
    target: str | None = None
    missing_words: list[str] = field(default_factory=lambda: list(MISSING_WORDS))
    decimal: str | None = None
    classes: dict[str, Any] = field(default_factory=dict)  # the label for each category of the target
    missing_numbers: list[float] = field(default_factory=list)  # such as -999, which stand for empty cells

    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names()]

    def for_file(self, target: str | None, missing: Sequence[str]) -> "TableSchema":
        """For a later file, which has its own label column and further words for an empty cell."""
        words = list(map(fold, missing))
        numbers = (to_number(word, "," if self.decimal == "," and "," in word else ".") for word in words)
        return replace(
            self,
            target=target,
            missing_words=self.missing_words + words,
            missing_numbers=[*self.missing_numbers, *filter(math.isfinite, numbers)],
        )

    @property
    def missing(self) -> frozenset[str]:
        """The categories that mean an empty cell."""
        short = (word.removesuffix("inity") for word in self.missing_words if word.endswith("infinity"))
        return frozenset(["", *self.missing_words, *short])  # "inf" is how Arrow gives back what it parsed

    def blanked(self, numbers: np.ndarray) -> np.ndarray:
        """With NaN for the numbers that mean an empty cell."""
        marks = self.missing_numbers
        return np.where(np.isin(numbers, marks), np.nan, numbers) if marks else numbers

    def encode(self, part: Part) -> tuple[np.ndarray | csr_matrix, Counter[str]]:
        """The features of these rows, dense if every column is numeric, and each column's unseen cells."""
        numeric = [column for column in self.columns if isinstance(column, NumberColumn)]
        numbers, flags = self._numbers(part, numeric)
        unseen = Counter[str]()
        if len(numeric) == len(self.columns) and not flags.size:
            return numbers, unseen
        # Every row has the same slots: one for each number, each flag and each column of categories.
        number_slots, flag_slots, category_slots, features, width = [], [], {}, list[int](), 0
        for column in self.columns:
            if isinstance(column, NumberColumn):
                number_slots.append(len(features))
                flag_slots += [len(features) + 1] * column.flags_missing
                features += range(width, width := width + 1 + column.flags_missing)
            else:
                category_slots[len(features)] = column
                features.append(width)
                width += len(column.categories) - column.has_reference
        values = np.ones((len(part), len(features)))
        values[:, number_slots], values[:, flag_slots] = numbers, flags
        if not category_slots:
            return values, unseen
        indices = np.tile(np.array(features, np.int32), (len(part), 1))
        for slot, column in category_slots.items():
            cells = part.cells(column.name)
            places = np.fromiter(map(column.places.get, cells.categories(), repeat(_UNSEEN)), np.int32)
            indices[:, slot] = np.where(places < 0, 0, places + features[slot]).take(cells.codes)
            if places.min() < 0:
                values[:, slot] = (places >= 0).take(cells.codes)
                unseen[column.name] = int(cells.counts()[places == _UNSEEN].sum())
        indptr = np.arange(0, values.size + 1, len(features))
        X = csr_matrix((values.ravel(), indices.ravel(), indptr), shape=(len(part), width))
        X.eliminate_zeros()
        return X, +unseen

    def _numbers(self, part: Part, columns: list[NumberColumn]) -> tuple[np.ndarray, np.ndarray]:
        """These columns with their empty cells filled, and where those are in the columns that flag them."""
        missing = self.missing
        for column in columns:
            if message := part.stray_word(column.name, missing):
                raise ValueError(message)
        numbers = self.blanked(part.numbers([column.name for column in columns]))
        empty = np.isnan(numbers)
        if empty.any():
            numbers = np.where(empty, np.array([column.fill for column in columns], float), numbers)
            for row, place in np.argwhere(np.isnan(numbers))[:1]:
                raise ValueError(f"{part.where(row)}: column {columns[place].name!r} is empty.")
        return numbers, empty[:, np.array([column.flags_missing for column in columns], bool)]
