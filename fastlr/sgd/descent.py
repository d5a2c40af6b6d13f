"""Passes of gradient descent over chunks of rows, and the state that they leave."""

import math
from dataclasses import dataclass

import numpy as np

from fastlr import backends, threads
from fastlr.data.labels import weighted_rows
from fastlr.data.matrix import CheckedMatrix, Share, read_only
from fastlr.kernels.randomness import RUN_ROWS, deal_rows
from fastlr.sgd import rates
from fastlr.sgd.coefficients import Coefficients
from fastlr.sgd.settings import SGDSettings

# Rates are revised, and the average is taken, between blocks of rows. That visits every column, so a
# block holds at least this many entries for each column, and enough rows to hide Python's own cost.
_BLOCK_ENTRIES_PER_COLUMN, _LEAST_BLOCK_ROWS = 12, 128
_BLOCKS_SO_FAR = {False: 4, True: 32}  # a block is this many times shorter than the past; True when averaging
_BLOCKS_IN_PLAN = 32
_FADING_SHARE = 0.03  # of a plan: its last steps fade out, which takes the noise out of the commonest columns
_UNPLANNED_COOLING = 3.0  # a stream may end at any row, so its rates are always this much lower
# One rate serves all columns, which is faster, where the penalty alone keeps steps short (C |x|^2 is below
# the first number) and no few columns dominate (there are more than rows, and the second number in a row).
_SHARED_RATE_BELOW, _SHARED_RATE_ROW_LENGTH = 1.5, 64
_SHARED_INERTIA = 0.3  # the first step moves its row's score by at most the residual over this
_SHUFFLED_ROWS = RUN_ROWS << 18
STRONGEST_PENALTY = 1e100  # the coefficients are zero to any precision, and products stay finite


@dataclass
class Tally:
    """What a descent remembers besides its coefficients. Model files store these fields by name."""

    n_rows: int = 0  # that the objective sums over
    is_n_rows_final: bool = False
    passes: int = 0
    steps: int = 0
    visits: int = 0  # of rows
    visited_weight: float = 0.0
    loss: float = 0.0  # of every visit, before its step
    cooling: float = 1.0  # divides the automatic rates
    moments: np.ndarray | None = None  # see `rates.column_moments`
    measured_weight: float = 0.0
    row_weight: float = 0.0  # sum of weight^2 over sum of weight


