"""Time reading files, and `fastlr train` as a whole process: python -m benchmarks.files --help"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.preprocessing import OneHotEncoder
from tabulate import tabulate

import fastlr
from benchmarks import datasets, environment
from benchmarks.timing import best_of

FASTLR = [sys.executable, "-c", "from fastlr.cli import main; main()"]
Row = tuple[str, float, str, float]


def _run(*command: Any) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _write_libsvm(source: str, copies: int, path: Path) -> None:
    dump_svmlight_file(*datasets.load(source), str(path), zero_based=False)
    text = path.read_bytes()
    with path.open("ab") as file:
        for _ in range(copies - 1):
            file.write(text)


def time_reading(path: Path, repeats: int) -> Row:
    fastlr.load_libsvm(path)
    ours = best_of(partial(fastlr.load_libsvm, path), repeats)
    return "load_libsvm", ours, "load_svmlight_file", best_of(partial(load_svmlight_file, str(path)), repeats)


def time_training(path: Path, repeats: int) -> Row:
    train = partial(_run, *FASTLR, "train", path, "-o", path.with_suffix(".model"))
    train()
    peer = partial(_run, "liblinear-train", "-s", "7", path, path.with_suffix(".liblinear"))
    peer_seconds = best_of(peer, repeats) if shutil.which("liblinear-train") else np.nan
    return "fastlr train", best_of(train, repeats), "liblinear-train -s 7", peer_seconds


def time_table(path: Path, n_rows: int, n_numbers: int, n_texts: int, repeats: int) -> Row:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_numbers)).round(3)).add_prefix("number")
    words = np.array([f"word{number}" for number in range(50)])
    texts = pd.DataFrame(rng.choice(words, (n_rows, n_texts))).add_prefix("text")
    frame.join(texts).assign(y=rng.integers(2, size=n_rows)).to_csv(path, index=False)

    def with_pandas() -> Any:
        table = pd.read_csv(path)
        numbers = table[frame.columns].to_numpy()
        return (
            sp.hstack([numbers, OneHotEncoder().fit_transform(table[texts.columns])], "csr")
            if n_texts
            else numbers
        )

    ours = best_of(partial(fastlr.load_table, path, "y"), repeats)
    title = f"load_table, {n_rows:,} rows of {n_numbers} numbers and {n_texts} words"
    return title, ours, "read_csv, OneHotEncoder", best_of(with_pandas, repeats)


@click.command()
@click.argument("source", default="synthetic")
@click.option("--copies", default=1, help="Repeat the rows to make a larger file.")
@click.option("--repeats", default=3, help="Report the best of this many runs.")
@click.option("--only", type=click.Choice(["read", "train", "tables"]), multiple=True, help="Run only these.")
@click.option("--table-rows", default=1_000_000, help="Rows of the generated CSV file.")
def main(source: str, copies: int, repeats: int, only: tuple[str, ...], table_rows: int) -> None:
    """Write SOURCE, a benchmark set's name or a data file, as LIBSVM text, and time reading and training on it."""
    chosen, rows = only or ("read", "train", "tables"), []
    machine = environment.describe()
    click.echo(f"{machine['processor']}, {machine['threads']} threads, {machine['versions']}")
    with tempfile.TemporaryDirectory() as folder:
        text, table = Path(folder, "data.svm"), Path(folder, "data.csv")
        if timers := [
            timer for name, timer in (("read", time_reading), ("train", time_training)) if name in chosen
        ]:
            _write_libsvm(source, copies, text)
            click.echo(f"{source}: {text.stat().st_size / 1e6:,.0f} MB of LIBSVM text")
            rows += [timer(text, repeats) for timer in timers]
        if "tables" in chosen:
            rows += [
                time_table(table, table_rows, 8, 6, repeats),
                time_table(table, table_rows // 50, 784, 0, repeats),
            ]
    headers = ("work", "seconds", "peer", "seconds", "times as fast")
    click.echo(tabulate([(*row, row[3] / row[1]) for row in rows], headers, floatfmt=".3g"))


if __name__ == "__main__":
    main()
