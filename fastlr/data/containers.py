"""Turn whatever holds X into a C-ordered array or a CSR matrix. CSR and C-ordered floats are not copied."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlr import threads

_COPY_BLOCK_BYTES = 1 << 18  # a block is transposed inside the L2 cache
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_THREADED_COPY_BYTES = 1 << 21


class NotNumericError(ValueError, TypeError):
    """X holds something other than numbers. scikit-learn raises either base class, so this is both."""


def as_rows(X: Any, n_threads: int, keeps_fortran: bool = False) -> Any:
    """Return X as a 2-D float array in C order, or as a SciPy CSR matrix whose indices are not checked yet."""
    if type(X) is not np.ndarray or X.dtype.kind != "f":
        X = X if sp.issparse(X) else _from_table(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must be real.")
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D, rows by columns, but has shape {X.shape}. Reshape your data: X.reshape(-1, 1) "
            "for a single feature, or X.reshape(1, -1) for a single sample."
        )
    if 0 in X.shape:
        name = "feature" if X.shape[0] else "sample"
        raise ValueError(f"X has 0 {name}(s) (shape={X.shape}) while a minimum of 1 is required.")
    if not isinstance(X, np.ndarray):
        return _as_csr(X)
    flags = X.flags
    is_in_order = flags.c_contiguous or (
        keeps_fortran and flags.f_contiguous and X.nbytes >= _COPY_BLOCK_BYTES
    )
    return X if is_in_order and flags.aligned and X.dtype in _FLOATS else _copy_in_c_order(X, n_threads)


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection, without importing Dask."""
    return type(X).__module__.startswith("dask.")


def _from_table(X: Any) -> Any:
    """An array of numbers, or a sparse matrix for a sparse DataFrame."""
    if is_dask(X):
        raise ValueError(
            "Only LogisticRegression fits Dask data where it is. To gather X here, pass X.compute()."
        )
    if (
        hasattr(X, "iloc")
        and X.ndim == 2
        and all(getattr(kind, "fill_value", 1) == 0 for kind in X.dtypes)
        and X.size
    ):
        return X.sparse.to_coo()
    if np.ma.is_masked(X):
        raise ValueError("X has masked (missing) values. Fill them in or drop their rows.")
    try:
        if not isinstance(X, np.ndarray) and hasattr(X, "iloc") and X.ndim == 2:
            # Mixed or nullable columns would otherwise pass through Python objects.
            dtypes = set(X.dtypes)
            is_plain = len(dtypes) == 1 and isinstance(X.dtypes.iloc[0], np.dtype)
            if not is_plain and all(dtype.kind in "biuf" for dtype in dtypes):
                return X.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(X)
        return array if array.dtype.kind in "biufc" else _as_floats(array)
    except (TypeError, ValueError) as error:
        columns = X.dtypes.items() if hasattr(X, "iloc") and X.ndim == 2 else ()
        names = [name for name, dtype in columns if dtype.kind not in "biuf"]
        hint = f" Encode or drop the columns {names}." if names else ""
        raise NotNumericError(f"X must be a table of numbers, with none missing: {error}.{hint}") from error


