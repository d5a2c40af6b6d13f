"""Time a fit and its printed table of standard errors against statsmodels: `python -m benchmarks.summary`."""

import json
from functools import partial
from typing import Any

import click
import numpy as np
from statsmodels.discrete.discrete_model import Logit
from tabulate import tabulate

import fastlr
from benchmarks import environment
from benchmarks.timing import timed

WARM_UP_ROWS = 2000
# Each peer's options for the model and for its fit. L-BFGS is its fastest method, and the rank check is optional.
PEERS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "defaults": ({}, {}),
    "L-BFGS, no rank check": ({"check_rank": False}, {"method": "lbfgs"}),
}


def make_data(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Independent columns of unit variance, the easiest kind for L-BFGS, and labels from a logistic model."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(size=n_columns) * 2 / n_columns**0.5
    return X, (scores + rng.logistic(size=n_rows) > 0.5).astype(int)


def run_fastlr(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    table = fastlr.summary(fastlr.LogisticRegression(C=np.inf).fit(X, y), X, y)
    str(table)
    return np.array([table.coef, table.std_err])


def run_statsmodels(peer: str, design: np.ndarray, y: np.ndarray) -> np.ndarray:
    model_options, fit_options = PEERS[peer]
    result = Logit(y, design, **model_options).fit(disp=False, **fit_options)
    str(result.summary())
    return np.array([result.params, result.bse])


@click.command()
@click.option("--rows", type=click.IntRange(WARM_UP_ROWS), default=1_000_000, show_default=True)
@click.option("--columns", type=click.IntRange(1, 200), default=50, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Best of this many.")
def main(rows: int, columns: int, repeats: int) -> None:
    """Print each library's seconds, and how far its coefficients and standard errors are from fastlr's."""
    X, y = make_data(rows, columns)
    design = np.column_stack([np.ones(rows), X])  # statsmodels is not charged for this copy
    entrants = {"fastlr": (run_fastlr, X)}
    entrants |= {f"statsmodels, {peer}": (partial(run_statsmodels, peer), design) for peer in PEERS}
    runs = {}
    for name, (run, data) in entrants.items():
        run(data[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        runs[name] = min((timed(run, data, y) for _ in range(repeats)), key=lambda outcome: outcome[0])
    own_seconds, own_table = runs["fastlr"]
    lines = [
        (name, seconds, seconds / own_seconds, abs(table - own_table).max())
        for name, (seconds, table) in runs.items()
    ]
    headers = (f"{rows:,} x {columns}", "seconds", "times fastlr's", "largest difference")
    click.echo(tabulate(lines, headers, "github", floatfmt=("", ".3f", ".1f", ".0e")))
    click.echo(json.dumps(environment.describe(["statsmodels"])))


if __name__ == "__main__":
    main()
