"""A descent on only the columns that wide, sparse rows use, so that its cost follows their entries."""

from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.used_columns import UsedColumns
from fastlr.kernels.narrowing import copy_listed_rows
from fastlr.kernels.settling import Penalty, blend, decay
from fastlr.kernels.vectors import norms
from fastlr.sgd.coefficients import NO_INERTIA, split_columns
from fastlr.sgd.descent import average_share
from fastlr.sgd.state import State

_BY_COLUMN = ("weights", "iterate", "held", "moments", "inertia")
_COPIED_PER_THREAD = 1 << 14  # fewer coefficients are copied sooner than another thread can be woken


def _arrays(state: State) -> dict[str, np.ndarray]:
    return {name: array for name in _BY_COLUMN if (array := getattr(state, name)) is not None}


class Narrowing:
    """`matrix` has only the columns that the given one uses, and the `centred` ones, which every step moves."""

    def __init__(self, matrix: CheckedMatrix, n_threads: int, centred: Any = ()) -> None:
        self.matrix, self._columns = UsedColumns(matrix, centred).narrow()
        self._n_threads, self._left_out = n_threads, matrix.n_columns - self.matrix.n_columns

    def _copy(self, whole: State, narrow: State, to_whole: bool) -> None:
        pairs = [(getattr(whole, name), part) for name, part in _arrays(narrow).items()]
        pairs = [(array.reshape(len(array), -1), part.reshape(len(part), -1)) for array, part in pairs]

        def copy_span(span: tuple[int, int]) -> None:
            for array, part in pairs:
                copy_listed_rows(array, self._columns[slice(*span)], part[slice(*span)], to_whole)

        least = _COPIED_PER_THREAD // len(whole.intercept)
        threads.run(copy_span, threads.split(len(self._columns), self._n_threads, least))

    @staticmethod
    def _resized(state: State, allocate: Any, change: int) -> State:
        shapes = {name: (len(array) + change, *array.shape[1:]) for name, array in _arrays(state).items()}
        return state._replace(**{name: allocate(shape) for name, shape in shapes.items()})

    def narrow(self, whole: State) -> State:
        """A copy of what a descent on `matrix` starts from."""
        start = self._resized(whole._replace(inertia=None), np.empty, -self._left_out)
        self._copy(whole, start, to_whole=False)
        return start

    def widen(self, end: State, whole: State | None = None) -> State:
        """A descent's `end` for all the columns. It is written over the arrays of `whole`, or over zeros."""
        whole = whole or self._resized(end, np.zeros, self._left_out)
        self._copy(whole, end, to_whole=True)
        arrays: dict[str, Any] = {name: getattr(whole, name) for name in _arrays(end)}
        return end._replace(**arrays, centred=self._columns[end.centred])

    def update(self, whole: State, start: State, end: State, penalty: Penalty | None) -> State:
        """`widen`, after the columns that were left out have borne `penalty` and moved their average."""
        reached = whole.reached[0]
        parts = split_columns(len(reached), reached.shape[1], self._n_threads)
        if penalty:
            inertia = NO_INERTIA if end.inertia is None else whole.inertia
            threads.run(lambda part: decay(reached, whole.held, inertia, penalty, *part), parts)
        if whole.iterate is not None:
            share = average_share(end.tally.visits - start.tally.visits, end.tally.visits)
            as_they_are = (reached, np.array([1.0, 0.0]), NO_INERTIA)
            threads.run(lambda part: blend(*as_they_are, whole.weights, share, *part), parts)
        updated = self.widen(end, whole)
        if penalty:
            terms = threads.run(lambda part: norms(reached[slice(*part)]), parts)
        else:
            magnitudes, squares = norms(start.reached[0])
            terms = [whole.norms, (-magnitudes, -squares), end.norms]
        magnitudes, squares = map(sum, zip(*terms, strict=True))
        return updated._replace(norms=(magnitudes, squares))
