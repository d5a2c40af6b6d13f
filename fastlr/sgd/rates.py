"""Learning rates: the user's schedule, or the automatic rate, which gives each column its own.

Both classes `revise` the coefficients' denominators before each block of rows, and give the block's `steps`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import CheckedMatrix
from fastlr.kernels.columns import FILLED
from fastlr.sgd.coefficients import Coefficients
from fastlr.sgd.scales import LEAST_FREQUENCY, Scales, column_moments, mean_row_length, measure, top_curvature
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.state import Tally

_NOISE_INERTIA = 0.06  # larger makes late steps quieter, and slower to correct early ones
_FIRST_INERTIA = 0.08  # the first step moves its row's score by the residual over this
_BATCH_STEP = 1.5  # in units of the inverse curvature; gradient descent is stable below 2
_LAST_SHARE = 1 / 64  # of a plan: the rates fall in step with what is left of it, but no further than this
_FADING_SHARE = 0.03  # of a plan: its last steps fade out, which takes the noise out of the commonest columns
_UNPLANNED_COOLING = 3.0  # a stream may end at any row, so its rates are always this much lower
# One rate serves all columns, which is faster, where the penalty alone keeps steps short (C |x|^2 is below
# the first number) and no few columns dominate (there are more than rows, and the second number in a row).
_SHARED_RATE_BELOW, _SHARED_RATE_ROW_LENGTH = 1.5, 64
_SHARED_INERTIA = 0.3  # the first step moves its row's score by at most the residual over this
_SAFE_LOG_SHRINK = 200  # a block may multiply `shrink` by e to this power, which is far from overflowing


class Plan(NamedTuple):
    """What is fixed about a descent's steps."""

    batch_size: int
    randomness: float  # how noisy a step is: 0 for a batch of all the rows
    l1: float  # the penalties that each row bears
    l2: float
    visits: float  # of rows, after which the automatic rates have fallen to zero
    first_loss: float  # of a typical row, when guessing

    @property
    def memory(self) -> float:
        """How much of the L1 threshold outlasts a block. Exact gradients need no memory of earlier ones."""
        return 1.0 if self.randomness else 0.0


class GivenRates:
    """Textbook steps, on the raw columns."""

    intercept_inertia, scales = 0.0, None

    def __init__(self, settings: SGDSettings, plan: Plan, tally: Tally) -> None:
        self._settings, self._plan, self._tally = settings, plan, tally

    def _next(self, count: int) -> np.ndarray:
        if self._settings.learning_rate != "invscaling":
            return np.full(count, self._settings.first_rate)
        step_numbers = np.arange(self._tally.steps + 1.0, self._tally.steps + count + 1)
        return self._settings.first_rate * step_numbers ** -float(self._settings.power_t)

    def most_steps(self) -> float:
        growth = math.log1p(self._next(1)[0] * self._plan.l2)  # the rates never rise
        return max(1.0, _SAFE_LOG_SHRINK / growth) if growth else math.inf

    def revise(self, coefficients: Coefficients, block_length: int) -> tuple[float, float]:
        return coefficients.rebase(1.0, self._plan.memory / coefficients.shrink)

    def steps(self, count: int) -> np.ndarray:
        """The steps, in the sense of `kernels.lazy`, that apply the rates to batch means."""
        rates, l2 = self._next(count), self._plan.l2
        steps = rates / self._plan.batch_size
        if l2 and rates[0] == rates[-1]:  # the same product, without waiting for each factor in turn
            steps *= np.exp(np.arange(count) * math.log1p(rates[0] * l2))
        elif l2:
            steps[1:] *= np.cumprod(1 + rates[:-1] * l2)
        return steps


