"""A few epochs of SGDLogisticRegression against scikit-learn's SGDClassifier: python -m benchmarks.sgd."""

from functools import partial
from typing import Any

import click
import numpy as np
from sklearn.linear_model import SGDClassifier
from tabulate import tabulate

import fastlr
from benchmarks import datasets, environment
from benchmarks.scoring import objective
from benchmarks.timing import timed

HEADERS = ("data", "C", "fastlr s", "above optimum", "scikit-learn s", "above optimum", "speed-up")


def one_vs_rest_objective(coef: np.ndarray, intercept: np.ndarray, X: Any, y: np.ndarray, C: float) -> float:
    """What SGDClassifier minimises for more than two classes."""
    return sum(objective(coef[k], intercept[k], X, y == k, C) for k in range(len(coef)))


def compare(source: str, C: float, epochs: int, seeds: int) -> list[Any]:
    """Each side's best time over the seeds, and its mean distance from the optimum of its own objective."""
    X, y = datasets.load(source)
    ours = partial(fastlr.SGDLogisticRegression, C)
    theirs = partial(SGDClassifier, "log_loss", alpha=1 / (C * len(y)), n_jobs=-1)
    ours(max_iter=1, tol=None).fit(X, y)  # compiles
    row: list[Any] = []
    for make, multi_class in ((ours, "auto"), (theirs, "ovr" if y.max() > 1 else "auto")):
        score = one_vs_rest_objective if multi_class == "ovr" else objective
        best = fastlr.LogisticRegression(C, multi_class=multi_class, tol=1e-6).fit(X, y)
        runs = [timed(make(max_iter=epochs, tol=None, random_state=seed).fit, X, y) for seed in range(seeds)]
        reached = np.mean([score(model.coef_, model.intercept_, X, y, C) for _, model in runs])
        gap = reached / score(best.coef_, best.intercept_, X, y, C) - 1
        row += [min(seconds for seconds, _ in runs), f"{100 * gap:.2g}%"]
    return [source, C, *row, f"{row[2] / row[0]:.1f}x"]


@click.command()
@click.argument("sources", nargs=-1)
@click.option("-C", "C", type=click.FloatRange(0, 1e6, min_open=True), default=1.0, show_default=True)
@click.option("--epochs", type=click.IntRange(1), default=5, show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each side.")
def main(sources: tuple[str, ...], C: float, epochs: int, seeds: int) -> None:
    """SOURCES are names of sets, or .npz or LIBSVM files. The default is the two synthetic sets."""
    click.echo(environment.describe())
    rows = [compare(source, C, epochs, seeds) for source in sources or datasets.SYNTHETIC]
    click.echo(tabulate(rows, HEADERS, floatfmt=".3g"))


if __name__ == "__main__":
    main()
