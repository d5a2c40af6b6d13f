"""Add up a function's results over the Dask workers that hold some blocks, with one task a worker.

Tasks are pinned, so blocks never move. When a worker is lost, Dask recomputes its blocks elsewhere, the
blocks are grouped anew by where they now are, and the round is repeated.
"""

import asyncio
import contextlib
import logging
import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from functools import reduce
from typing import Any

from fastlr import threads

try:
    import dask
    import dask.array
    import distributed
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
    from dask.sizeof import sizeof
    from dask.task_spec import DataNode, Task, TaskRef
except ImportError as error:
    raise ImportError('This needs Dask. In the fastlr folder, run: pip install ".[dask]"') from error

_FAN_IN = 8  # results that one worker, or the client, adds up: fewer need more hops, and less memory
_WATCH_SECONDS = 0.5  # between checks that a slow round's workers are alive
_CONNECT_SECONDS = 10
_MOST_ATTEMPTS = 4  # a round that loses a worker this often is probably what kills them
_LOST_FOR_GOOD = (
    "A block of the data was lost and cannot be computed again. Scattered blocks die with their worker: "
    "build the arrays from tasks, such as reading files."
)
log = logging.getLogger("fastlr.rounds")

Block = list[Any]  # its parts: futures on a cluster, else values. The first part is the one that stays put.
Settle = Callable[[dict[int, Block], int], Any]


@contextlib.contextmanager
def connect(address: str) -> Iterator[None]:
    """Make the cluster whose scheduler is at `address` the current one."""
    with distributed.Client(address, timeout=_CONNECT_SECONDS) as client:
        if not client.nthreads():
            warnings.warn(f"The scheduler at {address} has no workers yet. Waiting for one.", stacklevel=1)
        yield


def active_client() -> Any:
    """The current `distributed.Client`, or None."""
    try:
        client = distributed.get_client()
    except ValueError:
        return None
    with contextlib.suppress(ValueError, KeyError):  # a fit inside a task must free its worker's thread
        distributed.get_worker()
        distributed.secede()
    return client


def persist(*collections: Any) -> Sequence[Any]:
    """Start computing the collections where they will stay: on the cluster if there is one, else here."""
    client = active_client()
    return client.persist(list(collections)) if client else dask.persist(*collections)


def blocks_of(*persisted: Any) -> dict[int, Block]:
    """For each block of rows, the parts that these persisted arrays have there, from left to right."""
    graph = {key: part for array in persisted for key, part in array.dask.items()}
    rows = zip(*(array.__dask_keys__() for array in persisted), strict=True)
    return {index: [graph[key] for key in dask.core.flatten(row)] for index, row in enumerate(rows)}


def _add(left: Any, right: Any) -> Any:
    if left is None:
        return None
    if isinstance(left, dict):
        return left | right
    if isinstance(left, tuple | list):
        return type(left)(map(_add, left, right))
    return left + right


def add_up(results: Iterable[Any]) -> Any:
    """Add numbers and arrays, also inside tuples and lists. Dicts are merged, and None stays None."""
    return reduce(_add, results)


def _add_arguments(*results: Any) -> Any:
    return add_up(results)


def _visit(task: Callable[..., Any], resident: Any, held: Any, rest: tuple[Any, ...]) -> Any:
    with threads.single_threaded_blas():
        return task(resident, held, *rest)


class _WorkerLostError(Exception):
    pass


