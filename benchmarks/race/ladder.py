"""Find the loosest tolerance at which a solver reaches the target, in few runs."""

from collections.abc import Callable
from typing import Literal

Outcome = Literal["reached", "missed", "capped"]

LADDER = tuple(float(f"{digit}e{power}") for power in range(2, -13, -1) for digit in (3, 1))
RETREAT = 4  # rungs to go back when the first try is capped; more would cost a slow solver more runs


def climb(attempt: Callable[[float], Outcome], first_tol: float, loosen: bool = True) -> float | None:
    """Return the loosest tolerance that reaches the target, or None if the cap or the ladder ends first.

    A tighter tolerance is taken to cost more time and to end no further from the optimum.
    """
    rung, end = LADDER.index(first_tol), len(LADDER)
    outcome = attempt(LADDER[rung])
    if loosen and outcome == "capped" and rung > 0:
        rung, end = max(rung - RETREAT, 0), rung
        outcome = attempt(LADDER[rung])
    if loosen and outcome == "reached":
        while rung > 0 and attempt(LADDER[rung - 1]) == "reached":
            rung -= 1
    while outcome == "missed" and rung + 1 < end:
        rung += 1
        outcome = attempt(LADDER[rung])
    return LADDER[rung] if outcome == "reached" else None
