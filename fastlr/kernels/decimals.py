"""Decimal text to the nearest float64, as Python's `float` gives it.

The method is Eisel and Lemire's ("Number parsing at a gigabyte per second", 2021). The few numbers that it
cannot settle, and any that are not finite, come back as NaN for the caller to decide.
Digits are read eight at a time, so `LOOKAHEAD` readable bytes must follow the byte that ends a number.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from fastlr.kernels.jit import inline

LOOKAHEAD = 8
MINUS, PLUS, POINT, LOWER_E, UPPER_E = b"-+.eE"
_LOWEST_POWER, _HIGHEST_POWER = -307, 289  # 1 to 19 digits times these powers of ten is a normal float
_TENS = np.array([10**power for power in range(20)], np.uint64)
_signed: Any = np.int64
_u = np.uint64  # Numba turns a mix of signed and unsigned integers into floats


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """The leading 128 bits of 10**power, as two words, and its binary exponent with float64's bias."""
    scaled = (10 ** max(power, 0) << 1200) // 10 ** max(-power, 0)
    leading = scaled >> (scaled.bit_length() - 128)
    return leading >> 64, leading % 2**64, scaled.bit_length() - 1201 + 1023


_POWERS = np.array([_power_of_ten(power) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.uint64)


@intrinsic
def _high_product(typer: Any, left: Any, right: Any) -> Any:
    """The upper word of the 128-bit product of two words."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), values[0].type)

    return types.uint64(types.uint64, types.uint64), emit


@inline
def byte(text: np.ndarray, position: int) -> Any:
    return text[np.uintp(position)]


@inline
def read_digits(text: np.ndarray, position: int, value: Any) -> tuple[Any, int, int]:
    """Append a run of digits to `value`. Return it, where the run ends, and how many digits did not fit."""
    dropped, count = 0, 8
    while count == 8:
        word = _u(0)
        for offset in range(8):  # compiles to one load
            word |= _u(byte(text, position + offset)) << _u(8 * offset)
        word ^= _u(0x3030303030303030)
        non_digits = ((word + _u(0x7676767676767676)) | word) & _u(0x8080808080808080)
        count = _signed(trailing_zeros(non_digits)) >> 3
        position += count
        kept = count
        while value >= _TENS[_u(19 - kept)] and kept > 0:
            kept -= 1
            dropped += 1
        word = word << _u(32 - 4 * kept) << _u(32 - 4 * kept)  # one shift by 64 would be undefined
        word = (word * _u(10) + (word >> _u(8))) & _u(0x00FF00FF00FF00FF)
        word = (word * _u(100) + (word >> _u(16))) & _u(0x0000FFFF0000FFFF)
        value = value * _TENS[_u(kept)] + ((word * _u(10000) + (word >> _u(32))) & _u(0xFFFFFFFF))
    return value, position, dropped


@inline
def _nearest_float(digits: Any, power: int) -> float:
    """`digits * 10**power`, rounded; NaN if it lies too near halfway between two floats, or out of range."""
    if power == 0 or digits == _u(0):
        return float(digits)
    if not _LOWEST_POWER <= power <= _HIGHEST_POWER:
        return np.nan
    row = _u(power - _LOWEST_POWER)
    zeros = leading_zeros(digits)
    digits <<= zeros
    carried = _high_product(digits, _POWERS[row, 1])
    low = digits * _POWERS[row, 0] + carried
    high = _high_product(digits, _POWERS[row, 0]) + _u(low < carried)  # (high, low) is short by under 2
    top = high >> _u(63)
    half = _u(512) << top
    if (high + _u(low + _u(2) < low)) & (half + half - _u(1)) == half and low + _u(2) <= _u(2):
        return np.nan
    significand = ((high >> (_u(9) + top)) + _u(1)) >> _u(1)  # its leading bit adds one to the exponent
    return _u(((_POWERS[row, 2] + _u(62) + top - zeros) << _u(52)) + significand).view(np.float64)


@inline
def read_float(text: np.ndarray, position: int) -> tuple[float, int]:
    """The number that starts at `position`, or NaN, and where it ends."""
    negative = byte(text, position) == MINUS
    start = position + (negative | (byte(text, position) == PLUS))
    digits, position, power = read_digits(text, start, _u(0))
    has_digits, truncated = position > start, power > 0
    if byte(text, position) == POINT:
        start = position + 1
        digits, position, dropped = read_digits(text, start, digits)
        has_digits |= position > start
        truncated |= dropped > 0
        power += dropped - (position - start)
    if byte(text, position) == LOWER_E or byte(text, position) == UPPER_E:
        sign = byte(text, position + 1)
        start = position + 1 + ((sign == MINUS) | (sign == PLUS))
        exponent, position, _ = read_digits(text, start, _u(0))
        has_digits &= start < position < start + 10
        power += -_signed(exponent) if sign == MINUS else _signed(exponent)
    value = _nearest_float(digits, power)
    if not has_digits or (truncated and value != _nearest_float(digits + _u(1), power)):
        value = np.nan
    return -value if negative else value, position
