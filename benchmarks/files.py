"""Time data files, model files and whole commands: python -m benchmarks.files --help"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import joblib
import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_iris, load_svmlight_file
from tabulate import tabulate

import fastlr
from benchmarks import datasets, environment, pandas_script
from benchmarks.timing import best_of, seconds

FASTLR = [sys.executable, "-c", "from fastlr.cli import main; main()"]
SCRIPT = [sys.executable, pandas_script.__file__]
# Rows, columns of numbers, columns of words, and the different words in each.
TABLES = {
    "small": (1000, 8, 3, 5),
    "tall": (1_000_000, 8, 6, 50),
    "wide": (2000, 5000, 0, 0),
    "many-words": (1_000_000, 2, 3, 100_000),
}
PARTS = ("libsvm", "commands", *TABLES, "models")
Rows = Iterator[tuple[str, float, str, float]]


def _process(repeats: int, *command: Any) -> float:
    if not shutil.which(command[0]):
        return np.nan
    return best_of(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL), repeats)


def _fastlr(repeats: int, *arguments: Any) -> float:
    """The first run may have to compile, and then it is not the best."""
    return _process(repeats + 1, *FASTLR, *arguments)


def write_libsvm(source: str, copies: int, path: Path) -> None:
    dump_svmlight_file(*datasets.load(source), str(path), zero_based=False)
    text = path.read_bytes()
    with path.open("ab") as file:
        for _ in range(copies - 1):
            file.write(text)


def time_libsvm(path: Path, repeats: int) -> Rows:
    ours = best_of(partial(fastlr.load_libsvm, path), repeats + 1)
    yield "load_libsvm", ours, "load_svmlight_file", best_of(partial(load_svmlight_file, str(path)), repeats)


def time_commands(path: Path, repeats: int) -> Rows:
    model, theirs, output = (path.with_suffix(suffix) for suffix in (".model", ".liblinear", ".txt"))
    peer = _process(repeats, "liblinear-train", "-s", "7", path, theirs)
    yield "fastlr train", _fastlr(repeats, "train", path, "-o", model), "liblinear-train -s 7", peer
    ours = _fastlr(repeats, "predict", model, path, "--proba", "-o", output)
    peer = _process(repeats, "liblinear-predict", "-b", "1", path, theirs, output)
    yield "fastlr predict --proba", ours, "liblinear-predict -b 1", peer


def make_table(n_rows: int, n_numbers: int, n_texts: int, n_words: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, n_numbers)).round(3)
    frame = pd.DataFrame(numbers).add_prefix("number")
    texts = {
        f"text{at}": np.char.add("word", rng.integers(n_words, size=n_rows).astype(str))
        for at in range(n_texts)
    }
    return frame.assign(**texts, y=(numbers[:, :2].sum(axis=1) > rng.logistic(size=n_rows)).astype(int))


def time_table(name: str, folder: Path, scale: float, repeats: int) -> Rows:
    n_rows, *columns = TABLES[name]
    frame = make_table(max(int(n_rows * scale), 20), *columns)
    csv, parquet, model, theirs = (
        str(folder / f"table.{end}") for end in ("csv", "parquet", "model", "joblib")
    )
    frame.to_csv(csv, index=False)
    frame.to_parquet(parquet)
    peer, engine = min(
        (best_of(partial(pandas_script.read, csv, kind), repeats), kind) for kind in pandas_script.ENGINES
    )
    yield f"{name}: load_table, CSV", best_of(partial(fastlr.load_table, csv, "y"), repeats), "pandas", peer
    peer = best_of(partial(pandas_script.read, parquet, None), repeats)
    yield (
        f"{name}: load_table, Parquet",
        best_of(partial(fastlr.load_table, parquet, "y"), repeats),
        "pandas",
        peer,
    )
    ours = _fastlr(repeats, "train", csv, "--target", "y", "-o", model)
    yield f"{name}: fastlr train", ours, "script", _process(repeats, *SCRIPT, "train", csv, theirs, engine)
    ours, peer = (
        _fastlr(repeats, "predict", model, csv, "--proba"),
        _process(repeats, *SCRIPT, "predict", csv, theirs, engine),
    )
    yield f"{name}: fastlr predict --proba", ours, "script", peer


def time_models(folder: Path, scale: float) -> Rows:
    model = fastlr.LogisticRegression().fit(*load_iris(return_X_y=True))
    ours, theirs = folder / "saved.model", folder / "saved.joblib"
    for width in (4, int(4_200_000 * scale)):
        model.coef_, model.n_features_in_ = np.random.default_rng(0).normal(size=(width, 3)).T, width
        size = f"{model.coef_.size:,} coefficients"
        saves = partial(fastlr.save, model, ours), partial(joblib.dump, model, theirs)
        yield f"save, {size}", seconds(saves[0]), "joblib.dump", seconds(saves[1])
        yield (
            f"load, {size}",
            seconds(partial(fastlr.load, ours)),
            "joblib.load",
            seconds(partial(joblib.load, theirs)),
        )


@click.command()
@click.argument("source", default="synthetic")
@click.option("--copies", default=1, help="Repeat the rows to make a larger LIBSVM file.")
@click.option("--repeats", default=3, help="Report the best of this many runs.")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run only these.")
@click.option("--scale", default=1.0, help="Multiplies the size of the generated tables and models.")
def main(source: str, copies: int, repeats: int, only: tuple[str, ...], scale: float) -> None:
    """Time SOURCE, a benchmark set's name or a data file, as LIBSVM text; then generated tables and models."""
    chosen, rows = only or PARTS, list[Any]()
    machine = environment.describe(["pandas", "pyarrow"])
    click.echo(f"{machine['processor']}, {machine['threads']} threads, {machine['versions']}")
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder, text = Path(name), Path(name, "data.svm")
        if {"libsvm", "commands"}.intersection(chosen):
            write_libsvm(source, copies, text)
            click.echo(f"{source}: {text.stat().st_size / 1e6:,.0f} MB of LIBSVM text")
        timers = {table: time_table(table, folder, scale, repeats) for table in TABLES}
        timers |= {"libsvm": time_libsvm(text, repeats), "commands": time_commands(text, repeats)}
        timers["models"] = time_models(folder, scale)
        for part in chosen:
            rows += timers[part]
    headers = ("work", "seconds", "peer", "seconds", "times as fast")
    click.echo(tabulate([(*row, row[3] / row[1]) for row in rows], headers, floatfmt=".3g"))


if __name__ == "__main__":
    main()
