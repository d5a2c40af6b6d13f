"""The record of a descent's epochs, and when it has stopped making progress."""

import math
import time
from typing import Any

from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.state import Tally
from fastlr.solvers.progress import Step

_COOLING, _MOST_COOLING = 1.4, 1e6  # an epoch without progress divides the automatic rates by the first
_ROUNDING = 1e-9


class Epochs:
    def __init__(self, settings: SGDSettings, history: list[Step]) -> None:
        """The new epochs are appended to `history`."""
        self.settings, self.history, self.tol = settings, history, settings.tol
        self._started = time.perf_counter() - (history[-1].seconds if history else 0.0)
        self._best, self._stalls = math.inf, 0

    def record(self, loss: float, norms: tuple[float, float]) -> float:
        """Add an epoch with this total loss, |w|_1 and |w|^2. Return its objective."""
        C, ratio, (magnitudes, squares) = float(self.settings.C), float(self.settings.l1_ratio), norms
        objective = C * loss + ratio * magnitudes + (1 - ratio) / 2 * squares if math.isfinite(C) else loss
        self.history.append(Step("sgd", time.perf_counter() - self._started, objective, math.nan))
        return objective

    def has_stopped(self, value: float, tally: Tally, is_noisy: bool) -> bool:
        """Judge the latest epoch by its objective or validation loss. If it stalled, lower the tally's rates."""
        may_stop = self.tol is not None or self.settings.early_stopping
        self._stalls = 0 if value < self._best * (1 - float(self.tol or 0)) else self._stalls + 1
        # Noisy steps are too long once they stall, and exact ones only if they overshoot.
        if (may_stop and self._stalls) if is_noisy else value > self._best * (1 + _ROUNDING):
            tally.cooling = min(tally.cooling * _COOLING, _MOST_COOLING)
        self._best = min(self._best, value)
        return may_stop and self._stalls >= self.settings.n_iter_no_change

    def attributes(self) -> dict[str, Any]:
        return {"n_iter_": len(self.history), "history_": self.history}
