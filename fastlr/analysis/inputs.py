"""From what users pass, which may be a Pipeline or a search, to the classifier and what it sees."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastlr.analysis.report import listed
from fastlr.parameters import require


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The fitted transformers that X goes through, in order, and the classifier at the end."""
    transformers = []
    check_is_fitted(model)
    while isinstance(model := getattr(model, "best_estimator_", model), Pipeline):
        transformers += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model[-1]
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"model must be a classifier with predict_proba, not {type(model).__name__}.")
    return transformers, model


def transform(transformers: list[Any], X: Any) -> Any:
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Where each of the distinct `labels` is among a model's `classes`, or -1. Raise if none is there."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    found = np.array([position.get(label, -1) for label in labels.tolist()], np.int32)
    if found.max() < 0:
        raise ValueError(
            f"y holds the labels {listed(labels.tolist())}, but the model's classes are {listed(list(position))}."
        )
    return found


def column_names(transformers: list[Any], classifier: Any, X: Any) -> list[str] | None:
    """The names of the classifier's columns, if it, the transformers before it, or X knows them."""
    if hasattr(classifier, "table_schema_"):
        return list(classifier.table_schema_.feature_names())
    names = getattr(classifier, "feature_names_in_", None)
    if names is None:
        names = getattr(X, "columns", None)
        for transformer in transformers:
            try:
                names = transformer.get_feature_names_out(names)
            except AttributeError:  # it, or one inside it, does not name its output
                return None
    return None if names is None else list(map(str, names))


def given_names(names: Iterable[Any] | None, n_columns: int) -> list[str]:
    """`names` as text, or x0, x1 and so on."""
    texts = [f"x{column}" for column in range(n_columns)] if names is None else list(map(str, names))
    if len(texts) != n_columns:
        raise ValueError(f"feature_names has {len(texts)} names, but the model has {n_columns} columns.")
    return texts


def class_position(name: str, label: Any, classes: np.ndarray) -> int:
    """Where the parameter `name`, whose value is `label`, is among `classes`."""
    require(name, label, label in classes.tolist(), f"one of the classes {listed(classes.tolist())}")
    return classes.tolist().index(label)
