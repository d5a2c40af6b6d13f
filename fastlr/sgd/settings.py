"""The checked settings of a descent, with their defaults."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from fastlr import backends
from fastlr.parameters import require, require_choice, require_flag, require_integer, require_number

SCHEDULES = ("auto", "constant", "invscaling")


def require_positive(name: str, value: Any) -> None:
    require(name, value, isinstance(value, Real) and 0 < float(value) < math.inf, "a finite number above 0")


@dataclass(frozen=True)
class SGDSettings:
    """See `SGDLogisticRegression` for what each means."""

    C: float = 1.0
    l1_ratio: float = 0.0
    batch_size: int | None = 1
    learning_rate: str | float = "auto"
    max_iter: int = 1000
    tol: float | None = 1e-4
    backend: str = "numba"
    eta0: float = 0.01
    power_t: float = 0.5
    shuffle: bool = True
    average: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    fit_intercept: bool = True
    class_weight: Any = None
    seed: int = 0
    n_jobs: int | None = None
    verbose: int = 0

    def __post_init__(self) -> None:
        is_positive = isinstance(self.C, Real) and self.C > 0
        require("C", self.C, is_positive, "a positive number (inf for no penalty)")
        require_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.batch_size is not None:
            require_integer("batch_size", self.batch_size, 1)
        if isinstance(self.learning_rate, str):
            require_choice("learning_rate", self.learning_rate, SCHEDULES)
        else:
            require_positive("learning_rate", self.learning_rate)
        if self.tol is not None:
            require_number("tol", self.tol, 0, 1)
        require_choice("backend", self.backend, backends.NAMES)
        require_positive("eta0", self.eta0)
        require_number("power_t", self.power_t, 0, 10)
        is_share = isinstance(self.validation_fraction, Real) and 0 < self.validation_fraction < 1
        require("validation_fraction", self.validation_fraction, is_share, "a number between 0 and 1")
        for name in ("shuffle", "average", "early_stopping", "fit_intercept"):
            require_flag(name, getattr(self, name))
        for name, low in (("max_iter", 1), ("n_iter_no_change", 1), ("verbose", 0)):
            require_integer(name, getattr(self, name), low)
        require_integer("random_state", self.seed, 0)

    @property
    def is_automatic(self) -> bool:
        return self.learning_rate == "auto"

    @property
    def first_rate(self) -> float:
        """Where a schedule other than "auto" starts."""
        return float(self.eta0 if isinstance(self.learning_rate, str) else self.learning_rate)