class Crew:
    """Each worker's blocks, by number, become one resident: `settle(blocks, n_threads)`.

    A resident may cache what it likes, but is built again when a worker is lost. With no client, this process
    is the only worker.
    """

    def __init__(self, blocks: dict[int, Block], settle: Settle, n_jobs: int | None = None) -> None:
        self._blocks, self._settle, self._n_jobs = blocks, settle, n_jobs
        self._client = active_client()
        self.is_remote = self._client is not None
        self._residents: dict[str, Any] = {}
        self._held: tuple[Any, Any] | None = None  # a value, and its future
        if self.is_remote:
            self._regroup()
        else:
            self._resident = settle(blocks, threads.thread_count(n_jobs))
        self.n_threads = min(sum(self._client.nthreads().values()), len(blocks)) if self.is_remote else 1

    def total(self, task: Callable[..., Any], held: Any = None, *rest: Any) -> Any:
        """One round: add up `task(resident, held, *rest)` over the workers.

        `held` is sent only if it is not the same object as in the last round, so it must never be changed.
        """
        if not self.is_remote:
            return _visit(task, self._resident, held, rest)
        for _ in range(_MOST_ATTEMPTS):
            try:
                return self._round(task, held, *rest)
            except (_WorkerLostError, futures.CancelledError):
                self._regroup()
        raise OSError(
            f"Workers died {_MOST_ATTEMPTS} times in a row. They may be short of memory: see their logs."
        )

    def _holders(self) -> list[list[str]]:
        """Wait for the blocks, and return the workers that have each."""
        parts = [part for block in self._blocks.values() for part in block]
        while True:
            with contextlib.suppress(TimeoutError, futures.CancelledError):
                distributed.wait(parts, _WATCH_SECONDS)
            for part in parts:
                if part.status == "error":
                    part.result()
                if part.status == "cancelled":
                    raise OSError(_LOST_FOR_GOOD)
            holders = self._client.who_has(parts)
            if all(holders.get(part.key) for part in parts):
                return [sorted(holders[block[0].key]) for block in self._blocks.values()]
            time.sleep(_WATCH_SECONDS / 10)  # the client hears of a loss later than the scheduler

    def _regroup(self) -> None:
        self._residents, self._held = {}, None
        groups: dict[str, dict[int, Block]] = defaultdict(dict)
        for index, holders in zip(self._blocks, self._holders(), strict=True):
            least_loaded = min(holders, key=lambda worker: len(groups.get(worker, ())))
            groups[least_loaded][index] = self._blocks[index]
        n_threads = self._client.nthreads()
        for worker, blocks in groups.items():
            arguments = (self._settle, blocks, self._n_jobs or n_threads.get(worker, 1))
            self._residents[worker] = self._client.submit(_settle, *arguments, workers=[worker], pure=False)

    def _round(self, task: Callable[..., Any], held: Any, *rest: Any) -> Any:
        name, started = uuid.uuid4().hex, time.perf_counter()
        graph: dict[Any, Any] = {}
        pins: dict[Any, list[str]] = {}

        def place(node: Any, worker: str) -> Any:
            graph[node.key], pins[node.key] = node, [worker]
            return TaskRef(node.key)

        # Arguments are tasks of their own: they cross the scheduler once, and workers copy them from each other.
        first, held_key = next(iter(self._residents)), f"fastlr-held-{name}"
        is_new = self._held is None or self._held[0] is not held
        held_there = place(DataNode(held_key, held), first) if is_new else self._held[1]  # type: ignore[index]
        rest_there = place(DataNode(f"fastlr-rest-{name}", rest), first)
        results = [
            place(
                Task((f"fastlr-pass-{name}", index), _visit, task, resident, held_there, rest_there), worker
            )
            for index, (worker, resident) in enumerate(self._residents.items())
        ]
        while len(results) > _FAN_IN:
            groups = [results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN)]
            results = [
                place(Task((f"fastlr-sum-{name}", len(graph)), _add_arguments, *group), pins[group[0].key][0])
                for group in groups
            ]
        layer = MaterializedLayer(graph, annotations={"workers": pins.get})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            keys = [result.key for result in results] + [held_key] * is_new
            pending = self._client.get(HighLevelGraph({name: layer}, {name: set()}), keys, sync=False)
        if is_new:
            self._held = held, pending.pop()
        total = add_up(self._gather(pending))
        if log.isEnabledFor(logging.DEBUG):
            sizes = sizeof(rest) + is_new * sizeof(held), sizeof(total)
            log.debug("%.3f s, %d bytes to each worker, %d from each", time.perf_counter() - started, *sizes)
        return total

    def _gather(self, pending: list[Any]) -> list[Any]:
        """`Client.gather`, which alone would wait for ever on a task that is pinned to a dead worker."""

        async def gather() -> Any:
            return await self._client.gather(pending, asynchronous=True)

        outcome = asyncio.run_coroutine_threadsafe(gather(), self._client.loop.asyncio_loop)
        try:
            while not futures.wait([outcome], _WATCH_SECONDS).done:
                if outcome.cancelled() or not self._residents.keys() <= self._client.nthreads().keys():
                    raise _WorkerLostError
            return outcome.result()
        finally:
            if not outcome.done():
                self._client.cancel(pending)


def _settle(settle: Settle, blocks: dict[int, Block], n_jobs: int) -> Any:
    return settle(blocks, threads.thread_count(n_jobs))
