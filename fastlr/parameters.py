"""Checks of one parameter each, whose errors all read alike."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def require(name: str, value: Any, is_valid: bool, expected: str) -> None:
    """Raise the error for a bad parameter."""
    if not is_valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}.")


def require_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    is_valid = isinstance(value, float | Real) and low <= float(value) <= high
    require(name, value, is_valid, f"a number from {low:g} to {high:g}")


def require_integer(name: str, value: Any, low: int) -> None:
    require(
        name, value, isinstance(value, int | Integral) and int(value) >= low, f"an integer, at least {low}"
    )


def require_flag(name: str, value: Any) -> None:
    require(name, value, isinstance(value, bool | np.bool_), "True or False")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    require(
        name, value, isinstance(value, str) and value in choices, "one of " + ", ".join(map(repr, choices))
    )