class AutomaticRates:
    """They fall as in AdaGrad, with the loss so far standing in for the squared gradients, which it bounds."""

    def __init__(self, settings: SGDSettings, plan: Plan, tally: Tally) -> None:
        self._settings, self._plan, self._tally = settings, plan, tally
        self.scales: Scales | None = None
        self.intercept_inertia = self._shared_inertia = self._batch_curvature = 0.0

    def share_one_rate(self, matrix: CheckedMatrix, weight: np.ndarray) -> bool:
        """For all the rows of a fit: whether one rate serves every column, so that none need be measured."""
        plan, self._row_length = self._plan, mean_row_length(matrix)
        is_spread = matrix.n_columns >= matrix.n_rows and self._row_length >= _SHARED_RATE_ROW_LENGTH
        if is_spread and plan.batch_size == 1 and plan.l1 == 0:
            largest_row = float(weight.max()) * float(matrix.squared_norms.max())
            if float(self._settings.C) * largest_row < _SHARED_RATE_BELOW:
                self._shared_inertia = _SHARED_INERTIA * max(largest_row, 1e-100)
                self._weigh_rows(weight)
        return self._shared_inertia > 0

    def _weigh_rows(self, weight: np.ndarray) -> float:
        tally, total = self._tally, float(weight.sum())
        own_row_weight = float(np.einsum("i,i", weight / total, weight))
        tally.row_weight += (own_row_weight - tally.row_weight) * (total / (tally.measured_weight + total))
        return total

    def measure_columns(
        self,
        matrix: CheckedMatrix,
        weight: np.ndarray,
        earlier: np.ndarray | None,
        n_classes: int,
        n_threads: int,
    ) -> np.ndarray:
        """Set the `scales` from these rows and the `earlier` moments. Return the moments of both."""
        tally, moments = self._tally, column_moments(matrix, weight, n_threads)
        tally.measured_weight += self._weigh_rows(weight)
        tally.measured_entries += float(moments[:, FILLED].sum())
        if earlier is not None:
            moments += earlier
        self.scales = measure(moments, tally.measured_weight, bool(self._settings.fit_intercept))
        self._row_length = 1 + (tally.measured_entries + self.scales.filled_in) / tally.measured_weight
        if self._plan.batch_size > 1:
            top = top_curvature(matrix, weight, self.scales, self._plan.batch_size)
            self._batch_curvature = top * (0.25 if n_classes == 2 else 0.5)  # the loss's largest
        return moments

    def most_steps(self) -> float:
        return math.inf

    def revise(self, coefficients: Coefficients, block_length: int) -> tuple[float, float]:
        """Set the rates that suit the middle of the block."""
        plan, tally, half_block = self._plan, self._tally, block_length / 2
        mean_loss = tally.loss / tally.visits if tally.visits else plan.first_loss
        loss = (tally.loss + half_block * mean_loss) * plan.randomness
        plan_left = max(1 - (tally.visits + half_block) / plan.visits, _LAST_SHARE)
        cooling = tally.cooling * (_UNPLANNED_COOLING if math.isinf(plan.visits) else 1 / plan_left)
        row_size = self._row_length * tally.row_weight
        noise = _NOISE_INERTIA * math.sqrt(row_size) * math.sqrt(loss) * cooling
        stability = self._batch_curvature * tally.cooling / _BATCH_STEP
        factors = (_FIRST_INERTIA * row_size + stability * LEAST_FREQUENCY, noise, stability)
        self.intercept_inertia = sum(factors)  # that of a column of ones
        shrink = plan.l2 * tally.visits * plan.randomness + (
            self._shared_inertia or plan.l2 * plan.batch_size
        )
        return coefficients.rebase(shrink, plan.memory, self.scales, factors)

    def steps(self, count: int) -> np.ndarray:
        plan = self._plan
        visits_left, fade = plan.visits - self._tally.visits, _FADING_SHARE * plan.visits
        if plan.randomness and visits_left - count * plan.batch_size < fade:
            return np.clip((visits_left - plan.batch_size * np.arange(count)) / fade, 0, 1)
        return np.ones(count)
