"""A vector register as a Numba value, for loops that the compiler does not vectorise well by itself.

`load` gives a `Vector` of float32 or float64 lanes. Arithmetic and comparisons work lane by lane,
and a plain number on either side is converted to the lane type and repeated. Array arguments must be
C-contiguous, and are indexed by flat position.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
CACHE_LINE_BYTES = 64
# Left between arrays that different threads write: a core fetches well past the lines that it uses.
_MOAT_BYTES = 4096
_INT32 = ir.IntType(32)


def padded(count: int, dtype: Any = np.float64) -> int:
    """Round `count` up to a whole number of vectors."""
    width = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-count // width) * width


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Like `np.zeros`, starting on a cache line so that no vector straddles two, with a moat after it."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _MOAT_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # quicker than memory.ctypes.data
    return np.ndarray(shape, dtype, memory, -address % CACHE_LINE_BYTES)


def private_zeros(
    count: int, shape: tuple[int, ...], dtype: Any = np.float64
) -> tuple[np.ndarray, list[np.ndarray]]:
    """One array for each of `count` threads: the 2-D block whose rows start with them, and a list of them."""
    size = math.prod(shape)
    block = aligned_zeros((count, padded(size + _MOAT_BYTES // np.dtype(dtype).itemsize, dtype)), dtype)
    return block, [row[:size].reshape(shape) for row in block]


class Vector(types.Type):
    """The Numba type of one register. Comparisons give lanes of booleans."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], flags: tuple[str, ...] = ()) -> Any:
    """Emit a call to an LLVM intrinsic; `{}` in its name stands for the first vector type involved."""
    kinds = [argument.type for argument in arguments]
    vector = next((kind for kind in (result, *kinds) if isinstance(kind, ir.VectorType)), None)
    suffix = vector and f"v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(result, kinds), "llvm." + name.format(suffix)
    )
    return builder.call(function, arguments, fastmath=flags)


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _common_vector(*kinds: Any) -> Vector | None:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    if len(vectors) == 1 and all(isinstance(kind, Vector | types.Number) for kind in kinds):
        return vectors.pop()
    return None


def _define(operations: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Give Python's binary `operations` a lane-wise meaning."""

    def typer(left: Any, right: Any) -> Vector | None:
        vector = _common_vector(left, right)
        return Vector(types.boolean, vector.count) if vector is not None and compares else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _common_vector(*signature.args)
        assert vector is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

    for operation in operations:
        type_callable(operation)(lambda context: typer)
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(operation, *pair)(lower)


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""


_define([operator.add, operator.iadd], lambda code, a, b: code.fadd(a, b, flags=["contract"]))
_define([operator.sub, operator.isub], lambda code, a, b: code.fsub(a, b, flags=["contract"]))
_define([operator.mul, operator.imul], lambda code, a, b: code.fmul(a, b, flags=["contract"]))
_define([operator.truediv, operator.itruediv], lambda code, a, b: code.fdiv(a, b))
_define([operator.lt], lambda code, a, b: code.fcmp_ordered("<", a, b), compares=True)
_define([operator.gt], lambda code, a, b: code.fcmp_ordered(">", a, b), compares=True)
_define([operator.eq], lambda code, a, b: code.fcmp_ordered("==", a, b), compares=True)
_define([maximum], lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))
_define([minimum], lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), a, b))


@intrinsic
def absolute(typer: Any, vector: Any) -> Any:
    """The magnitude of each lane."""
    return vector(vector), lambda context, code, signature, v: call_llvm(code, "fabs.{}", v[0].type, [v[0]])


@intrinsic
def where(typer: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `condition` holds, `otherwise` in the rest."""
    vector = Vector(types.float64 if condition.count * 8 == VECTOR_BYTES else types.float32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _as_vector(context, builder, values[1], chosen, vector)
        return builder.select(values[0], first, _as_vector(context, builder, values[2], otherwise, vector))

    return vector(condition, chosen, otherwise), emit


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = values[0].type.element
        return call_llvm(builder, "vector.reduce.fadd.{}", lane, [lane(-0.0), values[0]], ("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def largest(typer: Any, vector: Any) -> Any:
    """The largest lane. No lane may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "vector.reduce.fmax.{}", values[0].type.element, [values[0]], ("nnan",))

    return vector.dtype(vector), emit


@intrinsic
def lanes(typer: Any, array: Any) -> Any:
    """How many of the array's elements fill a vector."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


@intrinsic
def repeat(typer: Any, value: Any, like: Any) -> Any:
    """A vector with `value` in every lane, of the element type of the array `like`."""
    vector = Vector(like.dtype)
    return vector(value, like), lambda context, code, _, v: _as_vector(context, code, v[0], value, vector)


@intrinsic
def lane_numbers(typer: Any, like: Any) -> Any:
    """The vector 0, 1, 2, ..., of the element type of the array `like`."""
    vector = Vector(like.dtype)
    numbers = [float(lane) for lane in range(vector.count)]
    return vector(like), lambda context, *_: context.get_value_type(vector)(numbers)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Where `array.flat[position]` lies, for a call that starts with those two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [context.cast(builder, values[1], signature.args[1], types.intp)])


@intrinsic
def load(typer: Any, array: Any, position: Any) -> Any:
    """The vector that starts at `array.flat[position]`."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, values), pointer), align=1)

    return vector(array, position), emit


@intrinsic
def load_as(typer: Any, array: Any, position: Any, count: Any, like: Any) -> Any:
    """Up to `count` numbers from `array.flat[position]` on, converted to the element type of `like`.

    Further lanes are zero, and their memory is not touched.
    """
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.count)
        pointer = builder.bitcast(_address(context, builder, signature, values), stored.as_pointer())
        wanted = _repeat(builder, context.cast(builder, values[2], count, types.int32), vector.count)
        mask = builder.icmp_signed("<", wanted.type(list(range(vector.count))), wanted)
        loaded = call_llvm(builder, "masked.load.{}.p0", stored, [pointer, _INT32(1), mask, stored(None)])
        if array.dtype == like.dtype:
            return loaded
        if isinstance(array.dtype, types.Float):
            convert = builder.fpext if like.dtype == types.float64 else builder.fptrunc
        else:
            convert = builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp
        return convert(loaded, context.get_value_type(vector))

    return vector(array, position, count, like), emit


@intrinsic
def store(typer: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write a vector from `array.flat[position]` on."""
    if vector.dtype != array.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.none(array, position, vector), emit


@intrinsic
def element(typer: Any, array: Any, position: Any) -> Any:
    """`array.flat[position]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(builder, array.dtype, _address(context, builder, signature, values))

    return array.dtype(array, position), emit


@intrinsic
def prefetch(typer: Any, array: Any, position: Any) -> Any:
    """Start fetching `array.flat[position]` into the cache. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        read, keep_close, data = _INT32(0), _INT32(3), _INT32(1)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), [address, read, keep_close, data])

    return types.none(array, position), emit
