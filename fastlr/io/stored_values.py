"""Python values as JSON and NumPy arrays. Only the types named here are ever rebuilt, so no stored code runs."""

import dataclasses
import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

SPARSE_SHARE = 0.5  # an array with fewer non-zeros than this is stored as positions and values
_SMALL_ARRAY = 64  # unless it is too small for that to matter

# The names are part of the file format. A record may move, and gain fields that have defaults.
_RECORDS = {
    "Step": "fastlr.solvers.progress",
    "TableSchema": "fastlr.io.tables.schema",
    "NumberColumn": "fastlr.io.tables.schema",
    "CategoryColumn": "fastlr.io.tables.schema",
}
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),  # JSON has no infinity or NaN
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class UnstorableError(TypeError):
    """The value could only be stored as code."""


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`, in which every object has a "type". Its arrays are added to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [item if type(item) is str else pack(item, arrays) for item in values]  # categories are many

    kind = type(value)
    if isinstance(value, np.ndarray):
        return _pack_array(value, arrays)
    if isinstance(value, np.generic):
        if kind in (np.float64, np.int64, np.str_, np.bool_):
            return pack(value.item(), arrays)
        return {"type": "scalar", "value": _pack_array(np.asarray(value), arrays)}
    if value is None or isinstance(value, bool | int | str) or (kind is float and math.isfinite(value)):
        return value
    if _RECORDS.get(kind.__name__) == kind.__module__:
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        fields = {name: pack(getattr(value, name), arrays) for name in names}
        return {"type": "record", "name": kind.__name__, "fields": fields}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"type": "tuple", "items": each(value)}
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": each(value), "values": each(value.values())}
    if isinstance(value, np.random.Generator):
        return {"type": "generator", "state": pack(value.bit_generator.state, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"type": "random_state", "state": pack(value.get_state(legacy=False), arrays)}
    for name, (text_kind, write, _) in _AS_TEXT.items():
        if isinstance(value, text_kind):
            return {"type": name, "text": write(value)}
    raise UnstorableError(f"a model file cannot hold a value of type {kind.__name__}")


def _pack_array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> Any:
    def member(content: np.ndarray) -> str:
        name = f"{len(arrays)}.npy"
        arrays[name] = content
        return name

    if array.dtype.hasobject:
        return {"type": "objects", "shape": array.shape, "items": pack(list(array.flat), arrays)}
    if array.dtype.kind == "f" and array.size > _SMALL_ARRAY:
        order: Any = "F" if np.isfortran(array) else "C"
        flat = array.ravel(order)
        if np.count_nonzero(filled := flat != 0) < SPARSE_SHARE * array.size:
            positions = np.flatnonzero(filled).astype(np.min_scalar_type(array.size))
            members = {"positions": member(positions), "values": member(flat[positions])}
            return {"type": "sparse", "shape": array.shape, "order": order, **members}
    return {"type": "array", "member": member(array)}


def unpack(packed: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `pack`."""

    def inner(key: str) -> Any:
        return unpack(packed[key], read_array)

    if isinstance(packed, list):
        return [unpack(item, read_array) for item in packed]
    if not isinstance(packed, dict):
        return packed
    match packed["type"]:
        case "array":
            return read_array(packed["member"])
        case "sparse":
            values = read_array(packed["values"])
            flat = np.zeros(math.prod(map(int, packed["shape"])), values.dtype)
            flat[read_array(packed["positions"])] = values
            return flat.reshape(packed["shape"], order=packed["order"])
        case "objects":
            return np.fromiter(inner("items"), object).reshape(packed["shape"])
        case "scalar":
            return inner("value")[()]
        case "tuple":
            return tuple(inner("items"))
        case "dict":
            return dict(zip(inner("keys"), inner("values"), strict=True))
        case "record":
            record = getattr(import_module(_RECORDS[packed["name"]]), packed["name"])
            return record(**{name: unpack(field, read_array) for name, field in packed["fields"].items()})
        case "generator" | "random_state":
            state = inner("state")
            bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]]()
            bits.state = state
            return np.random.Generator(bits) if packed["type"] == "generator" else np.random.RandomState(bits)
    return _AS_TEXT[packed["type"]][2](packed["text"])
