"""Run GIL-free kernels on every core, with results in a fixed order.

Numba's `prange` is avoided: one of its back ends dies after a fork, another when two threads call it.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 256  # the pool only starts the threads that are needed


class _Shared:
    """What the fits of one process share. A forked child inherits no threads, so it starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="fastlr")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_threads: list[int] = []


# The errors of each `run` call that the current thread is working for, outermost first.
_abandoned: ContextVar[tuple[list[BaseException], ...]] = ContextVar("abandoned", default=())
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


@cache
def _core_count() -> int:
    from joblib import cpu_count  # knows about affinity masks and container quotas; slow to import

    return int(cpu_count())


def thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs`: None means OMP_NUM_THREADS if set (as in joblib workers), else every core."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        n_jobs = int(limit) if limit.isdecimal() and int(limit) > 0 else -1
    elif not isinstance(n_jobs, int | Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return min(int(n_jobs) if n_jobs > 0 else max(1, _core_count() + 1 + n_jobs), MAX_THREADS)


def checkpoint() -> None:
    """End this thread's task if the call that started it has failed or was interrupted."""
    if any(_abandoned.get()):
        raise CancelledError


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `[task(item) for item in items]`, with one thread for each item."""
    if len(items) == 1:
        return [task(items[0])]
    checkpoint()
    errors: list[BaseException] = []
    lineage = (*_abandoned.get(), errors)
    results: dict[int, Result] = {}

    def work(index: int) -> None:
        token = _abandoned.set(lineage)
        try:
            results[index] = task(items[index])
        except BaseException as error:
            errors.append(error)
        finally:
            _abandoned.reset(token)

    futures: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # the pool closes when the main thread ends
            for index in range(1, len(items)):
                futures.append(_shared.pool.submit(work, index))
        for index in (0, *range(1 + len(futures), len(items)))[: len(items)]:
            work(index)
        for index, future in enumerate(futures, 1):
            # Doing a task that nobody has started means that nested calls cannot starve the pool.
            work(index) if future.cancel() else future.result()
    except BaseException as interrupt:
        errors.insert(0, interrupt)
        wait([future for future in futures if not future.cancel()])
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def run_each(task: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """Return `[task(item) for item in items]`, with `n_threads` threads taking items as they come free."""
    pending = iter(range(len(items)))
    results: dict[int, Result] = {}

    def work(_: int) -> None:
        for index in pending:
            checkpoint()
            results[index] = task(items[index])

    run(work, range(min(n_threads, len(items))))
    return [results[index] for index in range(len(items))]


def split(length: int, n_threads: int, least: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut [0, length) into at most `n_threads` ranges of `least` or more, at multiples of `multiple`."""
    count = max(1, min(n_threads, length // max(least, 1)))
    return list(pairwise([*(length * part // count // multiple * multiple for part in range(count)), length]))


@cache
def _blas() -> list[Any]:
    import_module("scipy.linalg")  # it brings its own BLAS, and only loaded libraries are found
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread, so that its idle workers do not spin on our cores."""
    with _shared.lock:
        if _shared.blas_users == 0:
            _shared.blas_threads = [library.get_num_threads() for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if _shared.blas_users == 0:
                for library, count in zip(_blas(), _shared.blas_threads, strict=True):
                    library.set_num_threads(count)
