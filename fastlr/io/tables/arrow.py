"""From Arrow's columns to NumPy's.

Arrow's `to_numpy` and `scalar` import pandas where it is installed, which takes longer than reading most files.
"""

from collections.abc import Container
from typing import Any

import numpy as np

from fastlr.io.tables.part import Cells, Part
from fastlr.io.tables.text import EXACT_INTEGERS, meanings, plain_number
from fastlr.threads import run_each

try:
    import pyarrow as pa
    import pyarrow.compute as compute
    import pyarrow.csv as csv  # noqa: F401
except ImportError as error:
    raise ImportError('Tables need PyArrow. In the fastlr folder, run: pip install ".[tables]"') from error

_NUMBER_TYPES = {pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQfd"}
_EMPTY = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])[0]


def to_part(
    table: Any, file: str, rows_before: int, spelled: Container[str], decimal: str | None, n_threads: int
) -> Part:
    """Interpret a table's cells. In the `spelled` columns, numbers keep their text too."""
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    names = [name for name, kind in types.items() if kind.id in _NUMBER_TYPES and name not in spelled]
    plain = np.empty((len(table), len(names)))
    batches = table.select(names).to_batches() if names else []
    starts = np.cumsum([0, *map(len, batches)])

    def copy(index: int) -> np.ndarray:
        numbers = np.asarray(batches[index].to_tensor(null_to_nan=True))
        plain[starts[index] : starts[index + 1]] = numbers
        return np.isinf(numbers).any(axis=0)

    is_infinite = np.any(run_each(copy, np.flatnonzero(np.diff(starts)).tolist(), n_threads), axis=0)
    if is_infinite.any():  # "inf" is a word, not a number
        names, plain = [names[place] for place in np.flatnonzero(~is_infinite)], plain[:, ~is_infinite]

    def interpret(name: str) -> Cells:
        is_text = types[name].id not in _NUMBER_TYPES and not pa.types.is_decimal(types[name])
        return _cells(_as_text(table[name], name), decimal if is_text else ".", name in spelled)

    rest = sorted(types.keys() - names)
    others = dict(zip(rest, run_each(interpret, rest, n_threads), strict=True))
    return Part(file, np.arange(len(table)) + rows_before + 1, names, plain, others)


def _as_text(column: Any, name: str) -> Any:
    """Stored models know their categories by these spellings."""
    kind = column.type
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return pa.chunked_array([[str(cell or "") for cell in column.to_pylist()]], pa.string())
    if getattr(kind, "tz", None):  # a time is the same category in any zone
        column = column.cast(pa.timestamp(kind.unit))
    try:
        text = (column.cast(pa.float64()) if pa.types.is_floating(kind) else column).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        content = "several values in a cell" if kind.num_fields else f"{kind}, which is not text or numbers"
        raise pa.ArrowInvalid(f"column {name!r} holds {content}; leave it out with --drop.") from None
    if getattr(kind, "tz", None):
        text = compute.replace_substring_regex(text, "(.+)", r"\1+00")
    if pa.types.is_temporal(kind):  # and in any unit
        text = compute.replace_substring_regex(text, r"(\.[0-9]*[1-9])0*|\.0+", r"\1")
    return text.fill_null(_EMPTY) if text.null_count else text


def _cells(column: Any, decimal: str | None, is_spelled: bool) -> Cells:
    encoded = column.dictionary_encode().combine_chunks()
    codes, distinct = np.from_dlpack(encoded.indices).view(np.int32), encoded.dictionary
    numbers = np.full(len(distinct), np.nan)
    if not is_spelled:
        matches = compute.match_substring_regex(distinct, plain_number(decimal))
        digits = compute.ascii_trim_whitespace(distinct.filter(matches))
        digits = compute.replace_substring(digits, ",", ".") if decimal == "," else digits
        numbers[np.from_dlpack(matches.cast(pa.uint8())).view(bool)] = np.from_dlpack(
            digits.cast(pa.float64())
        )
    is_plain = abs(numbers) < EXACT_INTEGERS
    order = np.argsort(is_plain, kind="stable")
    worded = order[: len(order) - np.count_nonzero(is_plain)]
    chosen = distinct.take(pa.Array.from_buffers(pa.int64(), len(worded), [None, pa.py_buffer(worded)]))
    texts = list(map(" ".join, map(str.split, chosen.to_pylist())))
    numbers[worded], keys = meanings(texts, decimal)
    if is_plain.any():
        codes, numbers = np.argsort(order).astype(np.int32)[codes], numbers[order]
    return Cells(codes, numbers, texts, keys)
