"""Pictures of an evaluation."""

from typing import Any

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay

from fastlr.analysis.evaluation import evaluate
from fastlr.analysis.inputs import unwrap
from fastlr.analysis.report import amount
from fastlr.plot.canvas import Axes, axes, legend, literal

_MOST_NUMBERED, _MOST_NAMED = 12, 40  # classes: with more, the cells' numbers and then the names overlap
_STEPS = 10_000  # along the thresholds: finer than any screen, and far fewer than the rows may be
_LEVEL_LETTERS = 45  # names that are longer than this together are set upright


def confusion_matrix(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """How many rows of each true class get each prediction."""
    report = evaluate(model, X, y, sample_weight)
    names = list(map(literal, report.classes))
    display = ConfusionMatrixDisplay(report.confusion_matrix, display_labels=names).plot(
        ax=axes(ax),
        cmap="Blues",
        include_values=len(names) <= _MOST_NUMBERED,
        colorbar=len(names) > _MOST_NUMBERED,
        xticks_rotation="vertical" if len(names) * max(map(len, names)) > _LEVEL_LETTERS else "horizontal",
    )
    if display.text_ is not None:
        for text, value in zip(display.text_.flat, report.confusion_matrix.flat, strict=True):
            text.set_text(amount(value))  # the display would round large counts to two digits
    else:
        named = slice(None, None, -(-len(names) // _MOST_NAMED))
        for axis in (display.ax_.xaxis, display.ax_.yaxis):
            axis.set_ticks(np.arange(len(names))[named], names[named], fontsize="x-small")
    return display.ax_


def precision_recall(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """For two classes, the precision and recall of `classes_[1]` against the threshold."""
    report = evaluate(model, X, y, sample_weight)
    curve, ax = report.threshold_curve, axes(ax)
    # Cuts are drawn at even steps of the threshold and of the rows, so that a crowded range bears zooming.
    by_threshold = np.flatnonzero(np.diff(np.floor(curve.edges * _STEPS), prepend=-1))
    drawn = np.union1d(by_threshold, np.linspace(0, len(curve.edges) - 1, _STEPS).round().astype(int))
    entries: list[tuple[Any, str]] = [
        (ax.step(curve.edges[drawn], np.append(values[0], values)[drawn], where="pre")[0], name)
        for name, values in (("precision", curve.precision), ("recall", curve.recall))
    ]
    threshold = getattr(unwrap(model)[1], "threshold", None)
    if isinstance(threshold, float | int):
        line = ax.axvline(threshold, color="black", linestyle="--", linewidth=1)
        entries.append((line, f"the model's threshold, {threshold:.3g}"))
    ax.set(
        xlabel=f"threshold on the probability of {literal(report.classes[1])}", xlim=(0, 1), ylim=(0, 1.03)
    )
    ax.grid(alpha=0.3)
    legend(ax, entries, loc="lower center")
    return ax
