"""What every estimator shares: scikit-learn's protocol, and prediction."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlr import threads
from fastlr.data.containers import is_dask
from fastlr.data.labels import tally_matches
from fastlr.model import LinearModel
from fastlr.parameters import require


def seed_from(random_state: Any) -> int:
    """The seed that a scikit-learn `random_state` stands for. None gives 0: fits repeat by default."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**53)
    expected = "None, an integer or a NumPy random generator"
    require(
        "random_state", random_state, random_state is None or isinstance(random_state, Integral), expected
    )
    return int(random_state or 0)


def _header(X: Any) -> Any:
    """X, or for a Dask DataFrame the empty pandas one in which scikit-learn can find its columns' names."""
    return X._meta if is_dask(X) and hasattr(X, "columns") else X


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A fitted linear model with scikit-learn's prediction methods. Subclasses provide `fit`."""

    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray
    n_features_in_: int
    threshold: float
    n_jobs: int | None
    _one_vs_rest_ = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _describe_input(self, X: Any, y: Any) -> dict[str, Any]:
        """Give scikit-learn's warnings about the input, and return its feature names as attributes."""
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        if not hasattr(X, "columns"):
            return {}
        blank = LinearClassifier()  # a fit that fails must leave this estimator as it was
        validate_data(blank, _header(X), skip_check_array=True)
        return {name: value for name, value in vars(blank).items() if name == "feature_names_in_"}

    def _adopt(self, attributes: dict[str, Any], warning: str | None = None) -> None:
        """Replace every fitted attribute, in one step that Ctrl-C cannot split."""
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        self.__dict__ = {
            name: value for name, value in vars(self).items() if not name.endswith("_")
        } | attributes

    def _model(self) -> LinearModel:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = np.asarray(self.coef_)
        require("coef_", coef.shape, coef.ndim == 2, "2-D")
        return LinearModel(
            np.asarray(self.classes_),
            coef,
            np.array(self.intercept_, copy=None, ndmin=1),
            self._one_vs_rest_,
            self.threshold,
            type(self).__name__,
        )

    def _check_names(self, X: Any) -> None:
        if hasattr(X, "columns") and (schema := getattr(self, "table_schema_", None)):
            if list(X.columns) != schema.feature_names():
                raise ValueError(
                    "X's columns are not the encoded columns of the table that this model was trained on. "
                    "Read the file with fastlr.load_table(path, schema=model.table_schema_)."
                )
        elif hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            validate_data(self, _header(X), reset=False, skip_check_array=True, ensure_2d=False)

    def _apply(self, method: Callable[..., np.ndarray], X: Any) -> Any:
        """A method of `LinearModel` on X. A Dask collection gives a lazy Dask array."""
        model = self._model()
        self._check_names(X)
        if not is_dask(X):
            return method(model, X, threads.thread_count(self.n_jobs))
        from fastlr.estimators.dask_prediction import apply_lazily  # needs the extra

        return apply_lazily(method, model, X, self.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores: the log-odds of `classes_[1]` for two classes, else one column for each class."""
        return self._apply(LinearModel.decision_function, X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class. Of two, `classes_[1]` where its probability exceeds `threshold`."""
        return self._apply(LinearModel.predict, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self._apply(LinearModel.predict_proba, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of the probabilities, exact even where those underflow or round to 1."""
        return self._apply(LinearModel.predict_log_proba, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows, by weight, that `predict` gets right."""
        predicted = self.predict(X)
        if is_dask(X):
            from fastlr.estimators.dask_prediction import tally_blocks  # needs the extra

            right, total = tally_blocks(predicted, y, sample_weight)
        else:
            right, total = tally_matches(predicted, y, sample_weight)
        if not total:
            raise ValueError("Every row has weight zero, so there is no score.")
        return float(right / total)
