"""The checked settings of a fit, with their defaults."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from fastlr.parameters import require, require_choice, require_flag, require_integer, require_number
from fastlr.solvers.auto import SOLVERS


@dataclass(frozen=True)
class Settings:
    """See `LogisticRegression` for what each means."""

    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    class_weight: Any = None
    multi_class: str = "auto"
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int = 1000
    seed: int = 0
    n_jobs: int | None = None
    verbose: int = 0

    def __post_init__(self) -> None:
        require(
            "C", self.C, isinstance(self.C, Real) and self.C > 0, "a positive number (inf for no penalty)"
        )
        require_number("l1_ratio", self.l1_ratio, 0, 1)
        require_flag("fit_intercept", self.fit_intercept)
        require_choice("multi_class", self.multi_class, ("auto", "multinomial", "ovr"))
        require_choice("solver", self.solver, SOLVERS)
        require(
            "tol",
            self.tol,
            isinstance(self.tol, Real) and 0 <= self.tol < math.inf,
            "a finite number, at least 0",
        )
        require_integer("max_iter", self.max_iter, 1)
        require_integer("random_state", self.seed, 0)
        require_integer("verbose", self.verbose, 0)
        if self.solver == "dual" and math.isinf(self.C):
            raise ValueError("solver='dual' needs a penalty. Use a finite C, or solver='auto'.")
        if self.solver != "auto" and self.l1_ratio > 0 and math.isfinite(self.C):
            raise ValueError(f"solver={self.solver!r} needs l1_ratio=0. Use solver='auto' for an L1 penalty.")
