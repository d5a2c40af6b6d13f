"""Whole fits and streams by gradient descent: epochs, stopping, and fitted attributes."""

import dataclasses
import math
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from fastlr import threads
from fastlr.data.labels import Targets, check_labels, check_sample_weight, class_factors, encode_labels
from fastlr.data.matrix import CheckedMatrix
from fastlr.model import LinearModel, check_width
from fastlr.objectives.memory import MemoryLoss, weights_and_intercept
from fastlr.parameters import require_integer
from fastlr.sgd.descent import Descent, Tally
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.shortfall import ACCEPTED, Yardstick
from fastlr.solvers.progress import Step

NAME = "sgd"
_COOLING, _MOST_COOLING = 1.4, 1e6  # an epoch without progress divides the automatic rates by the first
_ROUNDING = 1e-9
# A rate has diverged when the loss is this many times that of guessing: at the end of a fit, or on average
# over a stream. There the first rows are excused, since a few can be badly wrong at any rate.
_DIVERGED_FIT, _DIVERGED_STREAM, _EXCUSED_ROWS = 2.0, 10.0, 100


class Trainer:
    """A descent that is fed chunks of rows: `feed` each chunk, then `end_epoch`, and repeat.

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
    ) -> None:
        if len(classes) < 2:
            raise ValueError(f"A fit needs two classes, but there is only one class: {classes.tolist()}.")
        self.settings, self.classes, self._tol = settings, classes, settings.tol
        planned_visits = n_rows * int(settings.max_iter) if n_rows and is_planned else math.inf
        self.descent = Descent(settings, n_columns, len(classes), Tally(), planned_visits)
        self._declare(n_rows)
        self.history: list[Step] = []
        self._epoch_loss, self._norms, self._best, self._stalls = 0.0, (0.0, 0.0), math.inf, 0
        self._started, self._stored_pressure = time.perf_counter(), None

    def _declare(self, n_rows: int | None) -> None:
        if n_rows is not None:
            require_integer("n_rows", n_rows, 1)
            self.descent.tally.n_rows, self.descent.tally.is_n_rows_final = int(n_rows), True

    @classmethod
    def resume(cls, settings: SGDSettings, attributes: Mapping[str, Any], n_rows: int | None = None) -> Self:
        """Continue from what `attributes()` returned, of which only the history will change."""
        coef, state = np.asarray(attributes["coef_"]), attributes["_state_"]
        trainer = cls(settings, np.asarray(attributes["classes_"]), coef.shape[1])
        descent, model = trainer.descent, (coef.T, attributes["intercept_"])
        descent.tally, trainer.history = Tally(**state["tally"]), attributes["history_"]
        trainer._declare(n_rows)
        if settings.average and state["iterate"] is not None:
            descent.average = np.ascontiguousarray(np.vstack(model), np.float64)
            model = (state["iterate"][:-1], state["iterate"][-1])
        descent.coefficients.assign(*model)
        trainer._stored_pressure = state["pressure"] if settings.l1_ratio else None
        trainer._started -= trainer.history[-1].seconds if trainer.history else 0.0
        return trainer

    def feed(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        """Check a chunk, which need not hold every class, and visit each of its rows once."""
        matrix = X if isinstance(X, CheckedMatrix) else CheckedMatrix(X, self.descent.n_threads)
        check_width(matrix, self.descent.coefficients.n_columns)
        labels, weight = self._labels(y, matrix.n_rows), check_sample_weight(sample_weight, matrix.n_rows)
        if self.settings.class_weight is not None:
            if isinstance(self.settings.class_weight, str) and self.settings.class_weight == "balanced":
                raise ValueError(
                    "class_weight='balanced' needs all the rows at once. For a stream, give a dict of weights, "
                    "as from sklearn.utils.class_weight.compute_class_weight."
                )
            weight *= class_factors(self.settings.class_weight, self.classes, np.empty(0))[labels]
        if not weight.any():
            return
        self.descent.take(matrix, labels, weight, is_all=False)
        if self._stored_pressure is not None:
            self.descent.coefficients.restore_pressure(*self._stored_pressure)
            self._stored_pressure = None
        self.run_pass()
        tally = self.descent.tally
        self.check_loss(
            tally.loss / (1 + _EXCUSED_ROWS / tally.visits), tally.visited_weight, _DIVERGED_STREAM
        )

    def _labels(self, y: Any, n_rows: int) -> np.ndarray:
        present, codes = encode_labels(check_labels(y, n_rows))
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(f"y holds {unknown[:10]}, but the classes are {self.classes.tolist()}.")
        return np.array([position[label] for label in present.tolist()], np.int32)[codes]

    def run_pass(self) -> None:
        """Visit the latest chunk again."""
        before = self.descent.norms
        with np.errstate(over="ignore", invalid="ignore"):  # divergence has its own message
            self._epoch_loss += self.descent.run_pass()
        self._norms = self.descent.norms if self.descent.randomness else before  # where the loss was taken
        if not math.isfinite(self._epoch_loss + self.descent.norms[1]):
            raise self._divergence("the loss or the coefficients overflowed")

    def check_loss(self, loss: float, weight: float, limit: float) -> None:
        """Raise if the user's rate has made the loss of rows `limit` times that of guessing."""
        ratio = loss / weight / math.log(len(self.classes))
        if not (self.settings.is_automatic or ratio <= limit):
            raise self._divergence(f"the loss is {ratio:.3g} times that of guessing")

    def _divergence(self, symptom: str) -> ValueError:
        if self.settings.is_automatic:
            return ValueError(f"Gradient descent diverged: {symptom}. X or the weights hold extreme values.")
        return ValueError(
            f"Gradient descent diverged: {symptom}. The learning rate {self.settings.first_rate:g} is too large "
            "for these columns. Lower it, scale the columns, or use learning_rate='auto'."
        )

    def end_epoch(self, validation_loss: float | None = None) -> bool:
        """Record the epoch, and return whether progress has stopped."""
        settings, descent = self.settings, self.descent
        C, ratio, (magnitudes, squares) = float(settings.C), float(settings.l1_ratio), self._norms
        penalty = ratio * magnitudes + (1 - ratio) / 2 * squares
        objective = C * self._epoch_loss + penalty if math.isfinite(C) else self._epoch_loss
        self.history.append(Step(NAME, time.perf_counter() - self._started, objective, math.nan))
        self._epoch_loss = 0.0
        may_stop = self._tol is not None or validation_loss is not None
        value = objective if validation_loss is None else validation_loss
        self._stalls = 0 if value < self._best * (1 - float(self._tol or 0)) else self._stalls + 1
        # Noisy steps are too long once they stall, and exact ones only if they overshoot.
        if (may_stop and self._stalls) if descent.randomness else value > self._best * (1 + _ROUNDING):
            descent.tally.cooling = min(descent.tally.cooling * _COOLING, _MOST_COOLING)
        self._best = min(self._best, value)
        return may_stop and self._stalls >= settings.n_iter_no_change

    def persist(self) -> None:
        """Take back a stop: run the rest of the plan, at rates that stalls no longer lower."""
        self._tol = None
        if self.descent.randomness:
            self.descent.tally.cooling = 1.0

    def coefficients(self) -> np.ndarray:
        """A new (columns + 1, scores) array of the model so far: the average, if one is kept."""
        average = self.descent.average
        return self.descent.coefficients.export() if average is None else average.copy()

    def attributes(self, coef: np.ndarray | None = None) -> dict[str, Any]:
        """An estimator's fitted attributes, for the latest or for earlier `coefficients()`."""
        descent, coef = self.descent, self.coefficients() if coef is None else coef
        if coef.shape[1] > 1:
            coef[-1] -= coef[-1].mean()
        state = {
            "tally": {field.name: getattr(descent.tally, field.name) for field in dataclasses.fields(Tally)},
            "iterate": None if descent.average is None else descent.coefficients.export(),
            "pressure": self._stored_pressure or descent.coefficients.pressure(),
        }
        own = {"n_iter_": len(self.history), "history_": self.history, "_state_": state}
        return LinearModel(self.classes, coef[:-1].T, coef[-1]).attributes() | own


