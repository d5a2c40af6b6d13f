"""Pictures of how a fit went, and of how it depends on C."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from fastlr.analysis.inputs import given_names, unwrap
from fastlr.estimators.path import RegularizationPath
from fastlr.parameters import require_choice
from fastlr.plot.canvas import Axes, MaxNLocator, axes, colours, legend, literal
from fastlr.solvers.progress import FINEST_GAP

_MOST_MARKED = 60  # points on a line: more marks would merge
_NAMED_PATHS, _DRAWN_PATHS = 10, 300  # of the largest coefficients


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


def _drawable(Cs: np.ndarray) -> np.ndarray:
    """The positions of the finite values, in rising order."""
    return np.argsort(Cs)[: np.count_nonzero(np.isfinite(Cs))]


def regularization_path(
    path: RegularizationPath, *, feature_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The coefficients against C, from `fastlr.regularization_path`. The largest are named; the next are grey."""
    if not isinstance(path, RegularizationPath):
        raise TypeError(f"path must be a result of fastlr.regularization_path, not {type(path).__name__}.")
    _, n_scores, n_columns = path.coefs.shape
    names, order = given_names(feature_names, n_columns), _drawable(path.Cs)
    sizes = sum((abs(path.coefs[at]).ravel() for at in order), np.zeros(n_scores * n_columns))
    largest = np.argsort(-sizes, kind="stable")[: min(_DRAWN_PATHS, np.count_nonzero(sizes))]
    scores, columns = np.divmod(largest, n_columns)
    ax = axes(ax)
    lines = ax.plot(path.Cs[order], path.coefs[:, scores, columns][order], color="0.8", linewidth=0.6)
    entries = []
    for line, score, column, colour in zip(lines, scores, columns, colours(_NAMED_PATHS), strict=False):
        line.set(color=colour, linewidth=1.5, zorder=3)
        entries.append((line, names[column] if n_scores == 1 else f"{names[column]} ({path.classes[score]})"))
    ax.set(xlabel="C", ylabel="coefficient", xscale="log")
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """A `LogisticRegressionCV`'s mean score against C, for each l1_ratio, within one standard error."""
    search = unwrap(model)[1]
    if not hasattr(search, "Cs_"):
        raise TypeError(f"cv_curve needs a LogisticRegressionCV, not {type(search).__name__}.")
    order = _drawable(search.Cs_)
    Cs, scores = search.Cs_[order], search.scores_[~np.isnan(search.scores_).any(axis=(1, 2))][..., order]
    errors = scores.std(axis=0) / max(len(scores) - 1, 1) ** 0.5
    ax, entries = axes(ax), []
    curves = zip(search.l1_ratios_, scores.mean(axis=0), errors, colours(len(errors)), strict=True)
    for l1_ratio, mean, error, colour in curves:
        entries.append((ax.plot(Cs, mean, color=colour, marker=".")[0], f"l1_ratio = {l1_ratio:g}"))
        ax.fill_between(Cs, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
    chosen = ax.axvline(search.C_, color="black", linestyle="--", linewidth=1)
    entries.append((chosen, f"chosen: C = {search.C_:.3g}, l1_ratio = {search.l1_ratio_:.3g}"))
    scoring = search.scoring or "accuracy"
    ax.set(
        xlabel="C",
        ylabel=f"held-out {literal(scoring) if isinstance(scoring, str) else 'score'}",
        xscale="log",
    )
    legend(ax, entries)
    return ax
