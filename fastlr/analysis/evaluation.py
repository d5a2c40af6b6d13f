"""How well a model predicts, by scikit-learn's metrics."""

import math
import operator
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import metrics

from fastlr import threads
from fastlr.analysis.inputs import positions, transform, unwrap
from fastlr.analysis.report import Report, Table, amount, listed, number
from fastlr.analysis.thresholds import OperatingPoint, ThresholdCurve, ranked, threshold_curve
from fastlr.data.labels import check_labels, check_sample_weight, encode_labels
from fastlr.parameters import require

_MOST_UNKNOWN_LABELS = 1000  # more means the wrong column, and the confusion matrix grows as its square
_WIDEST_PRINTED_MATRIX = 12  # with more classes, only the commonest mistakes are printed
_PRINTED_MISTAKES = 10


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Report):
    """The result of `evaluate`. Print it, read its attributes, or call `to_dict`.

    Attributes
    ----------
    classes : The model's classes, then `unknown_labels`. It orders every array here.
    confusion_matrix : Rows are true classes and columns are predicted ones: counts, or sums of weights.
    precision, recall, f1, support : One value for each class; 0 where it would divide by zero.
    accuracy, log_loss : Weighted means. The log loss leaves out rows with unknown labels.
    roc_auc : Of `classes[1]` for two classes, else the mean over the classes in y of each against the rest.
        NaN if y has only one class.
    unknown_labels : Labels in y that the model lacks. Their rows count as mistakes.
    n_rows : How many rows have a weight above zero.
    """

    classes: np.ndarray
    confusion_matrix: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray
    accuracy: float
    log_loss: float
    roc_auc: float
    unknown_labels: list[Any]
    n_rows: int
    _ranking: tuple[np.ndarray, np.ndarray, np.ndarray] | None

    @cached_property
    def threshold_curve(self) -> ThresholdCurve:
        """For two classes, the precision and recall of `classes[1]` at every threshold."""
        if self._ranking is None:
            count = len(self.classes) - len(self.unknown_labels)
            raise ValueError(f"A threshold applies to two classes only, but the model has {count}.")
        return threshold_curve(*self._ranking)

    def threshold_for(self, *, precision: float | None = None, recall: float | None = None) -> OperatingPoint:
        """The threshold that reaches this precision with the most recall, or this recall with the most precision."""
        return self.threshold_curve.best(precision, recall)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers for `json.dumps`, with None for an undefined ROC AUC."""
        arrays = ("confusion_matrix", "precision", "recall", "f1", "support")
        return {
            "n_rows": self.n_rows,
            "accuracy": self.accuracy,
            "log_loss": self.log_loss,
            "roc_auc": None if math.isnan(self.roc_auc) else self.roc_auc,
            "classes": list(map(_plain, self.classes)),
            **{name: getattr(self, name).tolist() for name in arrays},
            "unknown_labels": list(map(_plain, self.unknown_labels)),
        }

    def _blocks(self) -> list[str | Table]:
        overall = [
            ("Rows", amount(self.n_rows)),
            ("Accuracy", number(self.accuracy)),
            ("Log loss", number(self.log_loss)),
            ("ROC AUC" if self._ranking else "ROC AUC (mean, one against the rest)", number(self.roc_auc)),
        ]
        per_class = zip(self.classes, self.precision, self.recall, self.f1, self.support, strict=True)
        blocks: list[str | Table] = [
            Table((), overall),
            Table(
                ("class", "precision", "recall", "F1", "support"),
                [(label, *map(number, scores), amount(support)) for label, *scores, support in per_class],
            ),
            self._confusion_block(),
        ]
        if self.unknown_labels:
            blocks.append(
                f"The model has no class for the labels {listed(self.unknown_labels)}. Their rows count as "
                "mistakes, and are left out of the log loss."
            )
        return blocks

    def _confusion_block(self) -> str | Table:
        if len(self.classes) <= _WIDEST_PRINTED_MATRIX:
            rows = zip(self.classes, self.confusion_matrix, strict=True)
            return Table(
                ("true \\ predicted", *self.classes), [(label, *map(amount, row)) for label, row in rows]
            )
        cells = [(true, said) for true, said in np.argwhere(self.confusion_matrix) if true != said]
        cells.sort(key=lambda cell: -self.confusion_matrix[cell])
        mistakes = [
            (*self.classes[list(cell)], amount(self.confusion_matrix[cell]))
            for cell in cells[:_PRINTED_MISTAKES]
        ]
        return Table(("true", "predicted", "commonest mistakes"), mistakes) if mistakes else "No mistakes."


def _plain(label: Any) -> Any:
    value = label.item() if isinstance(label, np.generic) else label
    return value if isinstance(value, str | int | float) else str(label)


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    """Score a fitted classifier, or a Pipeline that ends in one, on the rows X with true labels y.

    Predictions are the model's own, so they follow its `threshold`. Its `class_weight` plays no part.
    """
    require("y", y, y is not None, "the true labels of the rows")
    transformers, classifier = unwrap(model)
    X = transform(transformers, X)
    return evaluate_predictions(
        y, classifier.predict(X), classifier.predict_proba(X), classifier.classes_, sample_weight
    )


def evaluate_predictions(
    y: Any, predicted: Any, probabilities: Any, classes: Any, sample_weight: Any = None
) -> Evaluation:
    """Score predicted labels, and probabilities with a column for each of `classes`, against the labels y."""
    classes, probabilities = np.asarray(classes), np.asarray(probabilities)
    if probabilities.shape[1:] != classes.shape:
        raise ValueError(
            f"probabilities must have a column for each of {len(classes)} classes, but has shape {probabilities.shape}."
        )
    n_rows, n_known = probabilities.shape
    weight = check_sample_weight(sample_weight, n_rows)
    if not 0 < weight.sum() < np.inf:
        raise ValueError(f"sample_weight must have a finite sum above zero, not {weight.sum()}.")
    kept = slice(None) if weight.all() else weight > 0
    truth, unknown = _codes(check_labels(y, n_rows), classes, kept)
    said, impossible = _codes(check_labels(predicted, n_rows), classes, kept)
    if impossible:
        raise ValueError(f"predicted holds {listed(impossible)}, which are not among the classes.")
    probabilities, weight = probabilities[kept], weight[kept]

    n_classes = n_known + len(unknown)
    cells = truth * np.intp(n_classes) + said
    confusion = np.bincount(cells, None if sample_weight is None else weight, n_classes**2).reshape(
        n_classes, -1
    )
    filled = confusion.nonzero()  # a cell stands for all its rows, which saves scikit-learn many passes
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        *filled, sample_weight=confusion[filled], labels=np.arange(n_classes), average=None, zero_division=0
    )
    support = confusion.sum(axis=1)
    present = np.flatnonzero(support)
    scored = np.intersect1d(present, [1] if n_known == 2 else range(n_known))
    tasks = [partial(_log_loss, truth, probabilities, weight)]
    tasks += [partial(_roc_auc, truth, probabilities, weight, code) for code in scored if len(present) > 1]
    with (
        warnings.catch_warnings()
    ):  # the metrics change the filters, and threads may restore them out of turn
        log_loss, *areas = threads.run_each(operator.call, tasks, threads.thread_count())
    return Evaluation(
        np.fromiter([*classes, *unknown], object) if unknown else classes.copy(),
        confusion,
        precision,
        recall,
        f1,
        support=support,
        accuracy=float(confusion.trace() / confusion.sum()),
        log_loss=log_loss,
        roc_auc=float(np.mean(areas)) if areas else math.nan,
        unknown_labels=unknown,
        n_rows=len(truth),
        _ranking=(truth == 1, probabilities[:, 1].copy(), weight) if n_known == 2 else None,
    )


def _codes(y: np.ndarray, classes: np.ndarray, kept: Any) -> tuple[np.ndarray, list[Any]]:
    """Each kept row's position among `classes` and then the other labels in y, and those other labels."""
    labels, codes = encode_labels(y)
    codes = codes[kept]
    used = np.flatnonzero(np.bincount(codes))
    found = np.empty(len(labels), np.int32)
    found[used] = positions(labels[used], classes)
    unknown = used[found[used] < 0]
    if len(unknown) > _MOST_UNKNOWN_LABELS:
        raise ValueError(
            f"y holds more than {_MOST_UNKNOWN_LABELS:,} labels that the model lacks: "
            f"{listed(labels[unknown].tolist())}. Is it the right column?"
        )
    found[unknown] = len(classes) + np.arange(len(unknown))
    return found[codes], labels[unknown].tolist()


def _log_loss(truth: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
    """Only the true class's probability counts, so scikit-learn is spared the other columns."""
    rows = np.flatnonzero(truth < probabilities.shape[1])
    own = probabilities[rows, truth[rows]]
    return float(
        metrics.log_loss(np.ones(len(own), bool), own, sample_weight=weight[rows], labels=[False, True])
    )


def _roc_auc(truth: np.ndarray, probabilities: np.ndarray, weight: np.ndarray, code: int) -> float:
    """Of one class against the rest. Neighbours in the ranking with the same label go in as one row."""
    is_positive, score, weight = ranked(truth == code, probabilities[:, code], weight)
    is_tied = np.append(score[1:] == score[:-1], False)  # with the next row
    borders_tie = ~is_tied & (np.roll(is_tied, 1) | np.roll(is_tied, -1))
    starts = np.append(0, np.flatnonzero((is_positive[1:] != is_positive[:-1]) | borders_tie[:-1]) + 1)
    return metrics.roc_auc_score(
        is_positive[starts], score[starts], sample_weight=np.add.reduceat(weight, starts)
    )