def _as_floats(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "mM" and np.isnat(array).any():
        raise ValueError("a date is NaT")
    return array.astype(np.float64)


def _copy_in_c_order(X: np.ndarray, n_threads: int) -> np.ndarray:
    dtype = np.float32 if X.dtype.char == "f" else np.float64
    if X.nbytes < _THREADED_COPY_BYTES:
        return np.array(X, dtype, order="C")
    copy = np.empty(X.shape, dtype)
    step = max(16, _COPY_BLOCK_BYTES // copy[0].nbytes)

    def copy_blocks(starts: np.ndarray) -> None:
        for start in starts:
            threads.checkpoint()
            copy[start : start + step] = X[start : start + step]

    threads.run(copy_blocks, np.array_split(np.arange(0, len(X), step), n_threads))
    return copy


def with_duplicates_summed(X: Any) -> Any:
    """A float64 copy of a CSR matrix that stores each entry once, whatever its own flags claim."""
    tidy = sp.csr_array((X.data, X.indices, X.indptr), X.shape, np.float64, copy=True)
    tidy.sum_duplicates()
    return tidy


def corrupt(X: Any, cause: str) -> ValueError:
    """The error for a sparse matrix whose arrays contradict each other."""
    return ValueError(f"X is a corrupt {X.format.upper()} matrix: {cause}.")


def _check_range(X: Any, indices: np.ndarray, limit: int, axis: str) -> None:
    if len(indices) and not (indices.min() >= 0 and indices.max() < limit):
        position = np.flatnonzero((indices < 0) | (indices >= limit))[0]
        raise corrupt(X, f"entry {position} has {axis} index {indices[position]}, outside 0 to {limit - 1}")


def _check_lengths(X: Any, n_spans: int) -> None:
    if not all(array.ndim == 1 and array.dtype.kind in "iu" for array in (X.indices, X.indptr)):
        raise corrupt(X, "indices and indptr must be 1-D integer arrays")
    if len(X.indptr) != n_spans + 1 or X.indptr[0] != 0:
        raise corrupt(X, f"indptr must start at 0 and have length {n_spans + 1}")
    if not 0 <= X.indptr[-1] <= len(X.indices) == len(X.data) or X.data.ndim != (
        3 if X.format == "bsr" else 1
    ):
        sizes = f"{len(X.indices)} indices and data of shape {X.data.shape}"
        raise corrupt(X, f"indptr ends at {X.indptr[-1]}, with {sizes}")


def check_compressed(X: Any) -> None:
    """Raise if the index arrays of a CSR, CSC or BSR matrix point outside it."""
    shape = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
    axes = list(zip(shape, ("row", "column"), strict=True))
    (n_spans, span_axis), (limit, index_axis) = axes[::-1] if X.format == "csc" else axes
    _check_lengths(X, n_spans)
    decreasing = np.flatnonzero(X.indptr[1:] < X.indptr[:-1])
    if len(decreasing):
        raise corrupt(X, f"indptr decreases at {span_axis} {decreasing[0]}")
    _check_range(X, X.indices[: X.indptr[-1]], limit, index_axis)


def is_scattered(X: Any) -> bool:
    """Whether X is a sparse matrix that SciPy multiplies several times sooner than it converts it to CSR."""
    if not (sp.issparse(X) and X.format in ("csc", "coo") and X.ndim == 2):
        return False
    # A True that COO stores twice is still True, as in a fit, but a product would count it twice.
    kinds, indices = ("iuf", (X.row, X.col)) if X.format == "coo" else ("biuf", (X.indices, X.indptr))
    return X.dtype.kind in kinds and all(array.dtype.kind == "i" for array in indices)


def check_structure(X: Any) -> None:
    """Raise if a sparse matrix other than CSR is corrupt. SciPy trusts the indices, and crashes on bad ones."""
    if X.format in ("csc", "bsr"):
        check_compressed(X)
    elif X.format == "coo":
        if not X.row.shape == X.col.shape == X.data.shape:
            raise corrupt(X, "row, col and data differ in length")
        _check_range(X, X.row, X.shape[0], "row")
        _check_range(X, X.col, X.shape[1], "column")
    elif X.format == "lil" and (len(X.rows) != X.shape[0] or [*map(len, X.rows)] != [*map(len, X.data)]):
        raise corrupt(X, "rows and data differ in length")


def _as_csr(X: Any) -> Any:
    check_structure(X)
    if X.format == "dia":
        X = sp.dia_array((X.data, X.offsets), shape=X.shape)  # the constructor checks them
    X = X.tocsr()
    _check_lengths(X, X.shape[0])
    if X.dtype.kind not in "biuf":
        raise NotNumericError(f"X must hold numbers, but has dtype {X.dtype}.")
    return X
