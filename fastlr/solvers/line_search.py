"""How far to go along a direction. Each trial is one pass over X, and the first usually succeeds."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastlr.objectives.objective import Objective, Point

_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 1e-14  # an increase this small, relative, is noise
_BLUR = 1e-8  # as may be one this large, where huge columns cancel
_MAX_TRIALS = 40
_STEEP_AFTER_CUT = 0.5  # a step that was cut is lengthened until it feels what cut it
_MOST_PROMISED = 100  # times the objective: a steeper step has lost its curvature, and is shortened first

Trial = TypeVar("Trial")


def backtrack(
    attempt: Callable[[float], tuple[float, Trial]], value: float, slope: float
) -> tuple[float, Trial] | None:
    """Return the first length, from 1 down, whose `attempt` falls enough below `value`, and what it made."""
    length = 1.0
    for _ in range(_MAX_TRIALS):
        reached, trial = attempt(length)
        rise = reached - value
        if rise <= _SUFFICIENT_DECREASE * length * slope + _ROUNDING * value:
            return length, trial
        parabola_minimum = -slope * length / (2 * (rise - slope * length))
        length *= min(0.5, max(0.1, parabola_minimum))
    return None


def search(
    objective: Objective, point: Point, direction: np.ndarray, steep: float, by_slope: bool = False
) -> Point | None:
    """Return a point that is no higher along `direction`, or None if there is none.

    The step doubles for as long as `steep` times the first slope remains. `by_slope` is for a decrease
    that rounding may hide: the objective is convex, so a slope that is still negative proves it.
    """

    def attempt(length: float) -> tuple[float, Point]:
        reached = objective.evaluate(point.coef + length * direction)
        if by_slope:
            ceiling = point.value + length * float(np.vdot(reached.gradient, direction))
            if ceiling < reached.value <= point.value * (1 + _BLUR):
                reached = reached._replace(value=ceiling)
        return reached.value, reached

    slope = float(np.vdot(point.gradient, direction))
    if -slope > _MOST_PROMISED * point.value > 0:
        direction, slope = direction * (_MOST_PROMISED * point.value / -slope), -_MOST_PROMISED * point.value
    found = backtrack(attempt, point.value, slope) if slope < 0 else None
    if found is None:
        return None
    length, trial = found
    longest, steep = (2.0**_MAX_TRIALS, steep) if length == 1 else (0.5, _STEEP_AFTER_CUT)
    while length < longest and np.vdot(trial.gradient, direction) < steep * slope:
        length *= 2
        further = attempt(length)[1]
        if not further.value < trial.value:
            break
        trial = further
    return trial
