"""Divisions of the rows into a part to fit and a part to score."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Fold(NamedTuple):
    """Row numbers. A row that is listed twice counts twice."""

    train: np.ndarray
    test: np.ndarray


def stratified_folds(labels: np.ndarray, n_folds: int) -> Iterator[Fold]:
    """The folds of scikit-learn's `StratifiedKFold`, which here also takes classes of fewer rows than folds."""
    if not 2 <= n_folds <= len(labels):
        raise ValueError(f"cv must be from 2 to the number of rows (n_samples={len(labels)}), not {n_folds}.")
    present, first_rows = np.unique(labels, return_index=True)
    fold_of_row, dealt = np.empty(len(labels), np.intp), 0
    for label in present[first_rows.argsort()]:
        rows = np.flatnonzero(labels == label)
        fold_of_row[rows] = np.sort((dealt + np.arange(len(rows))) % n_folds)
        dealt += len(rows)
    for fold in range(n_folds):
        yield Fold(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))


def check_folds(splits: Iterable[Any], n_rows: int) -> list[Fold]:
    """Pairs of row numbers or masks, as folds."""
    rows, folds = np.arange(n_rows, dtype=np.min_scalar_type(-n_rows)), []
    for number, split in enumerate(splits):
        try:
            train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in split)
            if train.ndim != 1 or test.ndim != 1:
                raise ValueError("each part must be 1-D")
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Fold {number} of cv is not a (train, test) pair of rows of X: {error}."
            ) from error
        folds.append(Fold(train, test))
    if not folds:
        raise ValueError("cv gave no folds. A generator of folds is used up by the first fit: pass a list.")
    return folds
