"""The kernels as checked functions, for other libraries. Importing them does not import scikit-learn.

Each takes `backend="numba" | "cython" | "numpy"`, and `n_jobs` as the estimators do. The first four can also be
called from `@numba.njit` code, with their first two arguments.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlr import backends
from fastlr.data.labels import check_labels, check_sample_weight
from fastlr.data.matrix import CheckedMatrix, Matrix, read_only
from fastlr.kernels.pointwise import LOG_SOFTMAX, LOGSUMEXP, SOFTMAX, compile_calls_to
from fastlr.parameters import require
from fastlr.sgd.descent import Descent
from fastlr.sgd.settings import SGDSettings, require_positive
from fastlr.sgd.state import State, Tally
from fastlr.threads import thread_count

__all__ = ["log_softmax", "logsumexp", "loss_and_gradient", "prepare", "sgd_epoch", "sigmoid", "softmax"]
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def sigmoid(
    z: ArrayLike, out: np.ndarray | None = None, backend: str = "numba", n_jobs: int | None = None
) -> Any:
    """1 / (1 + exp(-z)), as `scipy.special.expit`. float32 stays float32, and `out` may be `z`."""
    array = _as_floats(z, "z")
    result = _workspace(out, array.shape, array.dtype, array)
    if array.size:
        backends.get(backend).sigmoid(read_only(array).ravel(), result.ravel(), n_jobs)
    return _deliver(result, out)


def softmax(
    Z: ArrayLike, out: np.ndarray | None = None, backend: str = "numba", n_jobs: int | None = None
) -> Any:
    """exp(Z) / sum(exp(Z)) along the last axis, as `scipy.special.softmax(Z, axis=-1)`. `out` may be `Z`."""
    return _along_last_axis(SOFTMAX, Z, out, backend, n_jobs)


def log_softmax(
    Z: ArrayLike, out: np.ndarray | None = None, backend: str = "numba", n_jobs: int | None = None
) -> Any:
    """Z - logsumexp(Z) along the last axis, as `scipy.special.log_softmax(Z, axis=-1)`. `out` may be `Z`."""
    return _along_last_axis(LOG_SOFTMAX, Z, out, backend, n_jobs)


def logsumexp(
    Z: ArrayLike, out: np.ndarray | None = None, backend: str = "numba", n_jobs: int | None = None
) -> Any:
    """log(sum(exp(Z))) along the last axis, as `scipy.special.logsumexp(Z, axis=-1)`."""
    return _along_last_axis(LOGSUMEXP, Z, out, backend, n_jobs)


compile_calls_to(sigmoid, None)
compile_calls_to(softmax, SOFTMAX)
compile_calls_to(log_softmax, LOG_SOFTMAX)
compile_calls_to(logsumexp, LOGSUMEXP)


def prepare(X: Any, n_jobs: int | None = None) -> CheckedMatrix:
    """Convert and check X once, for many calls of `loss_and_gradient` or `sgd_epoch`. X must not change meanwhile."""
    return X if isinstance(X, CheckedMatrix) else CheckedMatrix(X, thread_count(n_jobs))


def loss_and_gradient(
    coef: ArrayLike,
    X: Any,
    y: ArrayLike,
    C: float = math.inf,
    *,
    sample_weight: ArrayLike | None = None,
    out: np.ndarray | None = None,
    backend: str = "numba",
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """Return `sum_i weight_i * log_loss_i + |W|^2 / (2 C)`, and its gradient in the shape of `coef`.

    `coef` is (columns,) for the sigmoid or (columns, classes) for softmax; one more row at its end is an
    unpenalised intercept. `y` holds class numbers from 0. The gradient is written to `out`, if given.
    """
    require(
        "C", C, isinstance(C, int | float | np.number) and C > 0, "a positive number (inf for no penalty)"
    )
    matrix = X if isinstance(X, Matrix) else Matrix(X, thread_count(n_jobs))
    coef, labels, weight = _check_problem(coef, matrix, y, sample_weight, out)
    full, n_columns = coef.reshape(len(coef), -1), matrix.n_columns
    if len(coef) == n_columns:
        full = np.concatenate([full, np.zeros((1, full.shape[1]))])
    loss, gradient = backends.get(backend).loss_and_gradient(
        matrix, labels, weight, full, thread_count(n_jobs)
    )
    if math.isnan(loss):
        matrix.raise_fault()
        raise ValueError("A score overflowed: coef is too large for this X.")
    if math.isfinite(C):
        shrinkage = full[:-1] / C
        loss += float(np.einsum("jk,jk", shrinkage, full[:-1])) / 2
        gradient[:-1] += shrinkage
    return float(loss), _deliver(gradient[: len(coef)].reshape(coef.shape), out)


def sgd_epoch(
    coef: ArrayLike,
    X: Any,
    y: ArrayLike,
    learning_rate: float = 0.01,
    C: float = math.inf,
    *,
    l1_ratio: float = 0.0,
    batch_size: int | None = 1,
    seed: int | None = None,
    sample_weight: ArrayLike | None = None,
    out: np.ndarray | None = None,
    backend: str = "numba",
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """Visit each row once. Return their weighted loss, each before its own step, and the new coefficients.

    `coef` and `y` are as in `loss_and_gradient`, and `C`, `l1_ratio` and `batch_size` as in
    `SGDLogisticRegression`. Rows are shuffled if there is a `seed`. `out=coef` updates in place.
    """
    require_positive("learning_rate", learning_rate)
    matrix = prepare(X, n_jobs)
    coef, labels, weight = _check_problem(coef, matrix, y, sample_weight, out)
    full, n_columns = coef.reshape(len(coef), -1), matrix.n_columns
    has_intercept = len(coef) > n_columns
    options: dict[str, Any] = {"backend": backend, "fit_intercept": has_intercept, "n_jobs": n_jobs}
    options |= {"shuffle": False} if seed is None else {"seed": seed}
    settings = SGDSettings(C, l1_ratio, batch_size, learning_rate, **options)
    if not weight.any():
        return 0.0, _deliver(coef.copy(), out)
    start = State(Tally(), full[:n_columns], full[-1] * has_intercept)
    descent = Descent(settings, start, matrix, labels, weight)
    return descent.run_pass(), _deliver(descent.model()[: len(coef)].reshape(coef.shape), out)


def _as_floats(values: ArrayLike, name: str) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype in _FLOATS:
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or np.ma.is_masked(values):
        what = (
            "masked values"
            if array.dtype.kind in "biuf"
            else f"{type(values).__name__} of dtype {array.dtype}"
        )
        raise TypeError(f"{name} must be a dense array of real numbers, not {what}.")
    return array.astype(np.float32 if array.dtype.char in "ef" else np.float64, copy=False)


def _check_out(out: Any, shape: tuple[int, ...], dtype: Any) -> None:
    if not (
        isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype and out.flags.writeable
    ):
        found = (
            f"shape {out.shape} and dtype {out.dtype}" if isinstance(out, np.ndarray) else type(out).__name__
        )
        raise ValueError(
            f"out must be a writable array of shape {shape} and dtype {np.dtype(dtype)}; it has {found}."
        )


def _workspace(out: np.ndarray | None, shape: tuple[int, ...], dtype: Any, source: np.ndarray) -> np.ndarray:
    """`out` if the kernels can write straight into it, else a new array."""
    if out is None:
        return np.empty(shape, dtype)
    _check_out(out, shape, dtype)
    is_safe = out is source or not np.may_share_memory(out, source)
    return out if is_safe and type(out) is np.ndarray and out.flags.carray else np.empty(shape, dtype)


def _deliver(result: np.ndarray, out: np.ndarray | None) -> Any:
    if out is None:
        return result if result.ndim else result[()]
    if out is not result:
        out[...] = result
    return out


def _along_last_axis(
    kind: int, Z: ArrayLike, out: np.ndarray | None, backend: str, n_jobs: int | None
) -> Any:
    array = _as_floats(Z, "Z")
    result = _workspace(out, array.shape[:-1] if kind == LOGSUMEXP else array.shape, array.dtype, array)
    if array.size:
        rows = read_only(array).reshape(-1, array.shape[-1] if array.ndim else 1)
        backends.get(backend).softmax(kind, rows, result.reshape(len(rows), -1), n_jobs)
    else:
        result[...] = -np.inf  # the logarithm of an empty sum
    return _deliver(result, out)


def _check_problem(
    coef: ArrayLike, matrix: Matrix, y: ArrayLike, sample_weight: Any, out: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    coef = np.require(_as_floats(coef, "coef"), np.float64, ["C", "A", "W"])
    d = matrix.n_columns
    if coef.ndim not in (1, 2) or len(coef) not in (d, d + 1) or coef.size == 0:
        raise ValueError(
            f"coef must have shape ({d},) or ({d}, classes) for the {d} columns of X, or one more row for an "
            f"intercept, but has {coef.shape}."
        )
    if not np.isfinite(coef).all():
        raise ValueError(f"coef contains NaN or infinity at {np.argwhere(~np.isfinite(coef))[0].tolist()}.")
    if out is not None:
        _check_out(out, coef.shape, np.float64)
    n_classes, numbers = max(2, coef.size // len(coef)), check_labels(y, matrix.n_rows)
    if not (numbers.dtype.kind in "biu" and 0 <= numbers.min() <= numbers.max() < n_classes):
        for row in np.flatnonzero(~np.isin(numbers, np.arange(n_classes)))[:1]:
            raise ValueError(
                f"y must hold class numbers from 0 to {n_classes - 1}, as coef has shape {coef.shape}, but is "
                f"{numbers.item(row)!r} at row {row}. np.unique(y, return_inverse=True)[1] gives them."
            )
    return coef, numbers.astype(np.int32), check_sample_weight(sample_weight, matrix.n_rows)