def _hold_out(targets: Targets, settings: SGDSettings) -> np.ndarray:
    """Random rows for validation: the same share of each class, but never all of one."""
    rows = np.random.default_rng(int(settings.seed)).permutation(np.flatnonzero(targets.weight))
    rows = rows[np.argsort(targets.labels[rows], kind="stable")]
    groups = np.split(rows, np.bincount(targets.labels[rows]).cumsum()[:-1])
    held = [
        group[: min(round(len(group) * settings.validation_fraction), len(group) - 1)] for group in groups
    ]
    if not any(map(len, held)):
        raise ValueError(
            f"early_stopping needs rows to hold out, but validation_fraction={settings.validation_fraction} "
            f"of each class in {len(rows)} rows is none."
        )
    return np.sort(np.concatenate(held))


def _epochs(settings: SGDSettings) -> Iterable[int]:
    if not settings.verbose:
        return range(settings.max_iter)
    from tqdm.auto import trange

    return trange(settings.max_iter, desc="fitting", unit="epoch")


def train(
    matrix: CheckedMatrix, targets: Targets, settings: SGDSettings
) -> tuple[dict[str, Any], str | None]:
    """Fit checked inputs. Return the fitted attributes, and a warning if the fit fell short."""
    (classes, labels, weight), n_threads = targets, threads.thread_count(settings.n_jobs)
    validation = None
    if settings.early_stopping:
        held = _hold_out(targets, settings)
        held_matrix = CheckedMatrix(matrix.source[held], n_threads)
        validation = MemoryLoss(
            held_matrix, labels[held], weight[held] / weight[held].sum(), len(classes), n_threads
        )
        weight = weight.copy()
        weight[held] = 0
    trainer = Trainer(settings, classes, matrix.n_columns, int(np.count_nonzero(weight)), is_planned=True)
    if settings.is_automatic and settings.fit_intercept:
        logs = np.log(np.bincount(labels, weight, len(classes)))
        trainer.descent.coefficients.assign(None, np.diff(logs) if len(logs) == 2 else logs - logs.mean())
    trainer.descent.take(matrix, labels, weight, is_all=True)

    best, losses, has_stopped = None, list[float](), False
    yardstick, accepted = None, max(ACCEPTED, float(settings.tol or 0))
    for _ in _epochs(settings):
        trainer.run_pass()
        if validation:
            coef = trainer.coefficients()
            losses.append(validation.value(*weights_and_intercept(coef)))
            best = coef if losses[-1] <= min(losses) else best
        if has_stopped := trainer.end_epoch(losses[-1] if losses else None):
            if validation:
                break
            yardstick = Yardstick(matrix, targets, settings, len(trainer.history))
            if not settings.is_automatic or yardstick.shortfall(trainer.coefficients()) <= accepted:
                break
            trainer.persist()

    coef = trainer.coefficients() if best is None else best
    if not settings.is_automatic:
        loss = MemoryLoss(matrix, labels, weight, len(classes), n_threads).value(*weights_and_intercept(coef))
        trainer.check_loss(loss, float(weight.sum()), _DIVERGED_FIT)
    # Rows given to partial_fit are further ones, and may need steps as long as ever.
    trainer.descent.tally.is_n_rows_final, trainer.descent.tally.cooling = False, 1.0
    attributes = trainer.attributes(coef) | ({"validation_losses_": np.array(losses)} if validation else {})
    if yardstick and (shortfall := yardstick.shortfall(coef)) > accepted:
        remedy = "Raise max_iter" if settings.is_automatic else "Change learning_rate"
        return attributes, (
            f"Gradient descent ended at least {shortfall:.1%} above the optimum after {len(trainer.history)} "
            f"epochs. {remedy}, or use LogisticRegression, which reaches the optimum."
        )
    if has_stopped or yardstick or settings.tol is None:
        return attributes, None
    return attributes, (
        f"The loss was still falling after max_iter={settings.max_iter} epochs. Raise max_iter, set tol=None to "
        "run that many without this warning, or use LogisticRegression, which reaches the optimum sooner."
    )
