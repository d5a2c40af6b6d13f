"""A whole fit by gradient descent: its epochs, its stop, and whether it fell short."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.labels import Targets
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.used_columns import is_wide
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.scores import weights_and_intercept
from fastlr.sgd.descent import Descent
from fastlr.sgd.epochs import Epochs
from fastlr.sgd.narrowing import Narrowing
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.shortfall import ACCEPTED, Yardstick
from fastlr.sgd.state import State, Tally

_DIVERGED = 2.0  # a rate has diverged if the fit ends with this many times the loss of guessing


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


def _counter(settings: SGDSettings) -> Iterable[int]:
    if not settings.verbose:
        return range(settings.max_iter)
    from tqdm.auto import trange

    return trange(settings.max_iter, desc="fitting", unit="epoch")


def _first_intercept(targets: Targets, settings: SGDSettings) -> np.ndarray:
    """The automatic rate starts from the classes' shares; a rate of the user's from zero, as in the textbook."""
    logs = np.log(np.bincount(targets.labels, targets.weight, len(targets.classes)))
    intercept = np.diff(logs) if len(logs) == 2 else logs - logs.mean()
    return intercept if settings.is_automatic and settings.fit_intercept else np.zeros_like(intercept)


def train(
    matrix: CheckedMatrix, targets: Targets, settings: SGDSettings
) -> tuple[dict[str, Any], str | None]:
    """Fit checked inputs. Return the fitted attributes, and a warning if the fit fell short."""
    (classes, labels, weight), n_threads = targets, threads.thread_count(settings.n_jobs)
    narrowing = Narrowing(matrix, n_threads) if is_wide(matrix) else None
    matrix, validation = narrowing.matrix if narrowing else matrix, None
    if settings.early_stopping:
        held = _hold_out(targets, settings)
        held_matrix = CheckedMatrix(matrix.source[held], n_threads)
        validation = MemoryLoss(
            held_matrix, labels[held], weight[held] / weight[held].sum(), len(classes), n_threads
        )
        weight = weight.copy()
        weight[held] = 0
    n_rows = int(np.count_nonzero(weight))
    start = State(Tally(), None, _first_intercept(Targets(classes, labels, weight), settings))
    descent = Descent(settings, start, matrix, labels, weight, n_rows * int(settings.max_iter), is_all=True)
    epochs, tally, is_noisy = Epochs(settings, []), descent.tally, descent.plan.randomness > 0

    best, losses, has_stopped = None, list[float](), False
    yardstick, accepted = None, max(ACCEPTED, float(settings.tol or 0))
    for _ in _counter(settings):
        before, loss = descent.norms, descent.run_pass()
        value = epochs.record(loss, descent.norms if is_noisy else before)  # where the loss was taken
        if validation:
            coef = descent.model()
            losses.append(value := validation.value(*weights_and_intercept(coef)))
            best = coef if value <= min(losses) else best
        if has_stopped := epochs.has_stopped(value, tally, is_noisy):
            if validation:
                break
            yardstick = Yardstick(matrix, targets, settings, len(epochs.history))
            if not settings.is_automatic or yardstick.shortfall(descent.model()) <= accepted:
                break
            # Run the rest of the plan, at rates that stalls no longer lower.
            epochs.tol, tally.cooling = None, 1.0 if is_noisy else tally.cooling

    coef = descent.model() if best is None else best
    if not settings.is_automatic:
        loss = MemoryLoss(matrix, labels, weight, len(classes), n_threads).value(*weights_and_intercept(coef))
        descent.check_loss(loss / float(weight.sum()), _DIVERGED)
    # Rows given to partial_fit are further ones, and may need steps as long as ever.
    tally.cooling, state = 1.0, descent.state(coef)
    state = narrowing.widen(state) if narrowing else state
    attributes = state.attributes(classes) | epochs.attributes()
    if validation:
        attributes["validation_losses_"] = np.array(losses)
    if yardstick and (shortfall := yardstick.shortfall(coef)) > accepted:
        remedy = "Raise max_iter" if settings.is_automatic else "Change learning_rate"
        return attributes, (
            f"Gradient descent ended at least {shortfall:.1%} above the optimum after {len(epochs.history)} "
            f"epochs. {remedy}, or use LogisticRegression, which reaches the optimum."
        )
    if has_stopped or yardstick or settings.tol is None:
        return attributes, None
    return attributes, (
        f"The loss was still falling after max_iter={settings.max_iter} epochs. Raise max_iter, set tol=None to "
        "run that many without this warning, or use LogisticRegression, which reaches the optimum sooner."
    )
