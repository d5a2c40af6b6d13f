"""The compile cache, on a copy of jit.py beside two small kernels, in fresh processes."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from fastlr.kernels import jit

CALLEE = "from jit import inline\n@inline\ndef answer():\n    return {}\n"
CALLER = "from jit import kernel\nfrom callee import answer\n@kernel\ndef ask():\n    return answer()\n"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path


def answer_and_hits(folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "HOME": str(folder)} | variables
    script = "from caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"
    output = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, env=environment)
    return tuple(map(int, output.split()))


def test_cache_is_reused_but_never_stale_or_trusted_when_damaged(folder):
    assert answer_and_hits(folder) == (1, 0)
    assert answer_and_hits(folder) == (1, 1)
    assert not (folder / "__pycache__").exists()  # uninstalling must leave nothing in the package's place
    (folder / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_hits(folder) == (2, 0)
    for path in folder.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert answer_and_hits(folder) == (2, 0)


def test_kernels_run_with_nowhere_to_write(folder):
    blocked = folder / "__pycache__"
    blocked.write_text("a file, so that not even root can make a folder here")
    assert answer_and_hits(folder, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (1, 0)
    assert not list(folder.rglob("*.nbc"))


def test_an_interrupt_that_compiling_swallows_is_raised_again():
    def swallow(signature):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt):
        jit._interruptibly(swallow, None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    holding = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            holding.set()
            time.sleep(0.3)

    threading.Thread(target=compile_slowly).start()
    holding.wait()
    child = multiprocessing.get_context("fork").Process(target=global_compiler_lock.acquire, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
