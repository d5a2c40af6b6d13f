"""What a descent leaves for the next one, and its form among an estimator's fitted attributes."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlr.kernels.columns import FILLED
from fastlr.kernels.vectors import norms
from fastlr.model import LinearModel
from fastlr.sgd.settings import SGDSettings


@dataclass
class Tally:
    """Totals over the rows so far. Model files store these fields by name."""

    n_rows: int = 0  # that the objective sums over
    is_n_rows_final: bool = False
    passes: int = 0
    steps: int = 0
    visits: int = 0  # of rows
    visited_weight: float = 0.0
    loss: float = 0.0  # of every visit, before its step
    cooling: float = 1.0  # divides the automatic rates
    measured_weight: float = 0.0  # of the rows in the columns' moments
    measured_entries: float = 0.0  # their non-zeros, weighted
    row_weight: float = 0.0  # sum of weight^2 over sum of weight


class State(NamedTuple):
    """The arrays are None where the settings have no use for them."""

    tally: Tally
    weights: Any  # (columns, scores): the model, which is the average if one is kept. None is zeros
    intercept: np.ndarray
    iterate: Any = None  # (columns + 1, scores): where the steps have got to, if the model is their average
    held: Any = None  # (columns, scores): how close each zero coefficient is to the L1 threshold
    threshold: float = 0.0
    moments: Any = None  # see `scales.column_moments`
    inertia: Any = None  # see `Descent.inertia`. With it, a stream can penalise columns that a chunk lacks
    centred: Any = ()  # the columns that are measured from their means
    norms: tuple[float, float] = (0.0, 0.0)  # |w|_1 and |w|^2, where the steps have got to

    @property
    def reached(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and intercept that the steps have got to."""
        return (
            (self.weights, self.intercept) if self.iterate is None else (self.iterate[:-1], self.iterate[-1])
        )

    def suited_to(self, settings: SGDSettings) -> "State":
        """With the arrays that the settings need. An average or L1 threshold that they do not need is dropped."""
        iterate, held, threshold, moments = None, None, 0.0, self.moments
        if settings.is_automatic and moments is None:
            moments = np.zeros((len(self.weights), 3))
        if settings.average:
            iterate = np.vstack([self.weights, self.intercept]) if self.iterate is None else self.iterate
        if settings.l1_ratio:
            held, threshold = np.zeros(self.weights.shape) if self.held is None else self.held, self.threshold
        sizes = norms(self.weights) if iterate is None and self.iterate is not None else self.norms
        return self._replace(iterate=iterate, held=held, threshold=threshold, moments=moments, norms=sizes)

    def attributes(self, classes: np.ndarray) -> dict[str, Any]:
        """Fitted attributes, which share the large arrays."""
        intercept = self.intercept - (self.intercept.mean() if len(classes) > 2 else 0.0)  # never a view
        stored = {
            "tally": vars(self.tally) | {"moments": None if self.moments is None else self.moments.T},
            "iterate": self.iterate,
            "pressure": (self.held, self.threshold) if self.threshold else None,
            "inertia": self.inertia,
            "centred": self.centred,
            "norms": self.norms,
        }
        return LinearModel(classes, self.weights.T, intercept).attributes() | {"_state_": stored}


def _score_count(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def blank_state(n_columns: int, n_classes: int) -> State:
    """Before a stream's first row."""
    weights = np.zeros((n_columns, _score_count(n_classes)))
    return State(Tally(), weights, np.zeros(weights.shape[1]), inertia=np.zeros(n_columns))


def _reference_counts(attributes: Mapping[str, Any]) -> list[int]:
    """Every view of the coefficients refers to their `base`, and a shallow copy of the estimator to its state."""
    return list(map(sys.getrefcount, (attributes["_state_"], attributes["coef_"], attributes["coef_"].base)))


_UNSHARED = _reference_counts({"_state_": {}, "coef_": np.empty((1, 1)).T})


def is_shared(attributes: Mapping[str, Any]) -> bool:
    """Whether anything but these attributes may see their arrays, which must then not change.

    Like `ndarray.resize`, this goes by reference counts.
    """
    return not (
        type(getattr(attributes["coef_"], "base", None)) is np.ndarray
        and attributes["coef_"].base.flags.owndata
        and _reference_counts(attributes) == _UNSHARED
    )


def state_from(attributes: Mapping[str, Any], must_copy: bool) -> State:
    """The inverse of `State.attributes`. Version 1 files lack the last three of its keys, and some of the tally."""

    def kept(array: Any, *shape: int) -> Any:
        if array is None:
            return None
        array = np.asarray(array, np.float64)
        if array.shape != shape:
            raise ValueError("coef_ and intercept_ must keep the shapes that they were fitted with.")
        return array.copy() if must_copy or not array.flags.carray else array

    stored, n_columns = attributes["_state_"], attributes["n_features_in_"]
    n_scores = _score_count(len(attributes["classes_"]))
    weights = kept(np.transpose(attributes["coef_"]), n_columns, n_scores)
    tally, (held, threshold) = dict(stored["tally"]), stored["pressure"] or (None, 0.0)
    moments = tally.pop("moments")
    if moments is not None and "measured_entries" not in tally:
        tally["measured_entries"] = float(moments[FILLED].sum())
    state = State(
        Tally(**tally),
        weights,
        kept(np.ravel(attributes["intercept_"]), n_scores),
        kept(stored["iterate"], n_columns + 1, n_scores),
        kept(held, n_columns, n_scores),
        threshold,
        None if moments is None else kept(moments.T, n_columns, 3),
        kept(stored.get("inertia"), n_columns),
        stored.get("centred", ()),
    )
    return state._replace(norms=(not must_copy and stored.get("norms")) or norms(state.reached[0]))
