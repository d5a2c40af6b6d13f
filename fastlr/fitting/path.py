"""Fits along a range of C, each starting from the one before where that helps, without scikit-learn."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from fastlr.fitting.settings import Settings
from fastlr.fitting.training import Fit, Problem, model_labels, train_problem
from fastlr.objectives.objective import Objective
from fastlr.parameters import require, require_integer
from fastlr.solvers import dual

_QUICK_EPOCHS = 8
_L2_RANGE = (1e-4, 1e4)  # scikit-learn's
_L1_SPANS = (1e4, 1e12)  # the least and the most that an L1 grid's last C may be, over its first
# An L1 grid goes on until the penalty is this much weaker than the pull on a typical one of the strongest columns.
_WEAKNESS, _STRONGEST_COLUMNS = 1e3, 200


def as_numbers(name: str, values: Any, expected: str) -> np.ndarray:
    """A parameter that lists one or more numbers, as a new array."""
    numbers = np.array(values, dtype=object)
    is_valid = numbers.ndim == 1 and len(numbers) > 0 and np.array(numbers.tolist()).dtype.kind in "iuf"
    require(name, values, is_valid, expected)
    return numbers.astype(float)


def check_Cs(Cs: Any) -> int | np.ndarray:
    """The number of values to choose, or the values."""
    if isinstance(Cs, Integral):
        require_integer("Cs", Cs, 1)
        return int(Cs)
    expected = "a number of values, or a list of positive values of C"
    values = as_numbers("Cs", Cs, expected)
    require("Cs", Cs, bool((values > 0).all()), expected)
    return values


def grid(Cs: int | np.ndarray, problem: Problem, settings: Settings) -> np.ndarray:
    """`Cs` itself, or that many values on a log scale. With L1 the first is the largest that leaves only zeros."""
    if not isinstance(Cs, int):
        return Cs
    if not settings.l1_ratio:
        return np.geomspace(*_L2_RANGE, Cs)
    pulls = np.zeros(1)
    for labels in model_labels(problem, settings):
        objective = Objective(problem.loss(labels, 0), 0.0, bool(settings.fit_intercept))
        pulls = np.maximum(pulls, np.abs(objective.evaluate(objective.origin()).gradient[:-1]).max(axis=1))
    if not pulls.any():
        return np.geomspace(*_L2_RANGE, Cs)
    strongest = np.sort(pulls[pulls > 0])[-_STRONGEST_COLUMNS:]
    span = np.clip(_WEAKNESS * strongest[-1] / np.median(strongest), *_L1_SPANS)
    first = settings.l1_ratio / strongest[-1] / problem.weight_unit * (1 - 1e-9)  # clear of rounding
    return first * np.geomspace(1, span, Cs)


def walk(problem: Problem, settings: Settings, Cs: np.ndarray) -> Iterator[tuple[int, Fit]]:
    """Yield each position in `Cs` with its fit, from the strongest penalty to the weakest."""
    start = None
    for position in np.argsort(Cs, kind="stable").tolist():
        fit = train_problem(problem, replace(settings, C=float(Cs[position]), verbose=0), start)
        yield position, fit
        # Resuming dual ascent takes three passes over X, which a fit of a few epochs does not win back.
        is_quick = fit.solver == dual.NAME and fit.n_iter.max() <= _QUICK_EPOCHS
        start = None if is_quick else fit.model


def summarise_warnings(found: list[str], n_fits: int) -> str | None:
    """One warning for all the fits that stopped short."""
    return f"{len(found)} of {n_fits} fits gave a warning. The first, {found[0]}" if found else None
