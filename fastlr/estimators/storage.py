"""Save and load estimators."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

import fastlr
from fastlr.estimators.base import LinearClassifier
from fastlr.io.model_file import StoredModel, read_model, write_model
from fastlr.io.streams import FilePath, replacing


def _estimator_class(name: str) -> Any:
    found = getattr(fastlr, name, None) if name[:1].isupper() else None
    return found if isinstance(found, type) and issubclass(found, LinearClassifier) else None


def _fitted(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name.endswith("_") and "__" not in name}


def save(model: Any, path: FilePath) -> None:
    """Write a fitted fastlr estimator to `path`. A save that fails leaves any earlier file as it was."""
    name = type(model).__name__
    if type(model) is not _estimator_class(name):
        kind = f"{type(model).__module__}.{name}"
        raise TypeError(f"save(model, path) takes one of fastlr's own estimators, not a {kind}.")
    check_is_fitted(model, "coef_")
    with replacing(path) as file:
        write_model(StoredModel(name, model.get_params(deep=False), _fitted(vars(model))), file)


def load(path: FilePath) -> Any:
    """Read the estimator that `save` or `fastlr train` wrote. No code in the file is run."""
    stored = read_model(path)
    estimator = _estimator_class(stored.estimator)
    unknown = (
        stored.parameters.keys() - estimator().get_params(deep=False) if estimator else {stored.estimator}
    )
    if unknown:
        raise ValueError(
            f"{os.fspath(path)} uses {min(unknown)!r}, which needs a newer fastlr than this one."
        )
    model = estimator(**stored.parameters)
    vars(model).update(_fitted(stored.attributes))
    return model
