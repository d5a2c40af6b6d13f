"""Gradient descent on rows that arrive in chunks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastlr.data.labels import check_labels, check_sample_weight, class_factors, encode_labels
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.used_columns import is_wide
from fastlr.model import check_width
from fastlr.parameters import require_integer
from fastlr.sgd.descent import Descent
from fastlr.sgd.epochs import Epochs
from fastlr.sgd.narrowing import Narrowing
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.state import State, blank_state, is_shared, state_from
from fastlr.solvers.progress import Step
from fastlr.threads import thread_count

# A rate has diverged when the stream's mean loss is this many times that of guessing. The first rows are
# excused, since a few can be badly wrong at any rate.
_DIVERGED, _EXCUSED_ROWS = 10.0, 100


class Stream:
    """`feed` each chunk, then `end_epoch`, and repeat.

    `n_rows` is the number of rows in an epoch, if known; otherwise every row fed counts as a new one. With
    `is_planned`, there will be at most `max_iter` epochs, and the automatic rates fall to zero over them.
    """

    def __init__(
        self,
        settings: SGDSettings,
        classes: np.ndarray,
        n_columns: int,
        n_rows: int | None = None,
        is_planned: bool = False,
        past: tuple[State, list[Step]] | None = None,
    ) -> None:
        if len(classes) < 2:
            raise ValueError(f"A fit needs two classes, but there is only one class: {classes.tolist()}.")
        state, history = past or (blank_state(n_columns, len(classes)), [])
        if n_rows is not None:
            require_integer("n_rows", n_rows, 1)
            state = state._replace(tally=replace(state.tally, n_rows=int(n_rows), is_n_rows_final=True))
        self.settings, self.classes, self._state = settings, classes, state.suited_to(settings)
        self._planned_visits = n_rows * int(settings.max_iter) if n_rows and is_planned else math.inf
        self._epochs = Epochs(settings, history)
        self._loss, self._norms, self._is_noisy = 0.0, self._state.norms, True

    @classmethod
    def resume(cls, settings: SGDSettings, attributes: Mapping[str, Any], n_rows: int | None = None) -> Self:
        """Continue from fitted attributes. Their history and arrays may change, unless something else holds them."""
        must_copy, history = is_shared(attributes), attributes["history_"]
        past = (state_from(attributes, must_copy), history.copy() if must_copy else history)
        return cls(settings, np.asarray(attributes["classes_"]), len(past[0].weights), n_rows, past=past)

    def feed(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        """Check a chunk, which need not hold every class, and visit each of its rows once."""
        self.try_out(CheckedMatrix(X, thread_count(self.settings.n_jobs)), y, sample_weight)()

    def try_out(self, matrix: CheckedMatrix, y: Any, sample_weight: Any) -> Callable[[], None]:
        """Do the part of `feed` that can fail, which changes nothing. Return the rest."""
        settings, start = self.settings, self._state
        check_width(matrix.n_columns, len(start.weights))
        labels, weight = self._targets(y, sample_weight, matrix.n_rows)
        if not weight.any():
            return lambda: None
        # While every row counts as new, the objective's penalty does not grow. The steps still apply one, to
        # keep the columns that they move in balance; for the others it would only undo what was learnt.
        penalises_all = math.isfinite(settings.C) and (
            start.tally.is_n_rows_final or not settings.is_automatic
        )
        needs_inertia, narrowing = penalises_all and settings.is_automatic, None
        if is_wide(matrix) and not (needs_inertia and start.inertia is None):
            narrowing = Narrowing(matrix, thread_count(settings.n_jobs), start.centred)
            matrix, start = narrowing.matrix, narrowing.narrow(start)
        descent = Descent(settings, start, matrix, labels, weight, self._planned_visits)
        loss, tally = descent.run_pass(), descent.tally
        descent.check_loss(tally.loss / (1 + _EXCUSED_ROWS / tally.visits) / tally.visited_weight, _DIVERGED)
        end = descent.state(descent.model())._replace(inertia=descent.inertia() if needs_inertia else None)
        penalty = descent.coefficients.penalty() if penalises_all else None

        def keep() -> None:
            before = self._state
            self._state = narrowing.update(before, start, end, penalty) if narrowing else end
            self._loss, self._is_noisy = self._loss + loss, descent.plan.randomness > 0
            self._norms = self._state.norms if self._is_noisy else before.norms  # where the loss was taken

        return keep

    def _targets(self, y: Any, sample_weight: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        present, codes = encode_labels(check_labels(y, n_rows))
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(f"y holds {unknown[:10]}, but the classes are {self.classes.tolist()}.")
        labels = np.array([position[label] for label in present.tolist()], np.int32)[codes]
        weight, class_weight = check_sample_weight(sample_weight, n_rows), self.settings.class_weight
        if isinstance(class_weight, str) and class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For a stream, give a dict of weights, "
                "as from sklearn.utils.class_weight.compute_class_weight."
            )
        if class_weight is not None:
            weight *= class_factors(class_weight, self.classes, np.empty(0))[labels]
        return labels, weight

    def end_epoch(self) -> bool:
        """Record the epoch, and return whether progress has stopped."""
        objective, self._loss = self._epochs.record(self._loss, self._norms), 0.0
        return self._epochs.has_stopped(objective, self._state.tally, self._is_noisy)

    def attributes(self) -> dict[str, Any]:
        """An estimator's fitted attributes."""
        return self._state.attributes(self.classes) | self._epochs.attributes()
