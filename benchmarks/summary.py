"""Time a fit and its summary against statsmodels, then evaluate and the plots: `python -m benchmarks.summary`."""

import io
import json
from functools import partial
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics
from statsmodels.discrete.discrete_model import Logit
from tabulate import tabulate

import fastlr
from benchmarks import environment
from benchmarks.timing import best_of, timed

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


def sklearn_metrics(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    predicted, probabilities = model.predict(X), model.predict_proba(X)
    metrics.confusion_matrix(y, predicted)
    metrics.precision_recall_fscore_support(y, predicted)
    metrics.log_loss(y, probabilities)
    metrics.roc_auc_score(y, probabilities[:, 1])


def draw(plot: str, *arguments: Any) -> None:
    figure = Figure()
    getattr(fastlr.plot, plot)(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def time_scoring(X: np.ndarray, y: np.ndarray, repeats: int) -> list[tuple[str, float]]:
    works: dict[str, Any] = {"evaluate": fastlr.evaluate, "scikit-learn's metrics": sklearn_metrics}
    for plot in ("decision_boundary", "confusion_matrix", "precision_recall"):
        works[f"plot.{plot}, as PNG"] = partial(draw, plot)
    model = fastlr.LogisticRegression().fit(X, y)
    return [(name, best_of(partial(work, model, X, y), repeats)) for name, work in works.items()]


@click.command()
@click.option("--rows", type=click.IntRange(WARM_UP_ROWS), default=1_000_000, show_default=True)
@click.option("--columns", type=click.IntRange(2, 4000), default=50, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Best of this many.")
def main(rows: int, columns: int, repeats: int) -> None:
    """Print each library's seconds, and how far its coefficients and standard errors are from fastlr's."""
    X, y = make_data(rows, columns)
    design = np.column_stack([np.ones(rows), X])  # statsmodels is not charged for this copy
    entrants = {"fastlr": (run_fastlr, X)}
    entrants |= {f"statsmodels, {peer}": (partial(run_statsmodels, peer), design) for peer in PEERS}
    runs = {}
    for name, (run, data) in entrants.items():
        run(data[:WARM_UP_ROWS, :10], y[:WARM_UP_ROWS])
        runs[name] = min((timed(run, data, y) for _ in range(repeats)), key=lambda outcome: outcome[0])
    own_seconds, own_table = runs["fastlr"]
    lines = [
        (name, seconds, seconds / own_seconds, abs(table - own_table).max())
        for name, (seconds, table) in runs.items()
    ]
    headers = (f"{rows:,} x {columns}", "seconds", "times fastlr's", "largest difference")
    click.echo(tabulate(lines, headers, "github", floatfmt=("", ".3f", ".1f", ".0e")))
    scoring = time_scoring(X[:, :2].copy(), y, repeats)
    click.echo(tabulate(scoring, (f"{rows:,} x 2", "seconds"), "github", floatfmt=".3f"))
    click.echo(json.dumps(environment.describe(["statsmodels"])))


if __name__ == "__main__":
    main()
