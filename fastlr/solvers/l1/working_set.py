"""The columns whose coefficients may move in a round: the non-zeros, and the zeros that are near leaving zero."""

from dataclasses import replace

import numpy as np

from fastlr.objectives.duality import NEAR
from fastlr.objectives.objective import Objective, Point

_FIRST_SIZE = 5000  # coefficients for each score: more save rounds, and slow every step
_GROWTH = 3  # the working set may be this many times the non-zeros
_WORTH_COPYING = 0.7  # a smaller working set is copied only if it has under this share of the columns


def _steep(gradient: np.ndarray, least: float) -> np.ndarray:
    slopes = gradient[:-1]
    return np.flatnonzero((slopes > least) | (slopes < -least))


class WorkingSet:
    """`objective` is that of X[:, columns] alone. It starts with every column."""

    def __init__(self, whole: Objective) -> None:
        self._whole = self.objective = whole
        self.columns = np.arange(whole.loss.extent.n_columns)

    def _wanted(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The columns that a new working set would have, and those among them with a zero that wants to move."""
        l1, extent = self._whole.l1, self._whole.loss.extent
        support, near = np.flatnonzero(point.coef[:-1] != 0), _steep(point.gradient, NEAR * l1)
        near = near[point.coef.take(near) == 0]
        room = max(min(_FIRST_SIZE, extent.n_rows) * extent.n_scores, _GROWTH * len(support)) - len(support)
        if len(near) > room:
            near = near[np.argpartition(-np.abs(point.gradient.take(near)), room)[:room]]
        is_wanted = np.zeros(extent.n_columns, bool)
        is_wanted[np.append(support, near) // extent.n_scores] = True
        columns = np.flatnonzero(is_wanted) if is_wanted.any() else self.columns[:1]
        return columns, near[np.abs(point.gradient.take(near)) > l1] // extent.n_scores

    def renew(self, point: Point) -> None:
        """Choose the columns for a round that starts at `point`, and copy them unless the last ones will do."""
        whole, extent, (columns, moving) = self._whole, self._whole.loss.extent, self._wanted(point)
        # Even all of a sparse X is worth copying, as the copy is laid out for faster passes.
        is_raw = self.objective is whole and extent.n_entries != extent.n_rows * extent.n_columns
        is_lacking = not np.isin(moving, self.columns, kind="table").all()
        if is_raw or is_lacking or len(columns) < _WORTH_COPYING * len(self.columns):
            self.objective = whole  # frees the last copy first
            self.columns, self.objective = columns, replace(whole, loss=whole.loss.narrowed(columns))

    def restrict(self, point: Point) -> Point:
        """The same point for `objective`."""
        rows = np.append(self.columns, -1)
        return Point(point.coef[rows], point.value, point.gradient[rows])

    def widen(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients for `objective`, with zeros for the other columns."""
        wide = np.zeros((self._whole.loss.extent.n_columns + 1, coef.shape[1]))
        wide[self.columns], wide[-1] = coef[:-1], coef[-1]
        return wide

    def outside(self, gradient: np.ndarray) -> np.ndarray:
        """The slopes above l1 in the other columns."""
        steep = _steep(gradient, self._whole.l1)
        return gradient.take(steep[~np.isin(steep // gradient.shape[1], self.columns, kind="table")])
