"""From a data file to a stored model, as the estimators would fit it but without scikit-learn."""

import warnings
from dataclasses import dataclass
from typing import Any

from fastlr.io.data_files import TrainingData
from fastlr.io.model_file import StoredModel
from fastlr.model import check_threshold
from fastlr.settings import Settings
from fastlr.training import train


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
        fit = train(X, y, None, self._settings(parameters))
        if fit.warning:
            warnings.warn(fit.warning, stacklevel=2)
        return StoredModel("LogisticRegression", parameters, fit.attributes() | data.attributes)
