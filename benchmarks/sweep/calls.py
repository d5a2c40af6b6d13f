"""The public calls other than LogisticRegression's, each beside what a user would call instead."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model, metrics
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import fastlr
from benchmarks.sweep.cases import Inputs, dense, sparse
from benchmarks.timing import seconds
from fastlr import ops

SIZES: dict[str, Callable[[], Inputs]] = {
    "dense, 200 x 10": lambda: dense(200, 10),
    "dense, 50,000 x 20, 5 classes": lambda: dense(50_000, 20, 5),
    "sparse, 30,000 x 50,000": lambda: sparse(30_000, 50_000),
}
HEADERS = ["Call", "Rival", *SIZES]
_CS = np.geomspace(0.01, 10, 4)
Call = Callable[[], Any]


def _pairs(X: Any, y: np.ndarray, folder: Path) -> dict[tuple[str, str], tuple[Call, Call]]:
    model = fastlr.LogisticRegression().fit(X, y)
    twin, scores = model.to_sklearn(), model.predict_log_proba(X)
    text = folder / "data.svm"
    dump_svmlight_file(X, y, str(text), zero_based=False)
    streamed, their_streamed = fastlr.SGDLogisticRegression(), linear_model.SGDClassifier("log_loss")

    def their_path() -> None:
        warm = linear_model.LogisticRegression(warm_start=True)
        for C in _CS:
            warm.set_params(C=C).fit(X, y)

    def their_evaluation() -> None:
        predicted, proba = twin.predict(X), twin.predict_proba(X)
        metrics.confusion_matrix(y, predicted)
        metrics.classification_report(y, predicted, output_dict=True)
        metrics.log_loss(y, proba)
        metrics.roc_auc_score(y, proba[:, 1] if proba.shape[1] == 2 else proba, multi_class="ovr")

    return {
        ("5 SGD epochs", "SGDClassifier"): (
            lambda: fastlr.SGDLogisticRegression(max_iter=5, tol=None).fit(X, y),
            lambda: linear_model.SGDClassifier("log_loss", max_iter=5, tol=None).fit(X, y),
        ),
        ("partial_fit", "SGDClassifier"): (
            lambda: streamed.partial_fit(X, y, model.classes_),
            lambda: their_streamed.partial_fit(X, y, model.classes_),
        ),
        ("regularization_path", "warm lbfgs at its default tol"): (
            lambda: fastlr.regularization_path(X, y, _CS),
            their_path,
        ),
        ("LogisticRegressionCV", "scikit-learn's, at its default tol"): (
            lambda: fastlr.LogisticRegressionCV(Cs=_CS, cv=3).fit(X, y),
            lambda: linear_model.LogisticRegressionCV(Cs=_CS, cv=3, scoring="neg_log_loss").fit(X, y),
        ),
        ("decision_function", "scikit-learn"): (
            lambda: model.decision_function(X),
            lambda: twin.decision_function(X),
        ),
        ("predict_log_proba", "scikit-learn"): (
            lambda: model.predict_log_proba(X),
            lambda: twin.predict_log_proba(X),
        ),
        ("score", "scikit-learn"): (lambda: model.score(X, y), lambda: twin.score(X, y)),
        ("evaluate", "scikit-learn's metrics"): (lambda: fastlr.evaluate(model, X, y), their_evaluation),
        ("load_libsvm", "load_svmlight_file"): (
            lambda: fastlr.load_libsvm(text),
            lambda: load_svmlight_file(text),
        ),
        ("ops.sigmoid", "SciPy"): (lambda: ops.sigmoid(scores), lambda: special.expit(scores)),
        ("ops.log_softmax", "SciPy"): (
            lambda: ops.log_softmax(scores),
            lambda: special.log_softmax(scores, axis=-1),
        ),
        ("ops.logsumexp", "SciPy"): (
            lambda: ops.logsumexp(scores),
            lambda: special.logsumexp(scores, axis=-1),
        ),
    }


def measure() -> list[list[str]]:
    """Rows under HEADERS: our time at each size, and the rival's over it."""
    rows: dict[tuple[str, str], list[str]] = {}
    for make in SIZES.values():
        inputs = make()
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            for names, (ours, theirs) in _pairs(inputs.X, inputs.y, Path(folder)).items():
                ours()  # compiles
                own = seconds(ours)
                rows.setdefault(names, [*names]).append(f"{1000 * own:.3g} ms, {seconds(theirs) / own:.2g}x")
    return list(rows.values())