class Descent:
    """Call `take` with each chunk of rows, then `run_pass` as often as they are to be visited."""

    def __init__(
        self, settings: SGDSettings, n_columns: int, n_classes: int, tally: Tally, planned_visits: float
    ) -> None:
        self.settings, self.n_classes, self.tally = settings, n_classes, tally
        self.planned_visits = planned_visits  # automatic rates fall to zero there
        self.n_threads, self._backend = threads.thread_count(settings.n_jobs), backends.get(settings.backend)
        self.coefficients = Coefficients(n_columns, 1 if n_classes == 2 else n_classes, self.n_threads)
        self.average: np.ndarray | None = None
        self.norms = (0.0, 0.0)  # |w|_1 and |w|^2
        self.randomness = 1.0  # how noisy a step is: 0 for a batch of all the rows

    def take(self, matrix: CheckedMatrix, labels: np.ndarray, weight: np.ndarray, is_all: bool) -> None:
        """Prepare for rows, of which some must have weight. `is_all` says that there are no others."""
        settings, tally = self.settings, self.tally
        self._rows = weighted_rows(weight)
        if not tally.is_n_rows_final:
            tally.n_rows += len(self._rows)
        self._data = (self._backend.rows_of(matrix), read_only(labels), read_only(weight), self.n_classes)
        self._is_dense, self._mean_weight = matrix.is_dense, float(weight.sum()) / len(self._rows)
        self._batch_size = int(min(settings.batch_size or len(self._rows), len(self._rows)))
        self._chunk_rows = matrix.shares(1, self.coefficients.n_scores)[0].chunk_rows
        self.randomness = max(0.0, 1 - self._batch_size / tally.n_rows) if self._batch_size > 1 else 1.0
        penalty = min(1 / float(settings.C) / tally.n_rows, STRONGEST_PENALTY)
        self._l1, self._l2 = penalty * float(settings.l1_ratio), penalty * (1 - float(settings.l1_ratio))
        row_length = _mean_row_length(matrix)
        self._least_block = max(_LEAST_BLOCK_ROWS, _BLOCK_ENTRIES_PER_COLUMN * matrix.n_columns / row_length)
        if settings.is_automatic:
            self._measure(matrix, read_only(weight), row_length, is_all)
        self._revise_rates(len(self._rows))

    def _measure(self, matrix: CheckedMatrix, weight: np.ndarray, row_length: float, is_all: bool) -> None:
        settings, tally, total, heaviest = self.settings, self.tally, float(weight.sum()), float(weight.max())
        earlier_weight, tally.measured_weight = tally.measured_weight, tally.measured_weight + total
        own_row_weight = float(np.einsum("i,i", weight / total, weight))
        tally.row_weight += (own_row_weight - tally.row_weight) * (total / tally.measured_weight)
        self._batch_curvature, longest = 0.0, float(matrix.squared_norms.max())
        self._has_shared_rate = (
            is_all
            and self._batch_size == 1
            and self._l1 == 0
            and float(settings.C) * heaviest * longest < _SHARED_RATE_BELOW
            and matrix.n_columns >= matrix.n_rows
            and row_length >= _SHARED_RATE_ROW_LENGTH
        )
        if self._has_shared_rate:
            self._scales = rates.Scales(1.0, 1.0, row_length)  # the intercept's
            self._shared_inertia = _SHARED_INERTIA * max(heaviest * longest, 1e-100)
            tally.measured_weight = 0.0  # there are no moments for a later chunk to add to
            return
        moments = rates.column_moments(matrix, weight, tally.moments, self.n_threads)
        self._scales, centred, means = rates.measure(moments, tally.measured_weight, settings.fit_intercept)
        if tally.moments is not None and len(
            columns := rates.revisable(tally.moments, earlier_weight, moments)
        ):
            earlier, was_centred, earlier_means = rates.measure(
                tally.moments.take(columns, axis=1), earlier_weight, settings.fit_intercept
            )
            self.coefficients.centre_on(columns[was_centred], earlier_means)
            factors = rates.damping(earlier.size, self._scales.size[columns])
            self.coefficients.damp(columns[factors < 1], factors[factors < 1])
        tally.moments = moments
        self.coefficients.centre_on(centred, means)
        if self._batch_size > 1:
            centre = np.zeros(matrix.n_columns)
            centre[centred] = means
            top = rates.top_curvature(
                matrix.source, weight, self._rows, self._scales, centre, self._batch_size
            )
            self._batch_curvature = top * (0.25 if self.n_classes == 2 else 0.5)  # the loss's largest

    def _rates(self, count: int) -> np.ndarray:
        """The user's rates for the next `count` steps."""
        if self.settings.learning_rate != "invscaling":
            return np.full(count, self.settings.first_rate)
        step_numbers = np.arange(self.tally.steps + 1.0, self.tally.steps + count + 1)
        return self.settings.first_rate * step_numbers ** -float(self.settings.power_t)

    def _block_length(self, rows_left: int) -> int:
        settings, wanted = self.settings, math.inf
        if settings.is_automatic or settings.average:
            short = min(
                self.tally.visits / _BLOCKS_SO_FAR[settings.average], self.planned_visits / _BLOCKS_IN_PLAN
            )
            wanted = max(self._least_block, short)
        wanted = rows_left if wanted * 1.5 > rows_left else wanted
        batches = math.ceil(wanted / self._batch_size)
        if not settings.is_automatic:
            batches = int(min(batches, rates.safe_step_count(self._rates(1)[0], self._l2)))
        return min(rows_left, batches * self._batch_size)

    def _revise_rates(self, rows_left: int) -> None:
        """Set the rates for the next block."""
        tally, coefficients = self.tally, self.coefficients
        kept = 1.0 if self.randomness else 0.0  # exact gradients need no memory of earlier ones
        if not self.settings.is_automatic:
            self._intercept_inertia = 0.0
            self.norms = coefficients.rebase(1.0, None, kept / coefficients.shrink)
            return
        half_block = self._block_length(rows_left) / 2
        mean_loss = (
            tally.loss / tally.visits if tally.visits else self._mean_weight * math.log(self.n_classes)
        )
        loss = (tally.loss + half_block * mean_loss) * self.randomness
        plan_left = max(1 - (tally.visits + half_block) / self.planned_visits, 0.5 / _BLOCKS_IN_PLAN)
        cooling = tally.cooling * (_UNPLANNED_COOLING if math.isinf(self.planned_visits) else 1 / plan_left)
        arguments = (tally.row_weight, loss * cooling**2, self._batch_curvature * tally.cooling)
        shrink = self._l2 * tally.visits * self.randomness
        self._intercept_inertia = float(self._scales.of_intercept().inertia(*arguments))
        if self._has_shared_rate:
            self.norms = coefficients.rebase(shrink + self._shared_inertia, None, kept)
        else:
            inertia = self._scales.inertia(*arguments)
            self.norms = coefficients.rebase(shrink + self._l2 * self._batch_size, inertia, kept)

    def _order(self) -> np.ndarray:
        if not self.settings.shuffle or self._batch_size == len(self._rows):
            return read_only(self._rows)
        seed = int(np.random.SeedSequence([int(self.settings.seed), self.tally.passes]).generate_state(1)[0])
        order = np.empty_like(self._rows)
        for start, stop in Share(0, 0, len(order), _SHUFFLED_ROWS):
            deal_rows(self._rows, 1, 0, seed, order, start, start, stop)
        return read_only(order)

    def _steps(self, count: int) -> np.ndarray:
        size, visits_left = self._batch_size, self.planned_visits - self.tally.visits
        if not self.settings.is_automatic:
            return rates.scheduled_steps(self._rates(count), size, self._l2, self.coefficients.shrink)
        fade = _FADING_SHARE * self.planned_visits
        if self.randomness and visits_left - count * size < fade:
            return np.clip((visits_left - size * np.arange(count)) / fade, 0, 1)
        return np.ones(count)

    def _run_block(self, order: np.ndarray) -> float:
        size, count = self._batch_size, -(-len(order) // self._batch_size)
        steps = self._steps(count)
        intercept_inertia = self._intercept_inertia if self.settings.fit_intercept else math.inf
        model = self.coefficients.iterate(self._is_dense, intercept_inertia, self._l1, self._l2)
        self.tally.steps += count
        return sum(
            self._backend.descend(
                *self._data, order[start * size : stop * size], size, steps[start:stop], model
            )
            for start, stop in Share(0, 0, count, max(1, self._chunk_rows // size))
        )

    def run_pass(self) -> float:
        """Visit each row of the chunk once. Return their weighted loss, each taken before its own step."""
        tally, order, done, total = self.tally, self._order(), 0, 0.0
        tally.passes += 1
        while done < len(order):
            length = self._block_length(len(order) - done)
            loss = self._run_block(order[done : done + length])
            if not math.isfinite(loss):
                return math.inf
            done, total = done + length, total + loss
            tally.loss, tally.visits = tally.loss + loss, tally.visits + length
            tally.visited_weight += length * self._mean_weight
            self._revise_rates(len(order) - done or len(order))
            if self.settings.average:
                self._update_average(length)
        return total

    def _update_average(self, block_length: int) -> None:
        """Weights grow in proportion to time, so that the first steps are forgotten."""
        if self.average is None:
            self.average = self.coefficients.export()
        else:
            self.coefficients.blend_into(self.average, 1 - (1 - block_length / self.tally.visits) ** 2)


def _mean_row_length(matrix: CheckedMatrix) -> float:
    """Non-zeros in a row, the intercept's included, from a sample of rows."""
    sampled = slice(None, None, max(1, matrix.n_rows // 256))
    if matrix.is_dense:
        return float(np.count_nonzero(matrix.rows[sampled], axis=1).mean()) + 1
    return float((matrix.rows.indptr[1:][sampled] - matrix.rows.indptr[:-1][sampled]).mean()) + 1
