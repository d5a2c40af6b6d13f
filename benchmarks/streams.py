"""partial_fit on hashed rows against scikit-learn's SGDClassifier: python -m benchmarks.streams."""

import itertools
from typing import Any

import click
import numpy as np
from sklearn.linear_model import SGDClassifier
from tabulate import tabulate

import fastlr
from benchmarks import environment
from benchmarks.timing import timed
from fastlr.datasets import make_sparse_problem

HEADERS = ("classes", "rows in a chunk", "partial_fit", "with predict", "accuracy", "scikit-learn's")
_ENTRIES_PER_ROW = 30


def run(model: Any, chunks: list[tuple[Any, np.ndarray]], n_classes: int) -> tuple[float, float, float]:
    """Mean seconds to learn a chunk and to predict the next, and the share of those predictions that are right."""
    learning = predicting = right = 0.0
    for chunk, (X, y) in itertools.pairwise(chunks):
        learning += timed(model.partial_fit, *chunk, np.arange(n_classes))[0]
        seconds, predicted = timed(model.predict, X)
        predicting, right = predicting + seconds, right + np.mean(predicted == y)
    calls = len(chunks) - 1
    return learning / calls, predicting / calls, right / calls


def compare(X: Any, y: np.ndarray, n_classes: int, size: int, calls: int) -> list[Any]:
    starts = range(0, len(y), size)[: calls + 1]
    chunks = [(X[start : start + size], y[start : start + size]) for start in starts]
    run(fastlr.SGDLogisticRegression(), chunks[:3], n_classes)  # compiles
    ours = run(fastlr.SGDLogisticRegression(), chunks, n_classes)
    theirs = run(SGDClassifier("log_loss", alpha=1 / starts[-1], n_jobs=-1), chunks, n_classes)
    times = ((sum(ours[:count]), sum(theirs[:count])) for count in (1, 2))
    cells = [f"{1000 * own:.3g} ms, {other / own:.1f}x" for own, other in times]
    return [n_classes, size, *cells, f"{ours[2]:.1%}", f"{theirs[2]:.1%}"]


@click.command()
@click.option("--columns", type=click.IntRange(1), default=2**20, show_default=True)
@click.option("--rows", type=click.IntRange(20_000), default=200_000, show_default=True)
@click.option("--calls", type=click.IntRange(1), default=100, show_default=True, help="The most in a stream.")
@click.option("--classes", type=click.IntRange(2), multiple=True, default=(2, 20), show_default=True)
def main(columns: int, rows: int, calls: int, classes: tuple[int, ...]) -> None:
    """Both sides have C=1 for the whole stream, and predict each chunk before they learn it."""
    click.echo(environment.describe())
    table = []
    for n_classes in classes:
        X, y = make_sparse_problem(rows, columns, _ENTRIES_PER_ROW, n_classes)
        table += [compare(X, y, n_classes, size, calls) for size in (1, 100, 10_000)]
    click.echo(tabulate(table, HEADERS))


if __name__ == "__main__":
    main()
