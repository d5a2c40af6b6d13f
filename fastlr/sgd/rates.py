"""Learning rates. The automatic one gives each column its own, from the column's size and frequency."""

import math
from typing import NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.columns import add_column_moments, measure_columns

_NOISE_INERTIA = 0.06  # larger makes late steps quieter, and slower to correct early ones
_FIRST_INERTIA = 0.08  # the first step moves its row's score by the residual over this
_BATCH_STEP = 1.5  # in units of the inverse curvature; gradient descent is stable below 2
_SAMPLED_ROWS = (1024, 8192)  # for the curvature: a batch's worth, within these bounds
_LEAST_FREQUENCY = 1 / _SAMPLED_ROWS[0]  # what a sample can tell from zero
_POWER_ITERATIONS = 12
_ENTRIES_PER_MOMENT = 8  # a thread's private moments must each serve this many entries
_GLANCED_ROWS = 256  # enough to tell how many zeros dense rows have


def mean_row_length(matrix: CheckedMatrix) -> float:
    """About how many non-zeros a row has, the intercept's included."""
    if not matrix.is_dense:
        return matrix.n_entries / matrix.n_rows + 1
    sample = matrix.rows[:: max(1, matrix.n_rows // _GLANCED_ROWS)]
    return np.count_nonzero(sample) / len(sample) + 1


def column_moments(matrix: CheckedMatrix, weight: np.ndarray, n_threads: int) -> np.ndarray:
    """A (columns, 3) array of the weighted sums of x != 0, x and x^2."""

    def add(share: Share, merged: np.ndarray | None = None) -> np.ndarray:
        moments = np.zeros((matrix.n_columns, 3))
        is_done = all(add_column_moments(matrix.rows, weight, moments, merged, *chunk) for chunk in share)
        return moments if is_done else add(share, np.zeros(matrix.n_columns))

    most_threads = matrix.n_entries // (_ENTRIES_PER_MOMENT * matrix.n_columns)
    total, *others = threads.run(add, matrix.shares(min(n_threads, most_threads)))
    for other in others:
        total += other
    return total


class Scales(NamedTuple):
    """What the automatic rate knows about the columns."""

    size: np.ndarray  # the mean square of the non-zeros, once centred
    root_frequency: np.ndarray  # the square root of the share of rows that have one
    centre: np.ndarray  # the mean of a column that lies far from zero, else zero
    filled_in: float  # the weight of the zeros in those columns


def measure(moments: np.ndarray, total_weight: float, may_centre: bool) -> Scales:
    size, root_frequency, centre = np.empty((3, len(moments)))
    filled_in = measure_columns(moments, total_weight, may_centre, size, root_frequency, centre)
    if not math.isfinite(filled_in):
        raise ValueError("The weights times the squares of X overflow. Use smaller sample weights.")
    return Scales(size, root_frequency, centre, filled_in)


def inertia_factors(
    row_length: float, row_weight: float, loss: float, batch_curvature: float
) -> tuple[float, float, float]:
    """The inverse rates, as `columns.fill_inertia` takes them. Their sum is the intercept's.

    They grow as in AdaGrad, with the total `loss` so far standing in for the squared gradients, which it bounds.
    """
    noise = _NOISE_INERTIA * math.sqrt(row_length * row_weight) * math.sqrt(loss)
    stability = batch_curvature / _BATCH_STEP
    return _FIRST_INERTIA * row_length * row_weight + stability * _LEAST_FREQUENCY, noise, stability


def top_curvature(
    matrix: CheckedMatrix, weight: np.ndarray, rows: np.ndarray, scales: Scales, batch_size: int
) -> float:
    """The largest eigenvalue of a batch's weighted second moments, standardised, with a column of ones."""
    rng = np.random.default_rng(0)
    rows = rng.choice(rows, min(len(rows), int(np.clip(batch_size, *_SAMPLED_ROWS))), replace=False)
    sample, share = matrix.take(rows).astype(np.float64, copy=False), weight[rows] / len(rows)
    transposed, centre = sample.T, scales.centre
    unit = (scales.size * (scales.root_frequency**2 + _LEAST_FREQUENCY)) ** -0.5
    vector, value = rng.random(len(unit) + 1), 0.0
    for _ in range(_POWER_ITERATIONS):
        vector /= np.abs(vector).max()
        direction = vector[:-1] * unit
        scores = share * (sample @ direction + (vector[-1] - centre @ direction))
        image = np.append((transposed @ scores - centre * scores.sum()) * unit, scores.sum())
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
