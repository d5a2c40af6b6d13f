"""The one home of compile flags and cache policy.

Every compiled function must live in this folder: the cache is keyed on the folder's sources.
"""

import contextlib
import hashlib
import os
import pickle
import signal
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# "contract" allows fused multiply-add. The other fast-math flags would hide NaN and infinity.
# Without Numba's runtime (`_nrt`) no reference counts remain in any loop and cached code loads sooner;
# the price is that kernels cannot allocate or return arrays, so callers pass outputs and scratch space.
_FLAGS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
# Helpers are never called from Python, and building their wrappers is a third of the compile time.
_INLINE_FLAGS = {**_FLAGS, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):  # a child forked while another thread compiles would wait for it forever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def _sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


class _KernelFiles(caching.CompileResultCacheImpl):
    # Beside the package comes last: pip leaves those files behind, and their folder then hides an editable install.
    _locator_classes = (
        caching.UserProvidedCacheLocator,
        caching.UserWideCacheLocator,
        caching.InTreeCacheLocator,
    )


class _KernelCache(caching.FunctionCache):
    """One file per signature, named by a hash of every kernel's source.

    Numba's own cache misses changes to callees in other files, and its shared index can be
    corrupted by two first runs. A file that cannot be read or written here is only a miss.
    """

    _impl_class = _KernelFiles

    def _path(self, signature: Any, codegen: Any) -> str:
        settings = (numba.__version__, numba.config.BOUNDSCHECK, _sources_digest())
        key = repr((settings, [str(kind) for kind in signature], codegen.magic_tuple()))
        name = f"{self._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"
        return os.path.join(self.cache_path, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = Path(self._path(signature, context.codegen())).read_bytes()
            checksum, payload = stored[:32], stored[32:]
            if checksum == hashlib.sha256(payload).digest():  # damaged machine code would crash
                return self._impl.rebuild(context, pickle.loads(payload))
        except OSError:
            pass
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = dumps(self._impl.reduce(compiled))
        with contextlib.suppress(OSError):
            self._impl.locator.ensure_cache_path()
            with self._cache_file._open_for_write(self._path(signature, compiled.codegen)) as file:
                file.write(hashlib.sha256(payload).digest() + payload)


def _interruptibly(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """LLVM's callbacks discard a KeyboardInterrupt that is raised inside them, so raise it again."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        return compile_for(signature)
    interrupts = []

    def note(number: int, frame: Any) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        return compile_for(signature)
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt from None


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_FLAGS)(function)
    dispatcher.compile = partial(_interruptibly, dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, register_jitable(**_INLINE_FLAGS)(function))


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper whose body depends on its argument types.

    `choose` receives the Numba types, at compile time, and returns the function to inline.
    """

    def helper(*arguments: Any) -> Any:
        raise TypeError(f"{choose.__name__} can only be called from a kernel")

    helper.__name__, helper.__doc__ = choose.__name__, choose.__doc__
    overload(helper, jit_options=_INLINE_FLAGS, strict=False)(choose)
    return helper
