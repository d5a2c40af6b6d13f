"""Dual coordinate ascent, for many columns and a penalty that is not too weak. See `kernels.dual` for a step.

Threads work on private copies of the coefficients, which are merged a few times an epoch (as in CoCoA+,
Ma et al., 2015), so results do not depend on timing. The intercept comes from the method of multipliers.
The fit stops on a duality gap: the objective, measured by a pass over X, less the dual objective.
"""

import itertools
import math

import numpy as np

from fastlr import threads
from fastlr.data.labels import weighted_rows
from fastlr.data.matrix import Share
from fastlr.kernels.dual import Rates, ascend, dual_terms, merge_copies
from fastlr.kernels.randomness import RUN_ROWS, deal_rows
from fastlr.kernels.simd import aligned_zeros, padded, private_zeros
from fastlr.kernels.tiles import new_tiles, sums_shape
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective, Point
from fastlr.objectives.vectors import by_rows
from fastlr.solvers.progress import Ending, Progress, Solution, relative_gap

NAME = "dual"
FINEST_GAP = 2e-6  # the coefficients are float32, which doubles the speed and limits the precision
_MOST_THREADS = 4  # more need so much damping that the extra epochs cancel the gain
_DAMPING_PER_THREAD = 0.625  # below 0.5, the copies' corrections to a frequent column add up to divergence
_ENTRIES_PER_MERGED = 2.0  # a thread must handle this many entries for each coefficient that it merges
_LEAST_ROUNDS, _MOST_ROUNDS = 4, 8  # merges an epoch
_ROUND_WORK = 1 << 17  # entries that make it worth waking a thread
_SAMPLED_ROWS = 64  # to estimate the mean row
_INTERCEPT_TURNOVER = 30  # the intercept must be able to settle this many times in an epoch
_MOST_RELAXATION = 1.75
_AVERAGE_ABOVE = 0.25  # at slower rates than this, the last iterate is much noisier than the recent average
_MERGED_PER_THREAD = 1 << 16
_NEGLIGIBLE_SHARE = 0.5  # of the goal: more skips more rows, and leaves less room for the rest
_PATIENCE = 120
_TRIAL_EPOCHS = 4  # before the rate is believed
_SLOWEST_RATE = 0.99
_MOST_OPTIMISM = 20
_DEALT_RUNS = 1 << 17  # between checks for Ctrl-C


def thread_count(loss: MemoryLoss) -> int:
    """How many threads have enough work between merges."""
    entries = loss.matrix.n_entries / _LEAST_ROUNDS
    worthwhile = min(
        entries / (_ENTRIES_PER_MERGED * loss.matrix.n_columns), entries * loss.n_scores / _ROUND_WORK
    )
    return max(1, min(loss.n_threads, _MOST_THREADS, int(worthwhile)))


