"""Whole new processes that import a library, load data and fit it once."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.timing import best_of

SOURCES = ("synthetic", "iris")
PROGRAM = """
import sys, numpy, scipy.sparse
from {library} import LogisticRegression
a = numpy.load(sys.argv[1])
X = a["X"] if "X" in a else scipy.sparse.csr_matrix((a["data"], a["indices"], a["indptr"]), tuple(a["shape"]))
LogisticRegression().fit(X, a["y"])
"""


@dataclass(frozen=True)
class ColdStart:
    """Seconds for each process. The first two differ by the time spent compiling."""

    source: str
    empty_cache: float
    warm_cache: float
    scikit_learn: float  # at its defaults, wherever that ends


def measure(source: str, repeats: int) -> ColdStart:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        datasets.save(data, *datasets.load(source))
        variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}

        def seconds(library: str, repeats: int) -> float:
            command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(library=library), str(data)]
            return best_of(partial(subprocess.run, command, env=variables, check=True), repeats)

        return ColdStart(
            source, seconds("fastlr", 1), seconds("fastlr", repeats), seconds("sklearn.linear_model", repeats)
        )
