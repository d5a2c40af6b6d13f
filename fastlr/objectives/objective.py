"""The objective that every solver sees: sum_i weight_i * loss_i + l1 * |W|_1 + l2 / 2 * |W|^2.

Coefficients are a float64 array of shape (columns + 1, scores), with the intercept as the last row. Two
classes have one score; softmax has one for each class. Solvers never change such an array in place.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlr.kernels.vectors import norms
from fastlr.objectives.vectors import add_scaled

# A Newton step is trusted while it takes away less than this share of each probability.
TRUSTED_SHARE = 0.6


class Extent(NamedTuple):
    """The size of a problem, which is all that choosing a method needs."""

    n_rows: int
    n_columns: int
    n_entries: int
    nbytes: int  # of X
    class_totals: np.ndarray  # the weight in each class
    least_weight: float  # of any row that has weight

    @property
    def n_scores(self) -> int:
        return 1 if len(self.class_totals) == 2 else len(self.class_totals)


class Loss(Protocol):
    """The weighted loss of some rows. Each method returns a sum over them, so that parts add up."""

    extent: Extent
    n_threads: int  # that this process may use

    @property
    def pass_flops(self) -> float:
        """How many flops of matrix multiplication take as long as one gradient."""

    def narrowed(self, columns: np.ndarray) -> "Loss":
        """The loss of a copy of X[:, columns], for ascending `columns`."""

    def value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and a new array holding its gradient."""

    @property
    def has_rough_pass(self) -> bool:
        """Whether `rough_value_and_gradient` is the quicker."""

    def rough_value_and_gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        """`value_and_gradient` to a few digits: enough to steer by, but not to stop on."""

    def hessian_product(self, coef: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Hessian at `coef` times `direction`."""

    def damp(self, coef: np.ndarray, step: np.ndarray, length: float, barrier: float, again: bool) -> None:
        """Add curvature at `coef`, which `length` times the Newton `step` reached; see `kernels.damping`.

        Every Hessian at these coefficients then includes it. `again` says that the step's own Hessian did.
        """

    def confusion(self, coef: np.ndarray) -> np.ndarray:
        """sum_i weight_i p_i p_i', for softmax's probabilities."""

    def moments(self, coef: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """sum_i h_i x_i and sum_i h_i x_i^2, shaped like `coef`, where h is the curvature in each score.

        Each column of `groups` marks some classes, and adds a column for moving their scores together.
        """

    def hessian(self, coef: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The whole Hessian for the columns [X - centre, 1], as (scores, columns + 1, scores, columns + 1)."""

    def sampled_blocks(
        self,
        coef: np.ndarray,
        groups: np.ndarray | None,
        columns: np.ndarray,
        centres: np.ndarray,
        rates: np.ndarray,
        dtype: Any,
    ) -> list[np.ndarray]:
        """Estimate the Hessian block of each score, then each group, for X[:, columns] - centres[block].

        A row's chance to be sampled is its curvature times [x[columns]^2, 1] @ rates[:, block].
        """

    def overdraft(self, coef: np.ndarray, step: np.ndarray) -> float:
        """sum_i weight_i |x_i| times the probability that `step` takes from row i beyond TRUSTED_SHARE."""


class Point(NamedTuple):
    """Coefficients, with the objective's value there, and the gradient of all but its L1 term."""

    coef: np.ndarray
    value: float
    gradient: np.ndarray


@dataclass(frozen=True)
class Objective:
    """A loss with its penalty. `l2` and `l1` are zero for no penalty."""

    loss: Loss
    l2: float
    fit_intercept: bool
    l1: float = 0.0
    is_rough: bool = False

    def origin_intercept(self) -> np.ndarray:
        """The best intercept when X is ignored."""
        logs = np.log(self.loss.extent.class_totals) * self.fit_intercept
        return np.diff(logs) if len(logs) == 2 else logs - logs.sum() / len(logs)

    def origin(self) -> np.ndarray:
        """The best coefficients that ignore X."""
        coef = np.zeros((self.loss.extent.n_columns + 1, self.loss.extent.n_scores))
        coef[-1] = self.origin_intercept()
        return coef

    def origin_value(self) -> float:
        totals = self.loss.extent.class_totals
        return float(
            totals @ np.log(totals.sum() / totals)
            if self.fit_intercept
            else totals.sum() * np.log(len(totals))
        )

    def penalty(self, w: np.ndarray) -> float:
        """The penalty on `w`, which must hold no intercept."""
        squares = self.l2 / 2 * float(np.vdot(w, w)) if self.l2 else 0.0
        return squares + self.l1 * norms(w.ravel())[0] if self.l1 else squares

    def evaluate(self, coef: np.ndarray) -> Point:
        measure = self.loss.rough_value_and_gradient if self.is_rough else self.loss.value_and_gradient
        loss, gradient = measure(coef)
        return Point(coef, loss + self.penalty(coef[:-1]), self._add_penalty(gradient, coef))

    def hessian_product(self, coef: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self._add_penalty(self.loss.hessian_product(coef, direction), direction)

    def _add_penalty(self, derivative: np.ndarray, coef: np.ndarray) -> np.ndarray:
        if self.l2:
            add_scaled(derivative[:-1], self.l2, coef[:-1], self.loss.n_threads)
        if not self.fit_intercept:
            derivative[-1] = 0
        return derivative

    def unseen_gain(self, coef: np.ndarray, step: np.ndarray) -> float:
        """Bound the decrease that the decrement of the Newton `step` cannot see.

        The decrement is a duality gap as long as the step leaves every linearised probability positive.
        Where it does not, a row's curvature is about to vanish, and may be hiding a long way still to go.
        """
        overdraft = self.loss.overdraft(coef, step)
        return 0.0 if overdraft == 0 else overdraft * overdraft / self.l2 if self.l2 else np.inf
