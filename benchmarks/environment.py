"""The versions, hardware and threads that a figure was measured with."""

import contextlib
import os
import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from cpuinfo import get_cpu_info
from threadpoolctl import threadpool_info

import fastlr
from fastlr.threads import thread_count

FOUNDATIONS = ("numpy", "scipy", "numba", "scikit-learn")
SPEED_VARIABLES = ("OMP_", "OPENBLAS_", "MKL_", "NUMBA_CPU_")  # prefixes of settings that change timings


def describe(packages: Iterable[str] = ()) -> dict[str, Any]:
    """Return this machine and the installed versions of `packages`, ready for JSON."""
    versions = {"python": platform.python_version(), "fastlr": fastlr.__version__}
    for package in (*FOUNDATIONS, *packages):
        with contextlib.suppress(PackageNotFoundError):
            versions[package] = version(package)
    import_module("scipy.linalg")  # only loaded libraries are found
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": get_cpu_info().get("brand_raw", platform.machine()),
        "threads": thread_count(),
        "blas": [
            {key: pool.get(key) for key in ("internal_api", "version", "architecture", "num_threads")}
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ],
        "variables": {name: value for name, value in os.environ.items() if name.startswith(SPEED_VARIABLES)},
        "versions": versions,
    }
