"""`fastlr demo`: two fits that need no download."""

import time
from typing import Any

import click

_HELD_OUT_EVERY = 5
_COLUMNS_PER_ROW, _ENTRIES_PER_ROW = 2, 50


def _fit_and_show(title: str, X: Any, y: Any) -> None:
    import numpy as np

    from fastlr import LogisticRegression

    held_out = np.arange(len(y)) % _HELD_OUT_EVERY == 0
    X_train, y_train = X[~held_out], y[~held_out]
    click.echo(f"{title}: {len(y_train):,} rows x {X.shape[1]:,} columns, {X_train.size:,} stored values")
    for label in ("first fit (loads the kernels, compiling them once)", "second fit"):
        started = time.perf_counter()
        model = LogisticRegression().fit(X_train, y_train)
        click.echo(f"  {label + ':':52} {time.perf_counter() - started:.3f} s")
    click.echo(f"  {'solver:':52} {model.solver_}, {model.n_iter_[0]} iterations")
    click.echo(f"  {'gap to the optimum:':52} {model.gap_:.1e}")
    click.echo(f"  {'held-out accuracy:':52} {model.score(X[held_out], y[held_out]):.1%}\n")


@click.command()
@click.option(
    "--rows",
    type=click.IntRange(100, 20_000_000),
    default=500_000,
    show_default=True,
    help="Rows to generate.",
)
def demo(rows: int) -> None:
    """Fit a large synthetic sparse problem, then a real table."""
    from sklearn.datasets import load_breast_cancer

    from fastlr.datasets import make_sparse_problem

    click.echo("Generating text-like data...")
    _fit_and_show("Synthetic text", *make_sparse_problem(rows, _COLUMNS_PER_ROW * rows, _ENTRIES_PER_ROW))
    _fit_and_show("Breast cancer (Wisconsin), unscaled", *load_breast_cancer(return_X_y=True))
