"""The backends as test parameters. Cython's are skipped where it was not built; CI asserts that it was."""

from importlib.util import find_spec

import pytest

needs_cython = pytest.mark.skipif(
    find_spec("fastlr.backends._compiled") is None,
    reason="the Cython extension is not built: pip install -e .",
)
OTHER_BACKENDS = [pytest.param("cython", marks=needs_cython), "numpy"]
BACKENDS = ["numba", *OTHER_BACKENDS]
