"""How far to go along a direction. Each trial is one pass over X, and the first usually succeeds."""

import numpy as np

from fastlr.objectives.objective import Objective, Point

_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 1e-14  # an increase this small, relative, is noise
_MAX_TRIALS = 40


def search(objective: Objective, point: Point, direction: np.ndarray, steep: float) -> Point | None:
    """Return a point that is no higher along `direction`, or None if there is none.

    The step doubles for as long as `steep` times the first slope remains.
    """
    slope, length = float(np.vdot(point.gradient, direction)), 1.0
    if not slope < 0:
        return None
    for _ in range(_MAX_TRIALS):
        trial = objective.evaluate(point.coef + length * direction)
        rise = trial.value - point.value
        if rise <= _SUFFICIENT_DECREASE * length * slope + _ROUNDING * point.value:
            break
        parabola_minimum = -slope * length / (2 * (rise - slope * length))
        length *= min(0.5, max(0.1, parabola_minimum))
    else:
        return None
    while 1 <= length < 2**_MAX_TRIALS and np.vdot(trial.gradient, direction) < steep * slope:
        length *= 2
        further = objective.evaluate(point.coef + length * direction)
        if not further.value < trial.value:
            break
        trial = further
    return trial
