"""The compile cache, on a copy of jit.py beside two small kernels, in fresh processes."""

import os
import shutil
import subprocess
import sys

import pytest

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
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    script = "from caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"
    output = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, env=environment)
    return tuple(map(int, output.split()))


def test_cache_is_reused_but_never_stale_or_trusted_when_damaged(folder):
    assert answer_and_hits(folder) == (1, 0)
    assert answer_and_hits(folder) == (1, 1)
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
