"""Passes of gradient descent over one chunk of rows."""

import math

import numpy as np

from fastlr import backends, threads
from fastlr.data.labels import weighted_rows
from fastlr.data.matrix import CheckedMatrix, Share, read_only
from fastlr.kernels.columns import damp_grown_columns
from fastlr.kernels.randomness import RUN_ROWS, deal_rows
from fastlr.kernels.vectors import norms
from fastlr.sgd.coefficients import Coefficients
from fastlr.sgd.rates import AutomaticRates, GivenRates, Plan
from fastlr.sgd.scales import mean_row_length
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.state import State, Tally

# Rates are revised, and the average is taken, between blocks of rows. That visits every column, so a
# block holds at least this many entries for each column, and enough rows to hide Python's own cost.
_BLOCK_ENTRIES_PER_COLUMN, _LEAST_BLOCK_ROWS = 12, 128
_BLOCKS_SO_FAR = {False: 4, True: 32}  # a block is this many times shorter than the past; True when averaging
_BLOCKS_IN_PLAN = 32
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
        self.settings, self.tally = settings, Tally(**vars(start.tally))
        self._backend, n_threads = backends.get(settings.backend), threads.thread_count(settings.n_jobs)
        self._rows, self._n_classes = weighted_rows(weight), max(2, len(start.intercept))
        weight, self._mean_weight = read_only(weight), float(weight.sum()) / len(self._rows)
        self._data = (self._backend.rows_of(matrix), read_only(labels), weight, self._n_classes)
        self._chunk_rows = matrix.shares(1, len(start.intercept))[0].chunk_rows
        self._least_block = max(
            _LEAST_BLOCK_ROWS, _BLOCK_ENTRIES_PER_COLUMN * matrix.n_columns / mean_row_length(matrix)
        )
        if not self.tally.is_n_rows_final:
            self.tally.n_rows += len(self._rows)
        self.plan, self._moments = self._make_plan(planned_visits), start.moments
        self._rates = rates = (AutomaticRates if settings.is_automatic else GivenRates)(
            settings, self.plan, self.tally
        )
        if isinstance(rates, AutomaticRates) and not (is_all and rates.share_one_rate(matrix, weight)):
            self._moments = rates.measure_columns(matrix, weight, start.moments, self._n_classes, n_threads)
        self._average = None if start.iterate is None else np.vstack([start.weights, start.intercept])
        self.coefficients = self._take_over(start, matrix.n_columns, n_threads)
        self._centre_row = self.coefficients.centre_row(matrix.is_dense)
        self._begin_block(len(self._rows))

    def _make_plan(self, visits: float) -> Plan:
        settings, n_rows = self.settings, self.tally.n_rows
        batch_size = int(min(settings.batch_size or len(self._rows), len(self._rows)))
        randomness = max(0.0, 1 - batch_size / n_rows) if batch_size > 1 else 1.0
        penalty, l1_ratio = min(1 / float(settings.C) / n_rows, STRONGEST_PENALTY), float(settings.l1_ratio)
        first_loss = self._mean_weight * math.log(self._n_classes)
        return Plan(batch_size, randomness, penalty * l1_ratio, penalty * (1 - l1_ratio), visits, first_loss)

    def _take_over(self, start: State, n_columns: int, n_threads: int) -> Coefficients:
        """The coefficients of `start`, adapted to what these rows have shown of the columns."""
        scales, (weights, intercept) = self._rates.scales, start.reached
        if scales is not None and start.tally.measured_weight:
            weights, intercept = weights.copy(), intercept.copy()
            earlier = (start.moments, start.tally.measured_weight, bool(self.settings.fit_intercept))
            damp_grown_columns(*earlier, scales.size, weights, intercept)
        coefficients = Coefficients(n_columns, weights, intercept, n_threads)
        if start.threshold:
            # Each further row lowers a row's share of the penalty, which would otherwise add up without end.
            most = self.plan.l1 * self.tally.visits if self.settings.is_automatic else math.inf
            coefficients.hold(start.held, min(start.threshold, most))
        if scales is not None:
            coefficients.centre_on(scales.centre)
        return coefficients

    def _begin_block(self, rows_left: int) -> None:
        """Choose the next block's length, and set its rates."""
        settings, plan, wanted = self.settings, self.plan, math.inf
        if settings.is_automatic or settings.average:
            short = min(self.tally.visits / _BLOCKS_SO_FAR[settings.average], plan.visits / _BLOCKS_IN_PLAN)
            wanted = max(self._least_block, short)
        wanted = rows_left if wanted * 1.5 > rows_left else wanted  # no short block is left over
        batches = int(min(math.ceil(wanted / plan.batch_size), self._rates.most_steps()))
        self._block_length = min(rows_left, batches * plan.batch_size)
        self.norms = self._rates.revise(self.coefficients, self._block_length)

    def _order(self) -> np.ndarray:
        if not self.settings.shuffle or self.plan.batch_size == len(self._rows):
            return read_only(self._rows)
        seed = int(np.random.SeedSequence([int(self.settings.seed), self.tally.passes]).generate_state(1)[0])
        order = np.empty_like(self._rows)
        for start, stop in Share(0, 0, len(order), _SHUFFLED_ROWS):
            deal_rows(self._rows, 1, 0, seed, order, start, start, stop)
        return read_only(order)

    def _run_block(self, order: np.ndarray) -> float:
        size, count = self.plan.batch_size, -(-len(order) // self.plan.batch_size)
        steps = self._rates.steps(count)
        intercept_inertia = self._rates.intercept_inertia if self.settings.fit_intercept else math.inf
        model = self.coefficients.iterate(self._centre_row, intercept_inertia, self.plan.l1, self.plan.l2)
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
            length = self._block_length
            loss = self._run_block(order[done : done + length])
            done, total = done + length, total + loss
            tally.loss, tally.visits = tally.loss + loss, tally.visits + length
            tally.visited_weight += length * self._mean_weight
            if math.isfinite(total):
                self._begin_block(len(order) - done or len(order))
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

    def inertia(self) -> np.ndarray:
        """Each column's automatic inverse rate; zero if it was never seen, which keeps a model file small."""
        assert self._rates.scales is not None
        is_seen = self._rates.scales.root_frequency > 0
        return self.coefficients.inertia[: len(is_seen)] * is_seen

    def state(self, model: np.ndarray) -> State:
        """For a later descent to start from, with the latest or an earlier `model()`."""
        coefficients = self.coefficients
        iterate = None if self._average is None else coefficients.export()
        return State(
            self.tally,
            model[:-1],
            model[-1],
            iterate,
            coefficients.held() if self.settings.l1_ratio else None,
            coefficients.threshold,
            self._moments,
            centred=coefficients.centred,
            norms=norms(model[:-1]) if iterate is None else self.norms,
        )
