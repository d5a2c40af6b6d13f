"""How a fit's time and memory grow with X, and how near its passes are to the speed of memory."""

import tracemalloc
from functools import partial
from typing import Any

import click
import numpy as np
import scipy.sparse as sp
from tabulate import tabulate

import fastlr
from benchmarks import datasets
from benchmarks.timing import best_of
from fastlr import threads
from fastlr.data.matrix import CheckedMatrix
from fastlr.datasets import make_sparse_problem
from fastlr.objectives.memory import MemoryLoss

_COLUMNS, _ENTRIES_PER_ROW = 1_000_000, 50


def growth(millions: tuple[float, ...]) -> str:
    """Fit the first rows of one synthetic matrix, for each number of non-zeros."""
    whole, y = make_sparse_problem(int(1.1e6 * max(millions) / _ENTRIES_PER_ROW), _COLUMNS, _ENTRIES_PER_ROW)
    rows = []
    for size in sorted(millions):
        n_rows = int(whole.indptr.searchsorted(int(1e6 * size)))
        end = whole.indptr[n_rows]
        X = sp.csr_array(
            (whole.data[:end], whole.indices[:end], whole.indptr[: n_rows + 1]), (n_rows, _COLUMNS)
        )
        model = fastlr.LogisticRegression().fit(X, y[:n_rows])
        tracemalloc.start()
        model.fit(X, y[:n_rows])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = best_of(partial(model.fit, X, y[:n_rows]), 2)
        sizes = [f"{count / 1e6:,.0f} MB" for count in (X.data.nbytes + X.indices.nbytes, peak)]
        rows.append(
            [f"{size:g}M", f"{seconds:.2f} s", f"{1e9 * seconds / end:.1f} ns", model.n_iter_[0], *sizes]
        )
    return tabulate(rows, ["Non-zeros", "Fit", "For each", "Epochs", "X", "Peak allocated"], "github")


def bandwidth(n_bytes: int) -> float:
    """Bytes a second that all threads together can read from memory."""
    parts = np.array_split(np.ones(n_bytes // 8), threads.thread_count())
    return n_bytes / best_of(partial(threads.run, np.max, parts), 5)


def _passes(source: str, speed: float) -> list[Any]:
    X, y = datasets.load(source)
    model = fastlr.LogisticRegression().fit(X, y).fit(X, y)
    n_threads = threads.thread_count()
    matrix = CheckedMatrix(X, n_threads)
    loss = MemoryLoss(matrix, y.astype(np.int32), np.ones(len(y)), len(model.classes_), n_threads)
    coef = np.ascontiguousarray(np.vstack([model.coef_.T, model.intercept_]))
    n_bytes = (
        matrix.nbytes if matrix.is_dense else sum(part.nbytes for part in matrix.rows if part is not None)
    )
    floor = n_bytes / speed
    epochs = np.diff([step.seconds for step in model.history_ if step.solver == "dual"])
    times = [best_of(partial(loss.value_and_gradient, coef), 5), np.median(epochs) if len(epochs) else None]
    cells = [
        f"{1e3 * seconds:.1f} ms ({seconds / floor:.1f}x)" if seconds else "not used" for seconds in times
    ]
    return [source, f"{n_bytes / 1e6:.0f} MB", f"{1e3 * floor:.1f} ms", *cells]


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
@click.option("--millions", type=float, multiple=True, default=(10, 100), help="Non-zeros; may be repeated.")
@click.option("--megabytes", default=1000, show_default=True, help="To read when measuring memory's speed.")
def main(sources: tuple[str, ...], millions: tuple[float, ...], megabytes: int) -> None:
    speed = bandwidth(megabytes * 10**6)
    print(f"Memory is read at {speed / 1e9:.0f} GB/s on {threads.thread_count()} threads.\n")
    rows = [_passes(source, speed) for source in sources or ["synthetic"]]
    print(tabulate(rows, ["Set", "Read", "Floor", "Gradient pass", "Dual epoch"], "github"), end="\n\n")
    print(growth(millions))


if __name__ == "__main__":
    main()
