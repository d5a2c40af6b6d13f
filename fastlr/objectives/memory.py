"""The loss of rows that are in this process's memory, on threads."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.data.matrix import CheckedMatrix, Share, read_only
from fastlr.kernels import gram, passes
from fastlr.kernels.simd import padded
from fastlr.kernels.tiles import new_tiles
from fastlr.objectives.grams import gram_matrix, sampled_grams
from fastlr.objectives.objective import TRUSTED_SHARE, Extent
from fastlr.objectives.scores import ALLOWANCE_BYTES, Scores, weights_and_intercept
from fastlr.objectives.sums import Sums
from fastlr.objectives.working_columns import copy_columns

_ROUGH_FLOPS = 2e8  # a cheaper pass does not repay compiling it a second time
_ROUGH_SCORES = 3e4  # a bound on the terms of a score, above which float32 would blur it
_FLOAT32_SAFE = 1e10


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
        self.summing_shares = matrix.summing_shares(n_threads, self.n_scores)
        self._scores = Scores(matrix, self.n_scores, len(self.shares))
        self._tiles, self._sweep = self._scores.tiles, self._scores.sweep

    @property
    def pass_flops(self) -> float:
        per_entry = 40 if self.matrix.is_dense else 200
        return (per_entry * self.matrix.n_entries + 1000 * self.matrix.n_rows) * -(-self.n_scores // 8)

    def narrowed(self, columns: np.ndarray) -> "MemoryLoss":
        matrix, rows = copy_columns(self.matrix, columns, self.weight, self.n_threads)
        return MemoryLoss(matrix, self.labels[rows], self.weight[rows], self.n_classes, self.n_threads)

    @cached_property
    def sums(self) -> Sums:
        """Where gradients are added up. Losses of the same columns may share them."""
        return Sums(self.matrix.n_columns, self.n_scores, len(self.summing_shares))

    def value(self, weights: np.ndarray, intercept: np.ndarray) -> float:
        """The loss alone, for coefficients as the kernels take them. Softmax works in their precision."""
        dtype = np.float64 if self.n_scores == 1 else weights.dtype

        def add(share: Share) -> float:
            tile = new_tiles(1, self.n_scores, dtype)[0]
            return self._accumulate(share, weights, intercept, tile, None, self._scores.new_rows(0))

        return sum(threads.run(add, self.shares))

    def _accumulate(self, share: Share, *arguments: Any) -> float:
        data = (self.matrix.rows, self.labels, self.weight, self.n_classes)
        add: Callable[..., float] = passes.accumulate_loss
        return sum(add(*data, *arguments, False, *chunk) for chunk in share)

    def value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        return self._add_up(coef, self.sums, [tile for tile, _ in self._tiles])

    @cached_property
    def has_rough_pass(self) -> bool:
        """float32 halves the arithmetic once the classes overflow a vector, and spares converting float32 X."""
        is_quicker = self.n_scores > padded(1) or (
            self.n_scores > 1 and self.matrix.source.dtype == np.float32
        )
        return is_quicker and self.pass_flops >= _ROUGH_FLOPS and self._longest_row <= _FLOAT32_SAFE

    @cached_property
    def _longest_row(self) -> float:
        return float(self.matrix.squared_norms.max() + 1) ** 0.5

    @cached_property
    def _rough_sums(self) -> Sums:
        return Sums(self.matrix.n_columns, self.n_scores, len(self.summing_shares), np.float32)

    def rough_value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        if not self._longest_row * np.linalg.norm(coef, axis=0).max() <= _ROUGH_SCORES:
            return self.value_and_gradient(coef)
        tiles = [new_tiles(1, self.n_scores, np.float32)[0] for _ in self.summing_shares]
        return self._add_up(coef, self._rough_sums, tiles)

    def _add_up(self, coef: np.ndarray, sums: Sums, tiles: list[np.ndarray]) -> tuple[float, np.ndarray]:
        weights, intercept = weights_and_intercept(coef.astype(tiles[0].dtype, copy=False))
        scores, self._scores.owner = self._scores.stored, None

        def add(share: Share) -> float:
            return self._accumulate(
                share, weights, intercept, tiles[share.index], sums.own[share.index], scores
            )

        value = sum(threads.run(add, self.summing_shares))
        self._scores.owner = coef
        return value, sums.drain()

    def hessian_product(self, coef: np.ndarray, direction: np.ndarray) -> np.ndarray:
        data, sums = (self.matrix.rows, self.labels, self.weight, self.n_classes), self.sums

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            scratch = (*self._tiles[share.index], sums.own[share.index])
            passes.accumulate_hessian_product(
                *data, scores, *weights_and_intercept(direction), *scratch, start, stop
            )

        self._sweep(coef, self.summing_shares, add)
        return sums.drain()

    def damp(self, coef: np.ndarray, step: np.ndarray, length: float, barrier: float, again: bool) -> None:
        self._scores.damp(coef, self.shares, step, length, barrier, again)

    def _curvatures(
        self, share: Share, scores: np.ndarray, start: int, as_factors: bool = False
    ) -> np.ndarray:
        out, tile = np.empty_like(scores), self._tiles[share.index][0]
        gram.compute_curvatures(self.weight, self.n_classes, scores, as_factors, tile, out, start)
        return out

    def _grouped_curvatures(
        self, share: Share, scores: np.ndarray, start: int, groups: np.ndarray | None
    ) -> np.ndarray:
        h = self._curvatures(share, scores, start)
        if groups is None:
            return h
        factors = self._curvatures(share, scores, start, as_factors=True)
        return np.hstack([h, (factors @ groups) * (factors @ (1 - groups))])

    def confusion(self, coef: np.ndarray) -> np.ndarray:
        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> np.ndarray:
            factors = self._curvatures(share, scores, start, as_factors=True)
            return factors.T @ factors

        return reduce(np.add, self._sweep(coef, self.shares, add))

    def moments(self, coef: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        width = self.n_scores + (0 if groups is None else groups.shape[1])
        shape = (self.matrix.n_columns, width, len(self.summing_shares))
        sums, squares = self.sums if groups is None else Sums(*shape), Sums(*shape)

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            h = self._grouped_curvatures(share, scores, start, groups)
            scratch = (new_tiles(1, width)[0], sums.own[share.index], squares.own[share.index])
            passes.accumulate_moments(self.matrix.rows, h, *scratch, start, stop)

        self._sweep(coef, self.summing_shares, add)
        return sums.drain(), squares.drain()

    def overdraft(self, coef: np.ndarray, step: np.ndarray) -> float:
        data = (self.labels, self.weight, self.matrix.squared_norms, self.n_classes)

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> float:
            changes = self._scores.compute(step, share, start, stop)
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

    def hessian(self, coef: np.ndarray, centre: np.ndarray) -> np.ndarray:
        n_scores, columns = self.n_scores, np.arange(self.matrix.n_columns)
        totals: dict[int, np.ndarray] = {}

        def add(share: Share, scores: np.ndarray, start: int, stop: int) -> None:
            factors = self._curvatures(share, scores, start, as_factors=True).reshape(-1, n_scores)
            part = gram_matrix(self.matrix, np.arange(start, stop), factors, columns, centre, np.float64)
            totals[share.index] = totals[share.index] + part if share.index in totals else part

        most_threads = max(2, max(ALLOWANCE_BYTES, self.matrix.nbytes) // (24 * coef.size**2))
        shares = (
            self.shares if len(self.shares) <= most_threads else self.matrix.shares(most_threads, n_scores)
        )
        self._sweep(coef, shares, add)
        hessian = reduce(np.add, (totals[index] for index in sorted(totals))).reshape(2 * coef.shape[::-1])
        if n_scores > 1:
            # Each row of blocks sums to zero, which gives the diagonal ones without cancellation.
            own = np.arange(n_scores)
            hessian[own, :, own] = 0
            hessian[own, :, own] = -hessian.sum(axis=2)
            np.negative(hessian, out=hessian)
        return hessian

    def sampled_blocks(
        self,
        coef: np.ndarray,
        groups: np.ndarray | None,
        columns: np.ndarray,
        centres: np.ndarray,
        rates: np.ndarray,
        dtype: Any,
    ) -> list[np.ndarray]:
        all_rates = np.zeros((self.matrix.n_columns + 1, len(centres)))
        all_rates[np.append(columns, -1)] = rates

        def sample(share: Share, scores: np.ndarray, start: int, stop: int) -> np.ndarray:
            h = self._grouped_curvatures(share, scores, start, groups)
            picks = np.empty((h.size, 3))
            chances = (h, *weights_and_intercept(all_rates), self.seed, new_tiles(1, len(centres))[0])
            return picks[: gram.sample_rows(self.matrix.rows, *chances, picks, start, stop)].copy()

        picks = np.concatenate(self._sweep(coef, self.shares, sample))
        return sampled_grams(self.matrix, picks, columns, centres, dtype, self.n_threads)
