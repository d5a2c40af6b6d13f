"""exp and log on vectors, to within a few units in the last place. The C library's never vectorise."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastlr.kernels.simd import call_llvm

# log(2) in two parts: the first is short enough that its product with any exponent is exact.
_LOG2_HIGH = 0.693359375
_LOG2_LOW = -2.1219444005469058e-4
_EXP_TERMS = {32: 8, 64: 14}  # enough for each width's precision on [-log(2) / 2, log(2) / 2]
_ATANH_TERMS = {32: 7, 64: 17}  # the same on [-1/3, 1/3]


class _Emitter:
    """Shorthand for the LLVM instructions on one vector type."""

    def __init__(self, builder: Any, value: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.floats = value.type
        self.integers = ir.VectorType(ir.IntType(width), value.type.count)
        self.format = np.finfo(f"float{width}")

    def number(self, value: float) -> Any:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Any:
        return self.integers([int(value)] * self.floats.count)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return call_llvm(self.builder, "fmuladd.{}", self.floats, [a, b, c])

    def polynomial(self, x: Any, coefficients: list[float]) -> Any:
        """Estrin's scheme, whose chain of dependent steps is shorter than Horner's."""
        terms = [self.number(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [self.multiply_add(odd, x, even) for even, odd in pairs] + terms[len(terms) // 2 * 2 :]
            x = self.builder.fmul(x, x)
        return terms[0]

    def twice_atanh(self, s: Any) -> Any:
        """log((1 + s) / (1 - s)) for |s| <= 1/3."""
        series = [2 / (2 * k + 1) for k in range(_ATANH_TERMS[self.width])]
        return self.builder.fmul(s, self.polynomial(self.builder.fmul(s, s), series))


@intrinsic
def exp_nonpositive(typer: Any, vector: Any) -> Any:
    """exp(x) for x <= 0. NaN stays NaN, and results below the smallest normal number are zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        code = _Emitter(builder, x, vector.dtype.bitwidth)
        # exp(x) = 2^n exp(r). Adding `shift` rounds to n and leaves its biased value in the low bits.
        shift = code.number(1.5 * 2.0**code.format.nmant + code.format.maxexp - 1)
        shifted = code.multiply_add(x, code.number(1 / math.log(2)), shift)
        n = builder.fsub(shifted, shift)
        r = code.multiply_add(n, code.number(-_LOG2_HIGH), x)
        r = code.multiply_add(n, code.number(-_LOG2_LOW), r)
        power = builder.shl(builder.bitcast(shifted, code.integers), code.integer(code.format.nmant))
        series = code.polynomial(r, [1 / math.factorial(k) for k in range(_EXP_TERMS[code.width])])
        result = builder.fmul(series, builder.bitcast(power, code.floats))
        underflows = builder.fcmp_ordered("<", x, code.number(math.log(code.format.tiny)))
        return builder.select(underflows, code.number(0), result)

    return vector(vector), emit


@intrinsic
def log1p_unit(typer: Any, vector: Any) -> Any:
    """log(1 + x) for 0 <= x <= 1."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        code = _Emitter(builder, x, vector.dtype.bitwidth)
        return code.twice_atanh(builder.fdiv(x, builder.fadd(x, code.number(2))))

    return vector(vector), emit


@intrinsic
def log_positive(typer: Any, vector: Any) -> Any:
    """log(x) for a finite, normal x > 0. Zero gives a large negative number, so that 0 log(0) is 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        code = _Emitter(builder, x, vector.dtype.bitwidth)
        # x = 2^n m, with m in [0.75, 1.5).
        bits, fraction_bits = builder.bitcast(x, code.integers), code.integer(code.format.nmant)
        n = builder.ashr(builder.sub(bits, builder.bitcast(code.number(0.75), code.integers)), fraction_bits)
        m = builder.bitcast(builder.sub(bits, builder.shl(n, fraction_bits)), code.floats)
        s = builder.fdiv(builder.fsub(m, code.number(1)), builder.fadd(m, code.number(1)))
        return code.multiply_add(
            builder.sitofp(n, code.floats), code.number(math.log(2)), code.twice_atanh(s)
        )

    return vector(vector), emit
