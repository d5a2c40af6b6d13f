"""Time 5 folds x 10 values of C against scikit-learn: `python -m benchmarks.cross_validation imdb`."""

import json
import warnings

import click
import numpy as np
from sklearn import linear_model
from tabulate import tabulate

import fastlr
from benchmarks import datasets, environment
from benchmarks.scoring import objective
from benchmarks.timing import timed
from fastlr.threads import thread_count

SEARCH = {"Cs": np.logspace(-4, 4, 10), "l1_ratios": (0.0,), "cv": 5, "scoring": "neg_log_loss"}
WARM_UP_ROWS = 500


@click.command()
@click.argument("source", default="synthetic")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Best of this many.")
def main(source: str, repeats: int) -> None:
    """Search the same grid on the same folds of SOURCE, a benchmark set or a file, with every core.

    Both libraries keep their default solver and tolerance. The last column is how far the refit ends above
    the optimum for the C that it chose.
    """
    X, y = datasets.load(source)
    sample = np.concatenate([np.flatnonzero(y == label)[:WARM_UP_ROWS] for label in np.unique(y)])
    entrants = {
        "fastlr": fastlr.LogisticRegressionCV(**SEARCH),
        "scikit-learn": linear_model.LogisticRegressionCV(
            **SEARCH, n_jobs=thread_count(), use_legacy_attributes=False
        ),
    }
    warnings.simplefilter("ignore")
    lines: list[tuple[str, float, float, float, float, float]] = []
    for name, model in entrants.items():
        # Loads compiled code, and starts scikit-learn's worker processes.
        model.set_params(Cs=[1e-3, 1e-2]).fit(X[sample], y[sample]).set_params(**SEARCH)
        seconds = min(timed(model.fit, X, y)[0] for _ in range(repeats))
        tight = fastlr.LogisticRegression(C=model.C_, tol=1e-7).fit(X, y)
        reached, best = (objective(fit.coef_, fit.intercept_, X, y, model.C_) for fit in (model, tight))
        ratio = seconds / lines[0][1] if lines else 1.0
        lines.append((name, seconds, ratio, model.C_, -model.scores_.mean(axis=0).max(), reached / best - 1))
    headers = (source, "seconds", "times fastlr's", "chosen C", "held-out log loss", "refit's gap")
    click.echo(tabulate(lines, headers, "github", floatfmt=("", ".2f", ".1f", ".3g", ".4f", ".0e")))
    click.echo(json.dumps(environment.describe([])))


if __name__ == "__main__":
    main()
