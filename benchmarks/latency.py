"""Predictions and tiny fits on named sets or your own files, beside scikit-learn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
from sklearn.linear_model import LogisticRegression
from tabulate import tabulate

import fastlr
from benchmarks import datasets
from benchmarks.timing import seconds

_TINY_ENTRIES = 100_000
_REPEATS = 15  # on a virtual machine, the first calls pay heavily for touching new memory


def _compare(ours: Callable[[], Any], theirs: Callable[[], Any]) -> str:
    ours()  # compiles
    own = seconds(ours, _REPEATS)
    return f"{1000 * own:.3g} ms, {seconds(theirs, _REPEATS) / own:.1f}x"


def _row(source: str) -> list[str]:
    X, y = datasets.load(source)
    model, rival = fastlr.LogisticRegression().fit(X, y), LogisticRegression(solver="newton-cholesky")
    twin = model.to_sklearn()
    cells = [
        _compare(partial(model.predict_proba, rows), partial(twin.predict_proba, rows)) for rows in (X, X[:1])
    ]
    is_tiny = X.size <= _TINY_ENTRIES
    return [source, *cells, _compare(partial(model.fit, X, y), partial(rival.fit, X, y)) if is_tiny else ""]


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
def main(sources: tuple[str, ...]) -> None:
    rows = [_row(source) for source in sources or ("iris", "breast_cancer", "synthetic")]
    print(tabulate(rows, ["Set", "predict_proba", "On one row", "Fit, against newton-cholesky"], "github"))


if __name__ == "__main__":
    main()
