"""Clocks: the best of several calls, and calls in a child process that may crash or run too long."""

import logging
import math
import multiprocessing
import os
import time
import timeit
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Self

PREPARATION_CAP = 300.0  # seconds for imports and compiling; only a hung library should meet it


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def best_of(work: Callable[[], Any], repeats: int = 3) -> float:
    """Return the seconds of the fastest of several calls."""
    return min(timed(work)[0] for _ in range(repeats))


def seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    """The best of several timings, each of enough calls to last 20 ms; of one, if a call takes over a second."""
    once = timeit.timeit(call, number=1)
    number = math.ceil(0.02 / once)
    return min(once, min(timeit.repeat(call, number=number, repeat=1 if once > 1 else repeats)) / number)


def _serve(parent: Connection, prepare: Callable[[], Callable[..., Any]]) -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # native solvers print their progress
    try:
        work = prepare()
        parent.send(None)
        while True:
            seconds, result = timed(work, *parent.recv())
            parent.send(seconds)  # first, so that sending a large result does not count against the cap
            parent.send(result)
            del result
    except EOFError:
        pass
    except Exception as error:
        parent.send(ChildProcessError(f"{type(error).__name__}: {error}"))


class CappedProcess:
    """Times calls of `prepare()`'s result in a new process, which is replaced after a cap or a crash."""

    def __init__(self, prepare: Callable[[], Callable[..., Any]], start_method: str = "spawn") -> None:
        """A "fork" starts far sooner and shares the data, but inherits thread pools and libraries."""
        self._prepare, self._start_method = prepare, start_method
        self._child: BaseProcess | None = None

    def timed(self, *arguments: Any, cap: float) -> tuple[float, Any]:
        """Return seconds and result. Raise TimeoutError after `cap` seconds, ChildProcessError on failure."""
        try:
            if self._child is None:
                self._start()
            self._pipe.send(arguments)
            if self._pipe.poll(cap):
                return self._receive(), self._receive()
        except (EOFError, ConnectionError):
            raise ChildProcessError(f"the process died with exit code {self.close()}") from None
        except BaseException:
            self.close()
            raise
        self.close()
        raise TimeoutError(f"no result in {cap:g} s")

    def _start(self) -> None:
        context: Any = multiprocessing.get_context(self._start_method)
        self._pipe, far_end = context.Pipe()
        child = context.Process(target=_serve, args=(far_end, self._prepare), daemon=True)
        child.start()
        self._child = child
        far_end.close()
        if not self._pipe.poll(PREPARATION_CAP):
            raise ChildProcessError(f"not ready after {PREPARATION_CAP:g} s")
        self._receive()

    def _receive(self) -> Any:
        message = self._pipe.recv()
        if isinstance(message, ChildProcessError):
            raise message
        return message

    def close(self) -> int | None:
        """End the process, if there is one, and return its exit code."""
        child, self._child = self._child, None
        if child is None:
            return None
        child.kill()
        child.join()
        self._pipe.close()
        return child.exitcode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
