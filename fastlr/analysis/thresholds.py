"""What each threshold on a probability costs in precision and recall."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve

from fastlr.parameters import require_number


class OperatingPoint(NamedTuple):
    """A value for an estimator's `threshold`, and what it gives on the evaluated rows."""

    threshold: float
    precision: float
    recall: float


class ThresholdCurve(NamedTuple):
    """Every distinct way to cut the evaluated rows, by rising threshold."""

    edges: np.ndarray  # cut i holds for the thresholds between edges[i] and edges[i + 1]
    precision: np.ndarray
    recall: np.ndarray

    def best(self, precision: float | None, recall: float | None) -> OperatingPoint:
        """The cut with the most recall at this precision, or with the most precision at this recall."""
        if precision is not None and recall is None:
            name, wanted, held, gained = "precision", precision, self.precision, self.recall
        elif recall is not None and precision is None:
            name, wanted, held, gained = "recall", recall, self.recall, self.precision
        else:
            raise ValueError("Give either precision or recall, as in threshold_for(recall=0.95).")
        require_number(name, wanted, 0, 1)
        allowed = np.flatnonzero(held >= wanted)
        if len(allowed) == 0:
            raise ValueError(f"No threshold reaches a {name} of {wanted:g}: the highest is {held.max():.4f}.")
        ties = allowed[gained[allowed] == gained[allowed].max()]
        cut = ties[held[ties].argmax()]
        # The middle is safe from rounding, and from whether a row at the threshold counts as positive.
        middle = self.edges[cut : cut + 2].mean()
        return OperatingPoint(float(middle), float(self.precision[cut]), float(self.recall[cut]))


def ranked(is_positive: np.ndarray, score: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows by rising score. scikit-learn's own sort is a stable one, which is only quick on sorted rows."""
    order = np.argsort(score := np.ascontiguousarray(score))
    return is_positive[order], score[order], weight[order]


def threshold_curve(is_positive: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> ThresholdCurve:
    if not is_positive.any():
        raise ValueError("Choosing a threshold needs some rows of the positive class, and y has none.")
    is_positive, probability, weight = ranked(is_positive, probability, weight)
    precision, recall, probability = precision_recall_curve(is_positive, probability, sample_weight=weight)
    return ThresholdCurve(np.append(0.0, probability), precision[:-1], recall[:-1])
