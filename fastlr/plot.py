"""Pictures of models, drawn with matplotlib. Each function takes `ax=` and returns the axes."""

from fastlr.analysis.plot_fits import convergence
from fastlr.analysis.plot_regions import decision_boundary, probability_curve
from fastlr.analysis.plot_scores import confusion_matrix, precision_recall

__all__ = ["confusion_matrix", "convergence", "decision_boundary", "precision_recall", "probability_curve"]
