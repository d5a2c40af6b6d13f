"""The loss of rows in memory as a function of their scores, for steps that change a few columns' coefficients."""

import numpy as np

from fastlr import threads
from fastlr.data.matrix import Share, read_only
from fastlr.kernels.coordinate import expand_loss
from fastlr.kernels.simd import aligned_zeros, padded
from fastlr.kernels.tiles import TILE_ROWS, new_tiles
from fastlr.objectives.memory import MemoryLoss

_LEAST_LIKELIHOOD = 1e-2  # a row whose label is less likely is bounded by its loss, not its chi-square
_THREAD_SCORES = 1 << 14
_CHUNK_SCORES = 1 << 20  # between checks for Ctrl-C


class Expansion:
    """The rows that have weight: their `scores`, a `change` in them, and the derivatives `residual` and `h`.

    Each of those arrays has one padded row for each score. `p` holds softmax's probabilities.
    """

    def __init__(self, loss: MemoryLoss) -> None:
        self.rows = np.flatnonzero(loss.weight)
        self.labels, self.weight = read_only(loss.labels[self.rows]), read_only(loss.weight[self.rows])
        self.count, self.n_classes, self.n_scores = len(self.rows), loss.n_classes, loss.n_scores
        self.scores, self.change, self.spare, self.residual, self.h, self.p = aligned_zeros(
            (6, self.n_scores, padded(self.count))
        )
        parts = threads.split(self.count, loss.n_threads, _THREAD_SCORES // self.n_scores, TILE_ROWS)
        self._shares = [Share(0, *part, max(TILE_ROWS, _CHUNK_SCORES // self.n_scores)) for part in parts]

    def expand(self, length: float) -> float:
        """The loss at scores + length * change, where the derivatives are then taken."""
        inputs = (self.labels, self.weight, self.n_classes, self.scores, self.change, length)

        def add(share: Share) -> float:
            tiles = new_tiles(2, self.n_scores)
            return sum(expand_loss(*inputs, tiles, self.residual, self.h, self.p, *chunk) for chunk in share)

        return sum(threads.run(add, self._shares))

    def curvature_along(self, change: np.ndarray, mean: np.ndarray) -> float:
        """change . Hessian . change. Softmax needs each row's `mean` change under its probabilities."""
        if self.n_scores == 1:
            return float((self.h[0] * change[0]) @ change[0])
        spreads = (p * np.square(own - mean) for p, own in zip(self.p, change, strict=True))
        return float(sum(self.weight @ spread[: self.count] for spread in spreads))

    def divergence(self, loss: float) -> tuple[float, float]:
        """See `Shape`. A row's is at most e^2 times its chi-square, and at most e times its loss."""
        own = self.residual[self.labels, np.arange(self.count)] if self.n_scores > 1 else self.residual[0]
        missed = np.abs(own[: self.count])
        likelihood = 1 - missed / self.weight
        unlikely = np.flatnonzero(likelihood < _LEAST_LIKELIHOOD)
        with np.errstate(divide="ignore"):
            unlikely_loss = -self.weight[unlikely] @ np.log(likelihood[unlikely].clip(0))
        likelihood[unlikely] = np.inf
        return float((missed / likelihood).sum()), min(float(unlikely_loss), loss)
