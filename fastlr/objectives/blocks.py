"""The loss of rows that stay on Dask workers. Each call is one round, which adds up the blocks' losses."""

import uuid
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from fastlr.crew import Crew, add_up
from fastlr.data.blocks import Holding
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.traits import in_units
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Extent
from fastlr.objectives.sums import Sums

_ROUND_FLOPS = 1e9  # what one thread multiplies while a round's messages travel
_WHOLE_BLOCKS_BYTES = 1 << 26  # preconditioner blocks may be this large if they then cover every column


class Coding(NamedTuple):
    """How a worker turns its blocks into the rows, labels and weights of one model."""

    name: str  # tells models apart
    classes: np.ndarray  # of all blocks, sorted
    labels: np.ndarray  # the model's label for each class
    factors: np.ndarray  # the weight of each class
    weight_unit: float
    seed: int
    columns: np.ndarray | None = None  # None for all


class _PooledSums(Sums):
    """One worker's blocks add to the same sums, so that wide data costs one vector a worker, not one a block."""

    def __init__(self, extent: Extent, n_threads: int, n_blocks: int) -> None:
        super().__init__(extent.n_columns, extent.n_scores, n_threads)
        self._turns = cycle(reversed(range(n_blocks)))

    def drain(self) -> Any:
        """The last block reports for all of them."""
        return 0.0 if next(self._turns) else super().drain()


def _losses(holding: Holding, coding: Coding) -> dict[int, MemoryLoss]:
    if holding.cache is None or holding.cache[0] != coding.name:
        holding.cache, losses, n_classes = None, {}, int(coding.labels.max()) + 1
        for index, (matrix, (classes, labels, weight)) in holding.checked.items():
            if coding.columns is not None:
                matrix = CheckedMatrix(matrix.source[:, coding.columns], holding.n_threads)
            known = coding.classes.searchsorted(classes)
            weight = in_units(weight * coding.factors[known][labels], coding.weight_unit)
            losses[index] = MemoryLoss(
                matrix,
                coding.labels[known][labels],
                weight,
                n_classes,
                holding.n_threads,
                coding.seed + index,
            )
        extent, n_threads = losses[index].extent, max(len(loss.summing_shares) for loss in losses.values())
        sums = _PooledSums(extent, n_threads, len(losses))
        for loss in losses.values():
            loss.sums = sums
        holding.cache = coding.name, losses
    return holding.cache[1]


def _sum(method: str, holding: Holding, coef: np.ndarray, coding: Coding, *rest: Any) -> Any:
    parts = _losses(holding, coding).values()
    return add_up(getattr(loss, method)(coef, *rest) for loss in parts)


def _apply(task: Callable[[MemoryLoss], Any], holding: Holding, coding: Coding) -> Any:
    return add_up(map(task, _losses(holding, coding).values()))


def _measure(holding: Holding, coding: Coding) -> dict[int, tuple[Extent, float]]:
    return {index: (loss.extent, loss.pass_flops) for index, loss in _losses(holding, coding).items()}


class DaskLoss:
    """Implements `objective.Loss`, which documents the methods."""

    n_threads, has_rough_pass = 1, False

    def __init__(self, crew: Crew, coding: Coding) -> None:
        self._crew, self._coding = crew, coding
        measured = crew.total(_measure, coding)
        self.block_extents, flops = zip(*(measured[index] for index in sorted(measured)), strict=True)
        rows, widths, entries, sizes, totals, least = zip(*self.block_extents, strict=True)
        self.pass_flops = sum(flops) + crew.is_remote * crew.n_threads * _ROUND_FLOPS
        # The preconditioner's memory is a share of `nbytes`. It travels, so it must not grow with the rows.
        whole = 8 * self.block_extents[0].n_scores * widths[0] ** 2
        nbytes = min(sum(sizes), 8 * whole) if whole <= _WHOLE_BLOCKS_BYTES else 0
        self.extent = Extent(sum(rows), widths[0], sum(entries), nbytes, add_up(totals), min(least))

    def narrowed(self, columns: np.ndarray) -> "DaskLoss":
        """The loss of these columns alone, which each worker copies out of its own blocks."""
        return DaskLoss(self._crew, self._coding._replace(name=uuid.uuid4().hex, columns=columns))

    def sum_over_blocks(self, task: Callable[[MemoryLoss], Any]) -> Any:
        """Add up `task` of each block's own loss, in one round."""
        return self._crew.total(partial(_apply, task), self._coding)

    def _total(self, method: str, coef: np.ndarray, *rest: Any) -> Any:
        return self._crew.total(partial(_sum, method), coef, self._coding, *rest)

    def value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        return self._total("value_and_gradient", coef)

    rough_value_and_gradient = value_and_gradient

    def hessian_product(self, coef: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self._total("hessian_product", coef, direction)

    def damp(self, coef: np.ndarray, step: np.ndarray, length: float, barrier: float, again: bool) -> None:
        self._total("damp", coef, step, length, barrier, again)

    def confusion(self, coef: np.ndarray) -> np.ndarray:
        return self._total("confusion", coef)

    def moments(self, coef: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self._total("moments", coef, groups)

    def hessian(self, coef: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self._total("hessian", coef, centre)

    def sampled_blocks(self, coef: np.ndarray, *sampling: Any) -> list[np.ndarray]:
        return self._total("sampled_blocks", coef, *sampling)

    def overdraft(self, coef: np.ndarray, step: np.ndarray) -> float:
        return self._total("overdraft", coef, step)
