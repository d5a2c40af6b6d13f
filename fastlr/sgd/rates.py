"""Learning rates. The automatic one gives each column its own, from the column's size and frequency."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.columns import FILLED, SQUARES, SUM, add_column_moments

_NOISE_INERTIA = 0.06  # larger makes late steps quieter, and slower to correct early ones
_FIRST_INERTIA = 0.08  # the first step moves its row's score by the residual over this
_BATCH_STEP = 1.5  # in units of the inverse curvature; gradient descent is stable below 2
_CENTRED_ABOVE = (
    0.25  # mean^2 / E[x^2]. Such a column is in at least this share of rows, so centring is cheap
)
_VARIANCE_ROUNDING = 1e-12  # of the raw second moment, from which the variance is a difference
_LEAST_SIZE = 1e-200  # smaller columns count as this large, which keeps their rates finite
_SAMPLED_ROWS = (1024, 8192)  # for the curvature: a batch's worth, within these bounds
_SAFE_GROWTH = 2.0  # of a column's scale in one chunk
_POWER_ITERATIONS = 12
_ENTRIES_PER_MOMENT = 8  # a thread's private moments must each serve this many entries


def column_moments(
    matrix: CheckedMatrix, weight: np.ndarray, earlier: np.ndarray | None, n_threads: int
) -> np.ndarray:
    """A new (3, columns) array: `earlier` plus the weighted sums of x != 0, x and x^2."""

    def add(share: Share) -> np.ndarray:
        moments = np.zeros((3, matrix.n_columns)) if earlier is None or share.index else earlier.copy()
        for chunk in share:
            add_column_moments(matrix.rows, weight, moments, *chunk)
        return moments

    most_threads = matrix.n_entries // (_ENTRIES_PER_MOMENT * matrix.n_columns)
    first, *rest = threads.run(add, matrix.shares(min(n_threads, most_threads)))
    return sum(rest, first)


class Scales(NamedTuple):
    """What the automatic rate knows about the columns, or as plain numbers about the intercept."""

    size: Any  # the mean square of the non-zeros, once centred
    frequency: Any  # the share of rows that have one
    row_length: float  # the sum of the frequencies, the intercept's included

    def inertia(self, row_weight: float, loss: float, batch_curvature: float) -> Any:
        """The inverse rates, after rows of typical weight `row_weight` have given a total of `loss`.

        They grow as in AdaGrad, with the loss standing in for the squared gradients, which it bounds.
        """
        inertia = np.sqrt(self.frequency)
        inertia *= _NOISE_INERTIA * math.sqrt(self.row_length * row_weight) * math.sqrt(loss)
        inertia += _FIRST_INERTIA * self.row_length * row_weight
        if batch_curvature:
            inertia += batch_curvature / _BATCH_STEP * (self.frequency + 1 / _SAMPLED_ROWS[0])
        inertia *= self.size
        return inertia

    def of_intercept(self) -> "Scales":
        return Scales(1.0, 1.0, self.row_length)


def measure(
    moments: np.ndarray, total_weight: float, may_centre: bool
) -> tuple[Scales, np.ndarray, np.ndarray]:
    """Return the columns' scales, which of them to centre, and their means."""
    frequency = moments[FILLED] / total_weight
    with np.errstate(all="ignore"):
        size = np.fmax(moments[SQUARES] / moments[FILLED], _LEAST_SIZE)  # also for 0 / 0, an empty column
    if not math.isfinite(size.max()):
        raise ValueError("The weights times the squares of X overflow. Use smaller sample weights.")
    common = np.flatnonzero(frequency > (_CENTRED_ABOVE if may_centre else math.inf))
    means, squares = moments[SUM, common] / total_weight, moments[SQUARES, common] / total_weight
    is_centred = (means * means > _CENTRED_ABOVE * squares) & (squares > _LEAST_SIZE)
    centred, means, squares = common[is_centred], means[is_centred], squares[is_centred]
    size[centred], frequency[centred] = np.maximum(squares - means**2, _VARIANCE_ROUNDING * squares), 1.0
    return Scales(size, frequency, float(frequency.sum()) + 1), centred, means


def revisable(earlier: np.ndarray, earlier_weight: float, moments: np.ndarray) -> np.ndarray:
    """The columns measured before that a chunk can have made larger, with all those that were centred."""
    has_grown = (moments[SQUARES] != earlier[SQUARES]) & (earlier[FILLED] > 0)
    return np.flatnonzero(has_grown | (earlier[FILLED] > _CENTRED_ABOVE * earlier_weight))


def damping(earlier_size: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Factors for the coefficients of columns that a chunk may have shown to be far larger than they seemed.

    Left as they are, those would give huge scores, which the new, lower rates could not undo.
    """
    return np.minimum(_SAFE_GROWTH * np.sqrt(earlier_size) / np.sqrt(size), 1.0)


def top_curvature(
    X: Any, weight: np.ndarray, rows: np.ndarray, scales: Scales, centre: np.ndarray, batch_size: int
) -> float:
    """The largest eigenvalue of a batch's weighted second moments, standardised, with a column of ones."""
    rng = np.random.default_rng(0)
    rows = rng.choice(rows, min(len(rows), int(np.clip(batch_size, *_SAMPLED_ROWS))), replace=False)
    sample, share = X[rows].astype(np.float64, copy=False), weight[rows] / len(rows)
    unit = (scales.size * (scales.frequency + 1 / _SAMPLED_ROWS[0])) ** -0.5
    vector, value = rng.random(len(unit) + 1), 0.0
    for _ in range(_POWER_ITERATIONS):
        vector /= np.abs(vector).max()
        direction = vector[:-1] * unit
        scores = share * (sample @ direction + (vector[-1] - centre @ direction))
        image = np.append((sample.T @ scores - centre * scores.sum()) * unit, scores.sum())
        vector, value = image, float(vector @ image / (vector @ vector))
    return value * batch_size


def scheduled_steps(rates: np.ndarray, batch_size: int, l2: float, shrink: float) -> np.ndarray:
    """The steps, in the sense of `kernels.lazy`, that apply `rates`, which never rise, to batch means."""
    steps = rates * (shrink / batch_size)
    if l2 and rates[0] == rates[-1]:  # the same product, without waiting for each factor in turn
        steps *= np.exp(np.arange(len(rates)) * math.log1p(rates[0] * l2))
    elif l2:
        steps[1:] *= np.cumprod(1 + rates[:-1] * l2)
    return steps


def safe_step_count(largest_rate: float, l2: float) -> float:
    """How many of `scheduled_steps` leave `shrink` far from overflowing."""
    growth = math.log1p(largest_rate * l2)
    return max(1.0, 200 / growth) if growth else math.inf
