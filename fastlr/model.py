"""Prediction from fitted coefficients, for every estimator and for the command line."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlr import threads
from fastlr.data.containers import check_structure, is_scattered
from fastlr.data.matrix import Matrix, Share, read_only
from fastlr.kernels.predict import BEST_CLASS, LOG_PROBABILITIES, PROBABILITIES, SCORES, predict_rows
from fastlr.kernels.tiles import new_tiles


def check_threshold(threshold: Any, n_classes: int) -> None:
    """Raise unless `threshold` is a probability, and means something for this many classes."""
    if not (isinstance(threshold, float | int | np.floating) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    if threshold != 0.5 and n_classes > 2:
        raise ValueError(
            f"threshold applies to two classes only, but there are {n_classes}. Leave it at 0.5."
        )


def check_width(n_columns: int, n_features: int, owner: str = "the model") -> None:
    """Raise unless X has the columns that a model was fitted on."""
    if n_columns != n_features:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting {n_features} features as input."
        )


class LinearModel(NamedTuple):
    """Coefficients and what they mean. The methods take X in any accepted container, or as a `Matrix`."""

    classes: np.ndarray
    coef: np.ndarray  # (1, columns) for two classes, else (classes, columns); Fortran order saves a copy
    intercept: np.ndarray
    one_vs_rest: bool = False
    threshold: float = 0.5
    owner: str = "the model"  # its name in messages

    def attributes(self) -> dict[str, Any]:
        """The model as an estimator's fitted attributes."""
        arrays = {"classes_": self.classes, "coef_": self.coef, "intercept_": self.intercept}
        return arrays | {"n_features_in_": self.coef.shape[1], "_one_vs_rest_": self.one_vs_rest}

    def decision_function(self, X: Any, n_threads: int = 1) -> np.ndarray:
        scores = self._apply(X, SCORES, len(self.coef), n_threads)
        return scores[:, 0] if len(self.coef) == 1 else scores

    def predict_proba(self, X: Any, n_threads: int = 1) -> np.ndarray:
        return self._apply(X, PROBABILITIES, max(2, len(self.coef)), n_threads)

    def predict_log_proba(self, X: Any, n_threads: int = 1) -> np.ndarray:
        return self._apply(X, LOG_PROBABILITIES, max(2, len(self.coef)), n_threads)

    def predict(self, X: Any, n_threads: int = 1) -> np.ndarray:
        check_threshold(self.threshold, len(self.classes))
        if len(self.coef) > 1:
            return self.classes.take(self._apply(X, BEST_CLASS, 1, n_threads)[:, 0].astype(np.intp))
        if 0 < self.threshold < 1:
            boundary = math.log(self.threshold / (1 - self.threshold))
        else:
            boundary = math.copysign(math.inf, self.threshold - 0.5)
        return self.classes.take((self.decision_function(X, n_threads) > boundary).view(np.uint8))

    def _apply(self, X: Any, output: int, width: int, n_threads: int) -> np.ndarray:
        (n_scores, n_features), intercept = self.coef.shape, read_only(self.intercept)
        weights = read_only(self.coef[0] if n_scores == 1 else self.coef.T)
        if intercept.shape != (n_scores,):
            raise ValueError(
                f"The model has {n_scores} rows of coefficients but {intercept.size} intercepts."
            )
        if is_scattered(X) and X.shape[1] == n_features and X.shape[0]:
            check_structure(X)
            with np.errstate(all="ignore"):
                scores = (X @ weights.astype(np.float64, copy=False)).reshape(-1, n_scores) + intercept
            matrix, dtype = Matrix(scores), X.dtype
            rows, known = None, matrix.rows[:, 0] if n_scores == 1 else matrix.rows
        else:
            matrix = X = X if isinstance(X, Matrix) else Matrix(X, n_threads, only_scored=True)
            check_width(matrix.n_columns, n_features, self.owner)
            rows, known, dtype = matrix.rows, None, matrix.source.dtype
        out = np.empty(
            (matrix.n_rows, width), np.float32 if weights.dtype == np.float32 == dtype else np.float64
        )

        def fill(share: Share) -> bool:
            arguments = (
                rows,
                known,
                weights,
                intercept,
                self.one_vs_rest,
                output,
                new_tiles(2, n_scores),
                out,
            )
            return all(predict_rows(*arguments, start, stop) for start, stop in share)

        if not all(threads.run(fill, matrix.shares(n_threads, n_scores))):
            (X if isinstance(X, Matrix) else Matrix(X)).raise_fault()
            raise ValueError(
                "A score is not finite: the model's coefficients contain NaN or infinity, or overflow."
            )
        return out
