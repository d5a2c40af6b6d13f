"""The one stopping rule, and the record of a fit."""

import math
import time
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

FINEST_GAP = 1e-13  # float64 cannot certify less


class Step(NamedTuple):
    """One iteration of a fit: an epoch of dual ascent, or a step of another method."""

    solver: str
    seconds: float  # since the solver started
    objective: float  # NaN for a dual epoch that did not pay to measure it
    gap: float  # objective / optimum - 1: an estimate until the last step
    model: int = 0  # which of a one-vs-rest fit's models


class Ending(Enum):
    """Why a solver returned. Each value completes the sentence "The fit stopped short of the optimum: ..."."""

    CONVERGED = ""
    SLOW = "it used all max_iter iterations. Raise max_iter."
    STALLED = "rounding hides any further progress. Raise tol, or remove nearly identical or huge columns."
    SEPARATED = (
        "there is none, because of complete or quasi-complete separation. Some columns predict some rows' "
        "classes perfectly, so with no penalty their coefficients grow without bound. They were stopped at "
        "finite, arbitrary values. Use a finite C to get meaningful ones."
    )


class Solution(NamedTuple):
    """Where a solver ended."""

    coef: np.ndarray
    gap: float
    ending: Ending


def relative_gap(value: float, excess: float) -> float:
    """value / optimum - 1, if the optimum is at most `excess` below `value`."""
    return max(excess, 0.0) / (value - excess) if excess < value else math.inf


class Progress:
    """Counts iterations and keeps the history, across the solvers of one fit.

    Objectives are recorded multiplied by `scale`. `on_step` sees each step as it is taken.
    """

    def __init__(
        self,
        tol: float,
        max_iter: int,
        scale: float = 1.0,
        model: int = 0,
        on_step: Callable[[Step], None] | None = None,
    ) -> None:
        self.tol, self.max_iter = max(tol, FINEST_GAP), max_iter
        self.history: list[Step] = []
        self._scale, self._model, self._on_step, self._started = scale, model, on_step, time.perf_counter()

    @property
    def iterations_left(self) -> int:
        return self.max_iter - len(self.history)

    def record(self, solver: str, value: float, gap: float) -> None:
        self.history.append(
            Step(solver, time.perf_counter() - self._started, value * self._scale, gap, self._model)
        )
        if self._on_step:
            self._on_step(self.history[-1])

    def conclude(self, coef: np.ndarray, gap: float, otherwise: Ending) -> Solution:
        """The fit has converged if its gap is within `tol`, whatever made the solver stop."""
        return Solution(coef, gap, Ending.CONVERGED if gap <= self.tol else otherwise)
