"""The checked settings of a fit, with their defaults."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastlr.solvers.auto import SOLVERS


def require(name: str, value: Any, is_valid: bool, expected: str) -> None:
    """Raise the error for a bad parameter."""
    if not is_valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}.")


def require_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    is_valid = isinstance(value, float | Real) and low <= float(value) <= high
    require(name, value, is_valid, f"a number from {low:g} to {high:g}")


def require_integer(name: str, value: Any, low: int) -> None:
    require(
        name, value, isinstance(value, int | Integral) and int(value) >= low, f"an integer, at least {low}"
    )


def require_flag(name: str, value: Any) -> None:
    require(name, value, isinstance(value, bool | np.bool_), "True or False")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    require(
        name, value, isinstance(value, str) and value in choices, "one of " + ", ".join(map(repr, choices))
    )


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
