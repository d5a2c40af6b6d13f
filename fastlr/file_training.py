"""From a data file to a stored model, as the estimators would fit it but without scikit-learn."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from fastlr.io.data_files import TrainingData
from fastlr.io.model_file import StoredModel
from fastlr.model import check_threshold
from fastlr.settings import Settings
from fastlr.training import train


def _without_empty_columns(X: Any) -> tuple[Any, np.ndarray | None]:
    """Hashed indices can make X far wider than it has entries, and a fit's memory follows the width."""
    if not issparse(X) or not 0 < X.nnz < X.shape[1]:
        return X, None
    used, indices = np.unique(X.indices, return_inverse=True)
    return csr_matrix((X.data, indices.astype(X.indices.dtype), X.indptr), (X.shape[0], len(used))), used


@dataclass
class Recipe:
    """How to fit. Making one checks the parameters, so that a mistake shows before any data is read."""

    parameters: dict[str, Any]  # the estimator's; class weights are keyed by a label's text
    n_jobs: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        self._settings(self.parameters)
        check_threshold(self.parameters.get("threshold", 0.5), 2)

    def _settings(self, parameters: dict[str, Any]) -> Settings:
        shared = {
            name: value for name, value in parameters.items() if name not in ("threshold", "random_state")
        }
        return Settings(
            **shared, seed=parameters.get("random_state", 0), n_jobs=self.n_jobs, verbose=int(self.verbose)
        )

    def fit(self, data: TrainingData) -> StoredModel:
        parameters = self.parameters.copy()
        if isinstance(weights := parameters.get("class_weight"), dict):
            parameters["class_weight"] = {data.label(text): weight for text, weight in weights.items()}
        check_threshold(parameters.get("threshold", 0.5), len(data.label_counts))
        ((X, y),) = data.chunks()
        X, used = _without_empty_columns(X)
        fit = train(X, y, None, self._settings(parameters))
        if used is not None:
            coef = np.zeros((data.n_features, len(fit.model.coef)))
            coef[used] = fit.model.coef.T
            fit = fit._replace(model=fit.model._replace(coef=coef.T))
        if fit.warning:
            warnings.warn(fit.warning, stacklevel=2)
        return StoredModel("LogisticRegression", parameters, fit.attributes() | data.attributes)
