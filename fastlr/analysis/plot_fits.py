"""Pictures of how a fit went."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from fastlr.analysis.canvas import Axes, MaxNLocator, axes, colours, legend
from fastlr.analysis.inputs import unwrap
from fastlr.settings import require_choice
from fastlr.solvers.progress import FINEST_GAP

_MOST_MARKED = 60  # points on a line: more marks would merge


def convergence(models: Any, *, against: str = "iteration", ax: Axes | None = None) -> Axes:
    """The gap to the optimum against "iteration" or "seconds", for a model or a dict from labels to models.

    Gradient descent measures no gap, so with any such model the objective is drawn instead.
    """
    require_choice("against", against, ("iteration", "seconds"))
    named = models if isinstance(models, Mapping) else {None: models}
    fits = {label: unwrap(model)[1] for label, model in named.items()}
    if not fits or not all(hasattr(fit, "history_") for fit in fits.values()):
        raise TypeError("convergence needs fastlr's estimators, which record a history_.")
    has_gaps = all(hasattr(fit, "gap_") for fit in fits.values())
    lines = []
    for label, fit in fits.items():
        for index, run in groupby(fit.history_, lambda step: step.model):
            parts = [label, f"{fit.classes_[index]} against the rest" if fit._one_vs_rest_ else None]
            lines.append((", ".join(str(part) for part in parts if part is not None), list(run)))

    ax, entries = axes(ax), []
    for (label, steps), colour in zip(lines, colours(len(lines)), strict=True):
        x = np.array([step.seconds for step in steps]) if against == "seconds" else np.arange(len(steps)) + 1
        y = np.array([max(step.gap, FINEST_GAP) if has_gaps else step.objective for step in steps])
        known = np.isfinite(y)
        (line,) = ax.plot(x[known], y[known], color=colour, marker="." if len(steps) <= _MOST_MARKED else "")
        entries.append((line, label or " then ".join(dict.fromkeys(step.solver for step in steps))))
    if has_gaps and (tol := max(fit.tol for fit in fits.values())) > 0:
        entries.append((ax.axhline(tol, color="black", linestyle="--", linewidth=1), f"tol = {tol:g}"))
    if against == "iteration":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel=against, ylabel="objective / optimum - 1" if has_gaps else "objective", yscale="log")
    legend(ax, entries)
    return ax
