"""How a table's columns become features. A model keeps its schema, so that every file is read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fastlr.io.cells import MISSING_WORDS, Cells, fold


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
        return {category: place - self.has_reference for place, category in enumerate(self.categories)}


@dataclass
class TableSchema:
    columns: list[NumberColumn | CategoryColumn]
    target: str | None = None
    missing_words: list[str] = field(default_factory=lambda: list(MISSING_WORDS))
    decimal: str | None = None
    classes: dict[str, Any] = field(default_factory=dict)  # the label for each category of the target

    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names()]

    def for_file(self, target: str | None, missing: Sequence[str]) -> "TableSchema":
        """For a later file, which has its own label column and further words for an empty cell."""
        return replace(self, target=target, missing_words=[*self.missing_words, *map(fold, missing)])

    def encode(self, part: Mapping[str, Cells], unseen: dict[str, int]) -> np.ndarray | csr_matrix:
        """The features of these rows, dense if every column is numeric. `unseen` counts new categories."""
        slots: list[tuple[np.ndarray | int, np.ndarray]] = []  # each row's column and value
        width = 0
        for column in self.columns:
            cells = part[column.name]
            if isinstance(column, NumberColumn):
                empty = np.isnan(cells.numbers)
                slots.append((width, np.where(empty, column.fill or 0.0, cells.numbers)))
                slots += [(width + 1, empty)] * column.flags_missing
                width += 1 + column.flags_missing
            else:
                keys, codes = cells.categories()
                places = np.array([column.places.get(key, -2) for key in keys], np.int32)[codes]
                if count := np.count_nonzero(places == -2):
                    unseen[column.name] = unseen.get(column.name, 0) + int(count)
                slots.append((np.maximum(places + width, 0), places >= 0))
                width += len(column.categories) - column.has_reference
        values = _side_by_side([values for _, values in slots], np.float64)
        if all(isinstance(column, NumberColumn) for column in self.columns):
            return values
        indices = _side_by_side([np.broadcast_to(places, len(values)) for places, _ in slots], np.int32)
        indptr = np.arange(0, values.size + 1, len(slots))
        X = csr_matrix((values.ravel(), indices.ravel(), indptr), shape=(len(values), width))
        X.eliminate_zeros()
        return X


def _side_by_side(columns: list[np.ndarray], dtype: type) -> np.ndarray:
    return np.ascontiguousarray(np.array(columns, dtype).T)
