"""Fitted models as scikit-learn's own classes, for tools such as skl2onnx that accept no other."""

import copy
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer

from fastlr.model import LinearModel


def to_sklearn(model: LinearModel, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """A scikit-learn estimator that predicts as `model` does, and shares no array with it."""
    attributes = attributes | {"n_features_in_": model.coef.shape[1]}

    def fitted(estimator: Any, **own: Any) -> Any:
        vars(estimator).update(copy.deepcopy(attributes) | own)
        return estimator

    def logistic(classes: np.ndarray, rows: slice) -> Any:
        arrays = {"classes_": classes, "coef_": model.coef[rows], "intercept_": model.intercept[rows]}
        return fitted(
            LogisticRegression(**parameters), **{name: array.copy("K") for name, array in arrays.items()}
        )

    if model.one_vs_rest:
        parameters = parameters | {"class_weight": None}  # the inner models know only the classes 0 and 1
        return fitted(
            OneVsRestClassifier(LogisticRegression(**parameters)),
            estimators_=[logistic(np.arange(2), slice(row, row + 1)) for row in range(len(model.coef))],
            classes_=model.classes.copy(),
            label_binarizer_=LabelBinarizer(sparse_output=True).fit(model.classes),
        )
    plain = logistic(model.classes, slice(None))
    if model.threshold == 0.5:
        return plain
    wrapper = FixedThresholdClassifier(plain, threshold=model.threshold, response_method="predict_proba")
    return fitted(wrapper, estimator_=plain)