class _Ascent:
    """The dual variables, and the coefficients that they imply."""

    def __init__(self, objective: Objective, loss: MemoryLoss, start: Point | None) -> None:
        self.loss, self.l2, self.fit_intercept = loss, objective.l2, objective.fit_intercept
        matrix, n_scores, totals = loss.matrix, loss.n_scores, loss.extent.class_totals
        n_threads = thread_count(loss)
        self.damping = max(1.0, _DAMPING_PER_THREAD * n_threads)
        rounds = int(
            matrix.n_entries
            / (n_threads * max(_ENTRIES_PER_MERGED * matrix.n_columns, _ROUND_WORK / n_scores))
        )
        self.rounds = max(1, min(rounds, _MOST_ROUNDS))

        shape = sums_shape(matrix.n_columns, n_scores, np.float32)
        self.coef = aligned_zeros(shape, np.float32)
        self.block, self.copies = private_zeros(n_threads if n_threads > 1 else 0, shape, np.float32)
        self.average = self.coef[:0]
        self.residuals = (
            np.zeros(matrix.n_rows) if n_scores == 1 else aligned_zeros((matrix.n_rows, shape[1]), np.float32)
        )
        self.tiles = [new_tiles(1, n_scores, np.float32)[0] for _ in range(n_threads)]
        self.rows = weighted_rows(loss.weight)
        self.orders = np.empty((n_threads, len(self.rows) // n_threads + RUN_ROWS), self.rows.dtype)
        self.seeds = np.random.default_rng(loss.seed)

        # An intercept as large as the mean row can compete with the columns that imitate it.
        sample = matrix.take(self.rows[:: max(1, len(self.rows) // _SAMPLED_ROWS)])
        mean_row = sample.T @ np.full(sample.shape[0], 1 / sample.shape[0])
        self.mean_row_norm = float(np.einsum("j,j", mean_row, mean_row))
        settling = _INTERCEPT_TURNOVER * self.l2 * len(totals) / np.sort(totals)[:-1].sum()
        self.intercept_norm = self.fit_intercept * max(self.mean_row_norm, settling)
        if start is not None:
            self._resume(start)
        self._shift_intercept(objective.origin_intercept() if start is None else start.coef[-1])

    def _resume(self, start: Point) -> None:
        """Take the residuals at `start`, shrunk until the coefficients that they imply are no longer than its."""
        implied = start.coef[:-1] - start.gradient[:-1] / self.l2
        length, implied_length = np.linalg.norm(start.coef[:-1]), np.linalg.norm(implied)
        shrinkage = length / implied_length if implied_length > length else 1.0
        self.loss.fill_residuals(start.coef, self.residuals)
        self.residuals *= shrinkage
        self.coef.reshape(len(self.coef), -1)[: len(implied), : implied.shape[1]] = shrinkage * implied
        self.block[:, : self.coef.size] = self.coef.ravel()

    def _deal(self, thread: int, seed: int) -> np.ndarray:
        """A thread's rows for one epoch. A fixed division would leave differences between the parts unresolved."""
        order, count, n_threads = self.orders[thread], 0, len(self.orders)
        for chunk in Share(thread, 0, len(self.rows), _DEALT_RUNS * RUN_ROWS * n_threads):
            count = deal_rows(self.rows, n_threads, thread, seed, order, count, *chunk)
        return order[:count]

    def _intercept(self, coef: np.ndarray) -> np.ndarray:
        return coef[-1:] if coef.ndim == 1 else coef[-1]

    def _shift_intercept(self, shift: np.ndarray) -> None:
        for coef in (self.coef, *self.copies):
            self._intercept(coef)[: len(shift)] += shift

    def epoch(self, relaxation: float, averaged: bool, negligible: float) -> float:
        """Visit every row once, and return a lower bound on the optimum. Up to `negligible` of the gap may be left."""
        loss, for_each = self.loss, negligible / self.loss.extent.class_totals.sum()
        rates = Rates(self.damping / self.l2, self.intercept_norm, relaxation, for_each)
        data = (loss.matrix.rows, loss.labels, loss.weight, loss.matrix.squared_norms, loss.n_classes)
        seed, hands = int(self.seeds.integers(1 << 62)), {}
        if averaged and not self.average.size:
            self.average = aligned_zeros(self.coef.shape, np.float32)

        def visit(task: tuple[int, int]) -> None:
            thread, part = task
            if part == 0:
                hands[thread] = self._deal(thread, seed)
            order, coef = hands[thread], self.copies[thread] if self.copies else self.coef
            first, end = (len(order) * bound // self.rounds for bound in (part, part + 1))
            for start, stop in Share(thread, first, end, loss.shares[0].chunk_rows):
                ascend(
                    *data,
                    order[start:stop],
                    rates,
                    self.residuals,
                    coef,
                    self._intercept(coef),
                    self.tiles[thread],
                )

        for part in range(self.rounds):
            threads.run(visit, [(thread, part) for thread in range(len(self.orders))])
            in_average = part + 1 - self.rounds // 2 if averaged else 0
            if self.copies or in_average > 0 or part == self.rounds - 1:
                self.squares = self._merge(
                    self.average if in_average > 0 else self.average[:0], 1 / max(in_average, 1)
                )
        return self._dual_value()

    def _merge(self, average: np.ndarray, average_share: float) -> float:
        """Merge the copies and move `average` toward the result. Return its sum of squares."""
        parts = threads.split(self.coef.size, self.loss.n_threads, _MERGED_PER_THREAD, padded(1, np.float32))
        arguments = (self.block, self.coef, 1 / self.damping, average, average_share)
        return sum(threads.run(lambda part: merge_copies(*arguments, *part), parts))

    def _penalty(self, coef: np.ndarray, squares: float) -> float:
        return self.l2 / 2 * max(squares - float(np.square(self._intercept(coef), dtype=float).sum()), 0.0)

    def _dual_value(self) -> float:
        loss, width = self.loss, padded(self.loss.n_scores, np.float32)

        def add(share: Share) -> np.ndarray:
            terms = aligned_zeros((3, width))
            terms[0, 0] = sum(
                dual_terms(self.residuals, loss.weight, terms[1], terms[2], *chunk) for chunk in share
            )
            return terms[:, : loss.n_scores]

        entropy, self.imbalance, curvature = np.sum(threads.run(add, loss.shares), axis=0)
        value = entropy[0] - self._penalty(self.coef, self.squares)
        if self.fit_intercept:
            # The dual needs residuals that sum to zero. Charge for moving them there.
            value += self._intercept(self.coef)[: loss.n_scores] @ self.imbalance
            value -= self.imbalance**2 @ (
                2 * self.mean_row_norm / self.l2 + 2 / np.maximum(curvature, 1e-300)
            )
        return float(value)

    def update_multiplier(self) -> None:
        self._shift_intercept(-self.intercept_norm / self.l2 * self.imbalance)

    def primal(self, averaged: bool) -> tuple[np.ndarray, float]:
        """The current or the averaged coefficients, and their objective."""
        coef = self.average if averaged else self.coef
        squares = (
            merge_copies(self.block[:0], coef, 0.0, coef[:0], 0.0, 0, coef.size) if averaged else self.squares
        )
        return coef, self.loss.value(coef, self._intercept(coef)) + self._penalty(coef, squares)

    def export(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients in the form that the solvers share."""
        n_columns, n_scores = self.loss.matrix.n_columns, self.loss.n_scores
        source = coef.reshape(len(coef), -1)[:, :n_scores]
        result = np.empty((n_columns + 1, n_scores))
        by_rows(
            lambda start, stop: np.copyto(result[start:stop], source[start:stop]),
            (n_columns, n_scores),
            self.loss.n_threads,
        )
        result[-1] = source[-1]
        return result


def patience(objective: Objective) -> float:
    """How many epochs take about as long as Newton's method, which scales better to many cores."""
    assert isinstance(objective.loss, MemoryLoss)
    return _PATIENCE * min(1.0, 2 * thread_count(objective.loss) / len(objective.loss.shares))


def solve(objective: Objective, start: Point | None, progress: Progress, limit: float) -> Solution:
    """Ascend from `start`, or from zero. Give up once the rate shows that over `limit` epochs remain."""
    assert isinstance(objective.loss, MemoryLoss)
    ascent, goal = _Ascent(objective, objective.loss, start), max(progress.tol, FINEST_GAP)
    last_epoch = min(2 * limit, max(1, progress.iterations_left // 2))  # leave some for a rescue
    dual = rate = 0.0
    gains: list[float] = []
    optimism = 2.0  # the duality gap over what the dual objective has left to gain
    relaxation = min(ascent.damping, _MOST_RELAXATION)
    for epoch in itertools.count(1):
        averaged = epoch > 2 and rate > _AVERAGE_ABOVE and ascent.rounds > 1
        new_dual = ascent.epoch(relaxation, averaged, _NEGLIGIBLE_SHARE * goal * dual)
        gains.append(abs(new_dual - dual))
        dual, gain, window = new_dual, gains[-1], max(1, epoch // 3)
        earlier = gains[-1 - window] if epoch > 1 else 0.0
        rate = min((gain / earlier) ** (1 / window), _SLOWEST_RATE) if earlier else 0.5
        # Gains shrink geometrically. The estimate only decides when to pay for measuring the gap.
        left = gain * rate / (1 - rate) / abs(dual) if dual else math.inf
        gap, value = optimism * left, math.nan
        needed = math.log(goal / gap) / math.log(rate) if goal < gap < math.inf else 0
        gives_up = (
            not math.isfinite(dual) or (epoch >= _TRIAL_EPOCHS and needed > limit) or epoch >= last_epoch
        )
        if gap <= 1.5 * goal or gives_up or (epoch == 1 and start is not None):
            coef, value = ascent.primal(averaged)
            gap = relative_gap(value, max(value - dual, FINEST_GAP / 2 * dual))
            if epoch > 2 and left:
                optimism = max(optimism, min(gap / left, _MOST_OPTIMISM))
        progress.record(NAME, value, gap)
        if gives_up or (gap <= goal and not math.isnan(value)):
            break
        ascent.update_multiplier()
        if epoch > 1:  # over-relaxation speeds up the slow components and slows the fast ones
            relaxation = max(relaxation, min(1 + 1.4 * rate, _MOST_RELAXATION))
    return progress.conclude(ascent.export(coef), gap, Ending.SLOW)
