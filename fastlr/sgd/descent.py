"""Passes of gradient descent over one chunk of rows."""

import math

import numpy as np

from fastlr import backends, threads
from fastlr.data.labels import weighted_rows
from fastlr.data.matrix import CheckedMatrix, Share, read_only
from fastlr.kernels.columns import FILLED, damp_grown_columns
from fastlr.kernels.randomness import RUN_ROWS, deal_rows
from fastlr.sgd import rates
from fastlr.sgd.coefficients import Coefficients
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.state import State, Tally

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


def average_share(visits: int, all_visits: int) -> float:
    """The latest visits' part in an average. Weights grow with time, so that the first steps are forgotten."""
    return 1 - (1 - visits / all_visits) ** 2


class Descent:
    """Call `run_pass` as often as the rows are to be visited, then take `state()`."""

    def __init__(
        self,
        settings: SGDSettings,
        start: State,
        matrix: CheckedMatrix,
        labels: np.ndarray,
        weight: np.ndarray,
        planned_visits: float = math.inf,
        is_all: bool = False,
    ) -> None:
        """Some rows must have weight. `is_all` says that there are no others, and `start` is not changed.

        The automatic rates fall to zero at `planned_visits`.
        """
        self.settings, self._planned_visits, self._moments = settings, planned_visits, start.moments
        self._backend, self._n_threads = backends.get(settings.backend), threads.thread_count(settings.n_jobs)
        self.tally = tally = Tally(**vars(start.tally))
        self._rows, self._n_classes = weighted_rows(weight), max(2, len(start.intercept))
        if not tally.is_n_rows_final:
            tally.n_rows += len(self._rows)
        self._data = (self._backend.rows_of(matrix), read_only(labels), read_only(weight), self._n_classes)
        self._mean_weight = float(weight.sum()) / len(self._rows)
        self._batch_size = int(min(settings.batch_size or len(self._rows), len(self._rows)))
        self._chunk_rows = matrix.shares(1, len(start.intercept))[0].chunk_rows
        # How noisy a step is: 0 for a batch of all the rows.
        self.randomness = max(0.0, 1 - self._batch_size / tally.n_rows) if self._batch_size > 1 else 1.0
        penalty = min(1 / float(settings.C) / tally.n_rows, STRONGEST_PENALTY)
        self._l1, self._l2 = penalty * float(settings.l1_ratio), penalty * (1 - float(settings.l1_ratio))
        self._row_length = rates.mean_row_length(matrix)
        self._least_block = max(
            _LEAST_BLOCK_ROWS, _BLOCK_ENTRIES_PER_COLUMN * matrix.n_columns / self._row_length
        )

        self._average = None
        weights, intercept = start.weights, start.intercept
        if start.iterate is not None:
            self._average = np.vstack([weights, intercept])
            weights, intercept = start.iterate[:-1], start.iterate[-1]
        self._scales: rates.Scales | None = None
        self._shared_inertia = self._batch_curvature = 0.0
        if settings.is_automatic:
            self._prepare_rates(matrix, read_only(weight), is_all)
        if self._scales is not None and start.tally.measured_weight:
            weights, intercept = weights.copy(), intercept.copy()
            earlier = (start.moments, start.tally.measured_weight, bool(settings.fit_intercept))
            damp_grown_columns(*earlier, self._scales.size, weights, intercept)
        self.coefficients = Coefficients(matrix.n_columns, weights, intercept, self._n_threads)
        if start.threshold:
            # Each further row lowers a row's share of the penalty, which would otherwise add up without end.
            most = self._l1 * tally.visits if settings.is_automatic else math.inf
            self.coefficients.hold(start.held, min(start.threshold, most))
        if self._scales is not None:
            self.coefficients.centre_on(self._scales.centre)
        self._centre_row = self.coefficients.centre_row(matrix.is_dense)
        self._revise_rates(len(self._rows))

    def _prepare_rates(self, matrix: CheckedMatrix, weight: np.ndarray, is_all: bool) -> None:
        settings, tally, total = self.settings, self.tally, self._mean_weight * len(self._rows)
        own_row_weight = float(np.einsum("i,i", weight / total, weight))
        tally.row_weight += (own_row_weight - tally.row_weight) * (total / (tally.measured_weight + total))
        is_wide = matrix.n_columns >= matrix.n_rows and self._row_length >= _SHARED_RATE_ROW_LENGTH
        if is_all and is_wide and self._batch_size == 1 and self._l1 == 0:
            largest_row = float(weight.max()) * float(matrix.squared_norms.max())
            if float(settings.C) * largest_row < _SHARED_RATE_BELOW:
                self._shared_inertia = _SHARED_INERTIA * max(largest_row, 1e-100)
                return
        moments = rates.column_moments(matrix, weight, self._n_threads)
        tally.measured_weight += total
        tally.measured_entries += float(moments[:, FILLED].sum())
        if self._moments is not None:
            moments += self._moments
        self._moments = moments
        self._scales = rates.measure(moments, tally.measured_weight, bool(settings.fit_intercept))
        # From here on this is the length of all the rows so far, in which no centred column is ever zero.
        self._row_length = 1 + (tally.measured_entries + self._scales.filled_in) / tally.measured_weight
        if self._batch_size > 1:
            top = rates.top_curvature(matrix, weight, self._rows, self._scales, self._batch_size)
            self._batch_curvature = top * (0.25 if self._n_classes == 2 else 0.5)  # the loss's largest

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
                self.tally.visits / _BLOCKS_SO_FAR[settings.average], self._planned_visits / _BLOCKS_IN_PLAN
            )
            wanted = max(self._least_block, short)
        wanted = rows_left if wanted * 1.5 > rows_left else wanted
        batches = math.ceil(wanted / self._batch_size)
        if not settings.is_automatic:
            batches = int(min(batches, rates.safe_step_count(self._rates(1)[0], self._l2)))
        return min(rows_left, batches * self._batch_size)

    def _revise_rates(self, rows_left: int) -> None:
        """Choose the next block, and set its rates."""
        tally, coefficients = self.tally, self.coefficients
        self._next_block = self._block_length(rows_left)
        kept = 1.0 if self.randomness else 0.0  # exact gradients need no memory of earlier ones
        if not self.settings.is_automatic:
            self._intercept_inertia = 0.0
            self.norms = coefficients.rebase(1.0, kept / coefficients.shrink)
            return
        half_block, planned = self._next_block / 2, self._planned_visits
        mean_loss = (
            tally.loss / tally.visits if tally.visits else self._mean_weight * math.log(self._n_classes)
        )
        loss = (tally.loss + half_block * mean_loss) * self.randomness
        plan_left = max(1 - (tally.visits + half_block) / planned, 0.5 / _BLOCKS_IN_PLAN)
        cooling = tally.cooling * (_UNPLANNED_COOLING if math.isinf(planned) else 1 / plan_left)
        factors = rates.inertia_factors(
            self._row_length, tally.row_weight, loss * cooling**2, self._batch_curvature * tally.cooling
        )
        self._intercept_inertia = sum(factors)
        shrink = self._l2 * tally.visits * self.randomness + (
            self._shared_inertia or self._l2 * self._batch_size
        )
        self.norms = coefficients.rebase(shrink, kept, self._scales, factors)

    def _order(self) -> np.ndarray:
        if not self.settings.shuffle or self._batch_size == len(self._rows):
            return read_only(self._rows)
        seed, order = hash((int(self.settings.seed), self.tally.passes)), np.empty_like(self._rows)
        for start, stop in Share(0, 0, len(order), _SHUFFLED_ROWS):
            deal_rows(self._rows, 1, 0, seed, order, start, start, stop)
        return read_only(order)

    def _steps(self, count: int) -> np.ndarray:
        size, visits_left = self._batch_size, self._planned_visits - self.tally.visits
        if not self.settings.is_automatic:
            return rates.scheduled_steps(self._rates(count), size, self._l2, self.coefficients.shrink)
        fade = _FADING_SHARE * self._planned_visits
        if self.randomness and visits_left - count * size < fade:
            return np.clip((visits_left - size * np.arange(count)) / fade, 0, 1)
        return np.ones(count)

    def _run_block(self, order: np.ndarray) -> float:
        size, count = self._batch_size, -(-len(order) // self._batch_size)
        steps = self._steps(count)
        intercept_inertia = self._intercept_inertia if self.settings.fit_intercept else math.inf
        model = self.coefficients.iterate(self._centre_row, intercept_inertia, self._l1, self._l2)
        self.tally.steps += count
        return sum(
            self._backend.descend(
                *self._data, order[start * size : stop * size], size, steps[start:stop], model
            )
            for start, stop in Share(0, 0, count, max(1, self._chunk_rows // size))
        )

    @np.errstate(over="ignore", invalid="ignore")  # divergence has its own message
    def run_pass(self) -> float:
        """Visit each row once. Return their weighted loss, each taken before its own step."""
        tally, order, done, total = self.tally, self._order(), 0, 0.0
        tally.passes += 1
        while done < len(order):
            length = self._next_block
            loss = self._run_block(order[done : done + length])
            done, total = done + length, total + loss
            tally.loss, tally.visits = tally.loss + loss, tally.visits + length
            tally.visited_weight += length * self._mean_weight
            if math.isfinite(total):
                self._revise_rates(len(order) - done or len(order))
            if not math.isfinite(total + self.norms[1]):
                raise self._divergence("the loss or the coefficients overflowed")
            if self._average is not None:
                self.coefficients.blend_into(self._average, average_share(length, tally.visits))
            elif self.settings.average:
                self._average = self.coefficients.export()
        return total

    def check_loss(self, mean_loss: float, limit: float) -> None:
        """Raise if the user's rate has made the loss of a row `limit` times that of guessing."""
        ratio = mean_loss / math.log(self._n_classes)
        if not (self.settings.is_automatic or ratio <= limit):
            raise self._divergence(f"the loss is {ratio:.3g} times that of guessing")

    def _divergence(self, symptom: str) -> ValueError:
        if self.settings.is_automatic:
            return ValueError(f"Gradient descent diverged: {symptom}. X or the weights hold extreme values.")
        return ValueError(
            f"Gradient descent diverged: {symptom}. The learning rate {self.settings.first_rate:g} is too large "
            "for these columns. Lower it, scale the columns, or use learning_rate='auto'."
        )

    def model(self) -> np.ndarray:
        """A new (columns + 1, scores) array of the model so far: the average, if one is kept."""
        return self.coefficients.export() if self._average is None else self._average.copy()

    def state(self, model: np.ndarray) -> State:
        """For a later descent to start from, with the latest or an earlier `model()`."""
        coefficients, inertia = self.coefficients, None
        if self._scales is not None:
            inertia = coefficients.inertia[: coefficients.n_columns] * (self._scales.root_frequency > 0)
        return State(
            self.tally,
            model[:-1],
            model[-1],
            None if self._average is None else coefficients.export(),
            coefficients.held() if self.settings.l1_ratio else None,
            coefficients.threshold,
            self._moments,
            inertia,
            coefficients.centred,
            self.norms,
        )
