"""The compared kernels in three implementations, which agree to rounding."""

from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from fastlr.data.matrix import Matrix
from fastlr.kernels.lazy import Iterate
from fastlr.parameters import require_choice

NAMES = ("numba", "cython", "numpy")


class Backend(Protocol):
    """What each backend's module defines. Arguments have been checked, unless it says otherwise."""

    def sigmoid(self, z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
        """Fill `out`, which may be `z`. Both are 1-D and contiguous, and have one float dtype."""

    def softmax(self, kind: int, Z: np.ndarray, out: np.ndarray, n_jobs: int | None) -> None:
        """Likewise for 2-D arrays, and what `kind` names in `kernels.pointwise`. A log-sum-exp is one column."""

    def loss_and_gradient(
        self, matrix: Matrix, labels: np.ndarray, weight: np.ndarray, coef: np.ndarray, n_threads: int
    ) -> tuple[float, np.ndarray]:
        """The weighted loss and its gradient, for `coef` of shape (columns + 1, scores).

        The rows are unchecked: if they are corrupt or a score is not finite, raise or give a loss of NaN.
        """

    def rows_of(self, matrix: Matrix) -> Any:
        """X in the form that `descend` reads."""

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


_loaded: dict[str, Backend] = {}


def get(name: str) -> Backend:
    """The backend called `name`. An ImportError says why if it is missing."""
    if not (isinstance(name, str) and name in _loaded):
        require_choice("backend", name, NAMES)
        _loaded[name] = cast(Backend, import_module(f"fastlr.backends.{name}_backend"))
    return _loaded[name]
