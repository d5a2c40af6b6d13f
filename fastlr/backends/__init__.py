"""The compared kernels in three implementations, which agree to rounding."""

from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from fastlr.data.matrix import CheckedMatrix
from fastlr.kernels.lazy import Iterate
from fastlr.settings import require_choice

NAMES = ("numba",)


class Backend(Protocol):
    """What each backend's module defines. Every argument has been checked."""

    def rows_of(self, matrix: CheckedMatrix) -> Any:
        """X in the form that this backend reads."""

    def descend(
        self,
        rows: Any,
        labels: np.ndarray,
        weight: np.ndarray,
        n_classes: int,
        order: np.ndarray,
        batch_size: int,
        steps: np.ndarray,
        model: Iterate,
    ) -> float:
        """Take one of `steps` for each batch of rows in `order`. Return their weighted loss before their steps."""


def get(name: str) -> Backend:
    """The backend called `name`. An ImportError says why if it is missing."""
    require_choice("backend", name, NAMES)
    return cast(Backend, import_module(f"fastlr.backends.{name}_backend"))
