"""Pictures of models, drawn with matplotlib. Each function takes `ax=` and returns the axes."""

from fastlr.plot.fits import convergence, cv_curve, regularization_path
from fastlr.plot.regions import decision_boundary, probability_curve
from fastlr.plot.scores import confusion_matrix, precision_recall

__all__ = [
    "confusion_matrix",
    "convergence",
    "cv_curve",
    "decision_boundary",
    "precision_recall",
    "probability_curve",
    "regularization_path",
]
