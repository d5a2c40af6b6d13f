"""The loss of rows that are in this process's memory, on threads."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix, Share, read_only
from fastlr.kernels import gram, passes
from fastlr.kernels.simd import private_zeros
from fastlr.kernels.tiles import new_tiles, sums_shape
from fastlr.objectives.objective import TRUSTED_SHARE, Extent

_SCORE_CACHE_BYTES = 1 << 28  # scores that outgrow both this and X are recomputed instead of stored
_DRAINED_PER_THREAD = 1 << 16
_FEWEST_GATHERED, _MOST_GATHERED = (
    1 << 16,
    1 << 21,
)  # values at a time: as few as stay in cache, unless BLAS needs more
_GRAM_THREAD_FLOPS = 1e7


def weights_and_intercept(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of a solver's coefficients, as the kernels take them."""
    return coef[:-1, 0] if coef.shape[1] == 1 else coef[:-1], coef[-1]


class _Sums:
    """A private array for each thread to add rows to."""

    def __init__(self, extent: Extent, n_threads: int) -> None:
        self._shape = (extent.n_columns + 1, extent.n_scores)
        self._block, self.own = private_zeros(n_threads, sums_shape(extent.n_columns, extent.n_scores))
        self._parts = threads.split(self._shape[0], n_threads, _DRAINED_PER_THREAD // extent.n_scores)

    def drain(self) -> np.ndarray:
        """Return the threads' total, and start again from zero."""
        out, n_rows = np.empty(self._shape), len(self.own[0])
        width = self.own[0].size // n_rows
        threads.run(lambda part: passes.drain_sums(self._block, width, n_rows - 1, out, *part), self._parts)
        return out


class MemoryLoss:
    """Implements `objective.Loss`, which documents the methods. One fit uses it at a time."""

    def __init__(
        self,
        matrix: CheckedMatrix,
        labels: np.ndarray,
        weight: np.ndarray,
        n_classes: int,
        n_threads: int,
        seed: int = 0,
    ) -> None:
        self.matrix, self.labels, self.weight = matrix, read_only(labels), read_only(weight)
        self.n_classes, self.n_threads, self.seed = n_classes, n_threads, seed
        least_weight = float(weight.min()) or float(weight.min(where=weight > 0, initial=np.inf))
        totals = np.bincount(labels, weight, n_classes)
        self.extent = Extent(
            matrix.n_rows, matrix.n_columns, matrix.n_entries, matrix.nbytes, totals, least_weight
        )
        self.n_scores = self.extent.n_scores
        self.shares = matrix.shares(n_threads, self.n_scores)
        self._summing_shares = matrix.summing_shares(n_threads, self.n_scores)
        self._tiles = [(tile, spare) for tile, spare in (new_tiles(2, self.n_scores) for _ in self.shares)]
        self._column_squares: np.ndarray | None = None
        self._scored_coef: np.ndarray | None = None  # what `_scores` belongs to

    @property
    def pass_flops(self) -> float:
        per_entry = 40 if self.matrix.is_dense else 200
        return (per_entry * self.matrix.n_entries + 1000 * self.matrix.n_rows) * -(-self.n_scores // 8)

    @cached_property
    def _sums(self) -> _Sums:
        return _Sums(self.extent, len(self._summing_shares))

    def _new_rows(self, count: int) -> np.ndarray:
        return np.empty(count if self.n_scores == 1 else (count, self.n_scores))

    @cached_property
    def _scores(self) -> np.ndarray:
        """Every row's latest scores, or no row's if they would take too much memory."""
        fits = 8 * self.matrix.n_rows * self.n_scores <= max(_SCORE_CACHE_BYTES, self.matrix.nbytes)
        return self._new_rows(self.matrix.n_rows * fits)

    def _fill_scores(
        self, coef: np.ndarray, share: Share, out: np.ndarray, start: int, stop: int
    ) -> np.ndarray:
        passes.compute_scores(
            self.matrix.rows, *weights_and_intercept(coef), self._tiles[share.index][0], out, start, stop
        )
        return out

    def _sweep(
        self, coef: np.ndarray, shares: list[Share], step: Callable[[Share, np.ndarray, int, int], Any]
    ) -> list[Any]:
        """Return `step(share, scores, start, stop)` for every chunk of rows, with its scores at `coef`."""
        stored = self._scores
        known, self._scored_coef = self._scored_coef is coef and len(stored), None

        def visit(share: Share, start: int, stop: int) -> Any:
            scores = self._new_rows(stop - start) if len(stored) == 0 else stored[start:stop]
            return step(
                share, scores if known else self._fill_scores(coef, share, scores, start, stop), start, stop
            )

        results = threads.run(lambda share: [visit(share, *chunk) for chunk in share], shares)
        self._scored_coef = coef
        return [result for part in results for result in part]

    def value(self, weights: np.ndarray, intercept: np.ndarray) -> float:
        """The loss alone, for coefficients as the kernels take them. Softmax works in their precision."""
        dtype = np.float64 if self.n_scores == 1 else weights.dtype

        def add(share: Share) -> float:
            tile = new_tiles(1, self.n_scores, dtype)[0]
            return self._accumulate(share, weights, intercept, tile, None, self._new_rows(0))

        return sum(threads.run(add, self.shares))

    def _accumulate(self, share: Share, *arguments: Any) -> float:
        data = (self.matrix.rows, self.labels, self.weight, self.n_classes)
        add: Callable[..., float] = passes.accumulate_loss
        return sum(add(*data, *arguments, *chunk) for chunk in share)

    def value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        (weights, intercept), sums, scores = weights_and_intercept(coef), self._sums, self._scores

        def add(share: Share) -> float:
            tile = self._tiles[share.index][0]
            return self._accumulate(share, weights, intercept, tile, sums.own[share.index], scores)

        self._scored_coef = None
        value = sum(threads.run(add, self._summing_shares))
        self._scored_coef = coef
        return value, sums.drain()

    def hessian_product(self, coef: np.ndarray, direction: np.ndarray) -> np.ndarray:
        data, sums = (self.matrix.rows, self.labels, self.weight, self.n_classes), self._sums

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            scratch = (*self._tiles[share.index], sums.own[share.index])
            passes.accumulate_hessian_product(
                *data, scores, *weights_and_intercept(direction), *scratch, start, stop
            )

        self._sweep(coef, self._summing_shares, add)
        return sums.drain()

    def moments(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, squares = self._sums, _Sums(self.extent, len(self._summing_shares))

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            scratch = (self._tiles[share.index][0], sums.own[share.index], squares.own[share.index])
            passes.accumulate_moments(
                self.matrix.rows, self.weight, self.n_classes, scores, *scratch, start, stop
            )

        self._sweep(coef, self._summing_shares, add)
        first, second = sums.drain(), squares.drain()
        if self._column_squares is None:
            self._column_squares = second.sum(axis=1)
        return first, second

    def overdraft(self, coef: np.ndarray, step: np.ndarray) -> float:
        data = (self.labels, self.weight, self.matrix.squared_norms, self.n_classes)

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> float:
            changes = self._fill_scores(step, share, np.empty_like(scores), start, stop)
            return passes.total_overdraft(
                *data, scores, changes, TRUSTED_SHARE, *self._tiles[share.index], start, stop
            )

        return sum(self._sweep(coef, self.shares, add))

    def fill_residuals(self, coef: np.ndarray, residuals: np.ndarray) -> None:
        """Write each row's p - y to `residuals`."""
        ones = read_only(np.ones(self.matrix.n_rows))

        def fill(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            tile = self._tiles[share.index][0]
            passes.compute_residuals(self.labels, ones, self.n_classes, scores, tile, residuals, start, stop)

        self._sweep(coef, self.shares, fill)

    def _gram(
        self, rows: np.ndarray, factors: np.ndarray, columns: np.ndarray, centre: np.ndarray, dtype: Any
    ) -> np.ndarray:
        """A.T @ A for the rows A that `gram.gather_rows` describes."""
        slots = columns
        if len(columns) < self.matrix.n_columns:
            slots = np.full(self.matrix.n_columns, len(columns))
            slots[columns] = np.arange(len(columns))
        width = factors.shape[1] * (len(columns) + 1)
        step = max(_FEWEST_GATHERED // width, min(2 * width, _MOST_GATHERED // width))
        block, row = (
            np.empty((min(step, len(rows)), factors.shape[1], len(columns) + 1), dtype),
            np.empty(len(columns) + 1),
        )
        result = None
        for start in range(0, max(len(rows), 1), step):
            threads.checkpoint()
            part = slice(start, start + step)
            gram.gather_rows(self.matrix.rows, rows[part], factors[part], columns, slots, centre, row, block)
            gathered = block[: len(rows[part])].reshape(-1, width)
            product = gathered.T @ gathered
            result = product if result is None else np.add(result, product, out=result)
        assert result is not None
        return result

    def hessian(self, coef: np.ndarray, centre: np.ndarray) -> np.ndarray:
        n_scores, columns = self.n_scores, np.arange(self.matrix.n_columns)
        totals: dict[int, np.ndarray] = {}

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            factors = np.empty_like(scores)
            gram.hessian_factors(
                self.weight, self.n_classes, scores, self._tiles[share.index][0], factors, start, stop
            )
            part = self._gram(
                np.arange(start, stop), factors.reshape(-1, n_scores), columns, centre, np.float64
            )
            totals[share.index] = totals[share.index] + part if share.index in totals else part

        most_threads = max(2, max(_SCORE_CACHE_BYTES, self.matrix.nbytes) // (24 * coef.size**2))
        self._sweep(
            coef,
            self.shares if len(self.shares) <= most_threads else self.matrix.shares(most_threads, n_scores),
            add,
        )
        hessian = reduce(np.add, (totals[index] for index in sorted(totals))).reshape(2 * coef.shape[::-1])
        if n_scores > 1:
            # Each row of blocks sums to zero, which gives the diagonal ones without cancellation.
            own = np.arange(n_scores)
            hessian[own, :, own] = 0
            hessian[own, :, own] = -hessian.sum(axis=2)
            np.negative(hessian, out=hessian)
        return hessian

    @cached_property
    def _rarity(self) -> np.ndarray:
        """About 1 for most rows, and large for those that a rare column depends on, which a sample must not miss."""
        rarity = np.ones(self.matrix.n_rows)
        if self._column_squares is not None:
            squares, curvature = self._column_squares[:-1], self._column_squares[-1]
            shares = np.divide(
                curvature / len(squares), squares, np.zeros(len(squares)), where=squares > 1e-280
            )

            def measure(share: Share) -> None:
                for chunk in share:
                    gram.measure_rarity(self.matrix.rows, shares, rarity, *chunk)

            threads.run(measure, self.shares)
        return rarity

    def sampled_blocks(
        self, coef: np.ndarray, columns: np.ndarray, centres: np.ndarray, rates: np.ndarray, dtype: Any
    ) -> list[np.ndarray]:
        rarity = self._rarity

        def sample(share: Share, scores: np.ndarray, start: int, stop: int) -> np.ndarray:
            picks, tile = np.empty((scores.size, 3)), self._tiles[share.index][0]
            count = gram.sample_rows(
                self.weight, rarity, self.n_classes, scores, rates, self.seed, tile, picks, start, stop
            )
            return picks[:count].copy()

        picks = np.concatenate(self._sweep(coef, self.shares, sample))
        picks = picks[picks[:, 1].argsort(kind="stable")]
        bounds = picks[:, 1].searchsorted(np.arange(self.n_scores + 1))
        n_threads = max(1, min(self.n_threads, int(len(picks) * len(columns) ** 2 / _GRAM_THREAD_FLOPS)))

        def block(score: int) -> np.ndarray:
            own = picks[bounds[score] : bounds[score + 1]]
            rows, factors = own[:, 0].astype(np.intp), own[:, 2:].copy()

            def part(span: tuple[int, int]) -> np.ndarray:
                return self._gram(rows[slice(*span)], factors[slice(*span)], columns, centres[score], dtype)

            spans = threads.split(len(rows), n_threads // self.n_scores, len(columns))
            return reduce(np.add, threads.run(part, spans))[:-1, :-1]

        return threads.run_each(block, range(self.n_scores), n_threads)
