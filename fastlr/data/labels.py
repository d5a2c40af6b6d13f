"""Labels as codes into sorted classes, and one weight for each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

_SAMPLED_LABELS = 2048  # classes are first sought among this many rows, which avoids sorting them all


class Targets(NamedTuple):
    """What each row should predict, and how much it counts."""

    classes: np.ndarray
    labels: np.ndarray  # int32 positions in `classes`
    weight: np.ndarray  # float64; a row of weight zero is as good as absent


def check_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return y as a 1-D array of `n_rows` class labels."""
    if y is None:
        raise ValueError("A fit requires y to be passed, but the target y is None.")
    if sp.issparse(y) or np.ma.is_masked(y):
        raise ValueError("y must hold one label for each row, but is sparse or has masked values.")
    given, y = y, np.asarray(y)
    if y.dtype.kind in "US" and isinstance(given, list | tuple) and y.ndim == 1:
        is_text = all(issubclass(kind, str | bytes) for kind in set(map(type, given)))
        y = y if is_text else np.array(given, object)  # or NaN would become the class "nan"
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label for each row, but has shape {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} rows but {len(y)} labels.")
    return y


def _check_classes(classes: np.ndarray, y: np.ndarray) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if classes.dtype.kind in "biuUS":
        return
    for label in classes:
        if label is None or label != label or (isinstance(label, float | np.floating) and np.isinf(label)):
            row = next(
                row for row, value in enumerate(y) if value is label or value != value or value == label
            )
            raise ValueError(f"y contains a missing label (NaN, None or infinity) at row {row}.")
        if isinstance(label, float | np.floating) and label != int(label):
            raise ValueError(
                f"Unknown label type: continuous. y must hold class labels, but contains {label}."
            )


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's position among them."""
    if y.dtype == object:
        return _encode_objects(y)
    if y.dtype.kind in "biu" and 0 <= y.min() <= y.max() <= len(y):
        codes = y.astype(np.intp, copy=False)
        present = np.bincount(codes) > 0
        if not present.all():
            codes = (present.cumsum() - 1)[codes]
        return np.flatnonzero(present).astype(y.dtype), codes.astype(np.int32)
    classes = np.unique(y[:: max(1, len(y) // _SAMPLED_LABELS)])
    _check_classes(classes, y)
    codes = classes.searchsorted(y)
    missed = classes.take(codes, mode="clip") != y
    if missed.any():
        classes = np.union1d(classes, y[missed])
        _check_classes(classes, y)
        codes = classes.searchsorted(y)
    return classes, codes.astype(np.int32)


def _encode_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct = set(y)
        _check_classes(np.fromiter(distinct, object), y)
        classes = np.fromiter(sorted(distinct), object)
    except TypeError as error:
        kinds = sorted({type(label).__name__ for label in y})
        row = next((row for row, label in enumerate(y) if type(label) is not type(y[0])), 0)
        raise ValueError(
            f"Unknown label type: y must hold one kind of label, none missing, but has {kinds}: "
            f"{y[0]!r} at row 0 and {y[row]!r} at row {row}."
        ) from error
    position = {label: code for code, label in enumerate(classes)}
    return classes, np.fromiter(map(position.__getitem__, y), np.int32, len(y))


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return a new float64 array of `n_rows` finite, non-negative weights."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        if np.asarray(sample_weight).dtype.kind == "c":
            raise TypeError("they are complex")
        weight = np.array(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}.") from error
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), one for each row, but has {weight.shape}."
        )
    if not 0 <= weight.min() <= weight.max() < np.inf:
        row = np.flatnonzero(~((weight >= 0) & (weight < np.inf)))[0]
        raise ValueError(
            f"sample_weight must be finite (no NaN or infinity) and not negative, but is {weight[row]} at row {row}."
        )
    return weight


def tally_matches(predicted: np.ndarray, y: Any, sample_weight: Any = None) -> np.ndarray:
    """The weight of the rows whose label was predicted, and of all rows."""
    y = check_labels(y, len(predicted))
    if not len(y):
        return np.zeros(2)
    # Encoding refuses missing and continuous labels.
    label, example = encode_labels(y)[0].tolist()[0], predicted[:1].tolist()[0]
    if any(isinstance(label, kind) != isinstance(example, kind) for kind in (str, bytes)):
        raise ValueError(f"y holds the label {label!r}, but the model's classes are like {example!r}.")
    weight = check_sample_weight(sample_weight, len(y))
    return np.array([np.einsum("i,i", weight, predicted == y), weight.sum()])


def weighted_rows(weight: np.ndarray) -> np.ndarray:
    """The rows whose weight is not zero, as int32 where that holds them, so that shuffling stays in cache."""
    rows = np.arange(len(weight), dtype=np.int32 if len(weight) < 2**31 else np.int64)
    return rows[weight > 0] if weight.min() == 0 else rows


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The weight of each class. `totals` holds the sample weight in each, which "balanced" evens out."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        even = totals.sum() / max(1, np.count_nonzero(totals))
        return np.divide(even, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    names = classes.tolist()
    # As in scikit-learn, spare keys are fine once every class is named: a fold may lack a class.
    unknown = set(class_weight).difference(names)
    if unknown and not all(name in class_weight for name in names):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, but the classes in y are {names}.")
    for name, factor in class_weight.items():
        if not (isinstance(factor, int | float | np.integer | np.floating) and 0 <= factor < np.inf):
            raise ValueError(f"class_weight must be finite and not negative, but is {factor!r} for {name!r}.")
    return np.array([class_weight.get(name, 1) for name in names], np.float64)


def weigh(targets: Targets, class_weight: Any = None) -> Targets:
    """Apply class weights, and drop the classes that are left with no weight."""
    classes, labels, weight = targets
    with np.errstate(over="ignore", invalid="ignore"):
        if class_weight is not None:
            weight = (
                weight
                * class_factors(class_weight, classes, np.bincount(labels, weight, len(classes)))[labels]
            )
        totals = np.bincount(labels, weight, len(classes))
        if not np.isfinite(totals.sum()):
            raise ValueError("The sample and class weights are too large: their sum overflows.")
    present = totals > 0
    if not present.any():
        raise ValueError("Every row has weight zero: sample_weight and class_weight leave no class to fit.")
    if present.sum() == 1:
        why = "" if len(classes) == 1 else " with a weight above zero"
        raise ValueError(
            f"A fit needs two classes, but y has only one class{why}: {classes[present].tolist()[0]!r}."
        )
    if not present.all():
        classes, labels = classes[present], np.maximum(present.cumsum(dtype=np.int32) - 1, 0)[labels]
    return Targets(classes, labels, weight)


def make_targets(y: Any, n_rows: int, sample_weight: Any = None, class_weight: Any = None) -> Targets:
    """Check and encode everything that describes the rows' labels."""
    classes, labels = encode_labels(check_labels(y, n_rows))
    return weigh(Targets(classes, labels, check_sample_weight(sample_weight, n_rows)), class_weight)
