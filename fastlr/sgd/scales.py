"""The size and frequency of the columns, from which the automatic rates follow."""

import math
from typing import NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.labels import weighted_rows
from fastlr.data.matrix import CheckedMatrix, Share
from fastlr.kernels.columns import add_column_moments, measure_columns

_SAMPLED_ROWS = (1024, 8192)  # for the curvature: a batch's worth, within these bounds
LEAST_FREQUENCY = 1 / _SAMPLED_ROWS[0]  # what a sample can tell from zero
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


def top_curvature(matrix: CheckedMatrix, weight: np.ndarray, scales: Scales, batch_size: int) -> float:
    """The largest eigenvalue of a batch's weighted second moments, standardised, with a column of ones."""
    rng, rows = np.random.default_rng(0), weighted_rows(weight)
    rows = rng.choice(rows, min(len(rows), int(np.clip(batch_size, *_SAMPLED_ROWS))), replace=False)
    sample, share = matrix.take(rows).astype(np.float64, copy=False), weight[rows] / len(rows)
    transposed, centre = sample.T, scales.centre
    unit = (scales.size * (scales.root_frequency**2 + LEAST_FREQUENCY)) ** -0.5
    vector, value = rng.random(len(unit) + 1), 0.0
    for _ in range(_POWER_ITERATIONS):
        vector /= np.abs(vector).max()
        direction = vector[:-1] * unit
        scores = share * (sample @ direction + (vector[-1] - centre @ direction))
        image = np.append((transposed @ scores - centre * scores.sum()) * unit, scores.sum())
        vector, value = image, float(vector @ image / (vector @ vector))
    return value * batch_size
