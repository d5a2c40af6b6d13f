"""From a data file to a stored model, as the estimators would fit it but without scikit-learn."""

import tempfile
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastlr.data.labels import class_factors
from fastlr.fitting.cross_validation import Search, cross_validate
from fastlr.fitting.settings import Settings
from fastlr.fitting.training import train
from fastlr.io.chunks import ShuffledChunks
from fastlr.io.model_file import StoredModel
from fastlr.io.training_data import TrainingData
from fastlr.model import check_threshold
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.stream import Stream


@dataclass
class Recipe:
    """How to fit. Making one checks the parameters, so that a mistake shows before any data is read."""

    estimator: ClassVar[str] = "LogisticRegression"
    settings_type: ClassVar[Any] = Settings

    parameters: dict[str, Any]  # the estimator's; class weights are keyed by a label's text
    n_jobs: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        self._settings(self.parameters)
        check_threshold(self.parameters.get("threshold", 0.5), 2)

    def _settings(self, parameters: dict[str, Any]) -> Any:
        shared = {
            name: value for name, value in parameters.items() if name not in ("threshold", "random_state")
        }
        seed = parameters.get("random_state", 0)
        return self.settings_type(**shared, seed=seed, n_jobs=self.n_jobs, verbose=int(self.verbose))

    def fit(self, data: TrainingData) -> StoredModel:
        parameters = self.parameters.copy()
        if isinstance(weights := parameters.get("class_weight"), dict):
            parameters["class_weight"] = {data.label(text): weight for text, weight in weights.items()}
        check_threshold(parameters.get("threshold", 0.5), len(data.label_counts))
        attributes = self._fit(data, parameters)
        return StoredModel(self.estimator, parameters, attributes | data.attributes)

    def _fit(self, data: TrainingData, parameters: dict[str, Any]) -> dict[str, Any]:
        ((X, y),) = data.chunks()
        attributes, warning = self._fit_rows(X, y, parameters)
        if warning:
            warnings.warn(warning, stacklevel=3)
        return attributes

    def _fit_rows(self, X: Any, y: Any, parameters: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        fit = train(X, y, None, self._settings(parameters))
        return fit.attributes(), fit.warning


class SearchRecipe(Recipe):
    """Choose C and l1_ratio by cross-validation, then fit all the rows."""

    estimator = "LogisticRegressionCV"
    _SEARCHED = ("Cs", "l1_ratios", "cv")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("C", "l1_ratio"):
            for value in self.parameters.get(f"{name}s", ()):
                self._settings({name: value})

    def _settings(self, parameters: dict[str, Any]) -> Any:
        return super()._settings({name: parameters[name] for name in parameters.keys() - self._SEARCHED})

    def _fit_rows(self, X: Any, y: Any, parameters: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        search = Search(**{name: parameters[name] for name in parameters.keys() & self._SEARCHED})
        fitted, warning = cross_validate(X, y, None, self._settings(parameters), search)
        return fitted | {"coefs_paths_": None}, warning  # every fold's coefficients would dwarf the model


class StreamRecipe(Recipe):
    """Gradient descent, in memory that does not grow with the rows. The parameters must include `max_iter`."""

    estimator, settings_type = "SGDLogisticRegression", SGDSettings

    def _fit(self, data: TrainingData, parameters: dict[str, Any]) -> dict[str, Any]:
        from tqdm import tqdm

        labels, counts = zip(*sorted(data.label_counts.items()), strict=True)
        classes = np.array(labels)
        if parameters.get("class_weight") == "balanced":
            factors = class_factors("balanced", classes, np.array(counts))
            parameters["class_weight"] = dict(zip(labels, factors.tolist(), strict=True))
        settings = self._settings(parameters)
        stream = Stream(settings, classes, data.n_features, sum(counts), is_planned=True)
        with tempfile.TemporaryFile() as scratch:
            in_order = tqdm(data.chunks(), "shuffling", unit="chunk", leave=False, disable=not self.verbose)
            chunks = ShuffledChunks(in_order, scratch, settings.seed)
            total = settings.max_iter * sum(counts)
            with tqdm(
                total=total, desc="fitting", unit="row", unit_scale=True, disable=not self.verbose
            ) as bar:
                for _ in range(settings.max_iter):
                    for X, y in chunks:
                        stream.feed(X, y)
                        bar.update(len(y))
                    if stream.end_epoch():
                        return stream.attributes()
        if settings.tol is not None:
            warnings.warn(
                f"The {settings.max_iter} epochs ran out before the loss was seen to settle within --tol. Raise "
                "--epochs or, if the data fits in memory, leave out --stream to reach the optimum.",
                stacklevel=1,
            )
        return stream.attributes()
