"""`fastlr train`."""

import contextlib
import math
import re
import sys
import time
from typing import Any

import click

from fastlr.cli.options import data_options, is_pattern, refuse_overwriting
from fastlr.cli.reporting import reading_bar
from fastlr.wording import printable

_STREAM_EPOCHS = 5  # more end nearer the optimum, and each reads all the rows from disk


def _class_weight(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    if texts in ((), ("balanced",)):
        return texts[0] if texts else None
    pair = r"(.+?)=(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)(?:,|$)"  # a label may hold "=" or ","
    for text in texts:
        if re.sub(pair, "", text) or not text:
            raise click.BadParameter(f"give 'balanced' or pairs such as yes=3,no=0.5, not {text!r}.")
    return {label: float(weight) for text in texts for label, weight in re.findall(pair, text)}


def _recipe(parameters: dict[str, Any], stream: bool, has_shards: bool, n_jobs: int | None) -> Any:
    from fastlr.cli.recipes import Recipe, SearchRecipe, StreamRecipe

    if stream and parameters.keys() & {"multi_class", "cv"}:
        raise click.UsageError("--stream cannot be combined with --ovr or --cv.")
    if "cv" in parameters:
        if has_shards:
            raise click.UsageError("--cv needs one file, not shards.")
        return SearchRecipe(parameters, n_jobs, sys.stderr.isatty())
    parameters = ({"max_iter": _STREAM_EPOCHS, "tol": None} if stream else {}) | parameters
    for name in ("C", "l1_ratio"):
        if values := parameters.pop(f"{name}s", ()):
            parameters[name], *others = values
            if others:
                raise click.UsageError("Several values of -C or --l1-ratio need --cv to choose among them.")
    return (StreamRecipe if stream else Recipe)(parameters, n_jobs, sys.stderr.isatty())


def _shards(first: Any, more: tuple[str, ...]) -> list[str]:
    from fastlr.io.libsvm.shards import shard_paths  # needs the extra

    if not isinstance(first, str):
        raise ValueError("Shards must be files: Dask's workers cannot read standard input.")
    return shard_paths(first) + (shard_paths(more) if more else [])


def _connection(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    if not scheduler:
        return contextlib.nullcontext()
    from fastlr.crew import connect

    return connect(scheduler)


@click.command()
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option(
    "-C",
    "-c",
    "Cs",
    type=float,
    multiple=True,
    help="Inverse strength of the penalty; inf for none. [default: 1]",
)
@click.option(
    "--l1-ratio",
    "l1_ratios",
    multiple=True,
    type=float,
    help="The L1 share of the penalty: 1 for lasso, between for elastic net. [default: 0]",
)
@click.option(
    "--cv",
    type=click.IntRange(2),
    metavar="FOLDS",
    help="Choose C by cross-validation: among ten values, or among those of a repeated -C and --l1-ratio.",
)
@click.option(
    "--class-weight",
    metavar="LABEL=WEIGHT",
    multiple=True,
    callback=_class_weight,
    help="Weights such as yes=3,no=0.5, or 'balanced' to even out the classes.",
)
@click.option("--no-intercept", "fit_intercept", flag_value=False, default=None, help="Fit no intercept.")
@click.option("--ovr", "multi_class", flag_value="ovr", help="Fit each class against the rest, not softmax.")
@click.option(
    "--threshold", type=float, help="Predict the second of two classes above this probability. [default: 0.5]"
)
@click.option(
    "--tol",
    type=float,
    help="Stop this close to the optimum, relatively. [default: 1e-4; with --stream, run every epoch]",
)
@click.option(
    "--stream", is_flag=True, help="Fit by gradient descent, a part at a time, for data larger than memory."
)
@click.option(
    "--max-iter",
    "--epochs",
    type=click.IntRange(1),
    metavar="N",
    help=f"The most iterations. [default with --stream: {_STREAM_EPOCHS} epochs]",
)
@click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0),
    metavar="N",
    help="Seeds the order of rows. [default: 0]",
)
@click.option(
    "--categorical",
    metavar="COLUMNS",
    multiple=True,
    help="Tables: read these as categories, though they hold numbers.",
)
@click.option("--drop", metavar="COLUMNS", multiple=True, help="Tables: leave these out, as in id,name.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Read and fit LIBSVM shards on this Dask cluster's workers."
)
@data_options
@click.argument("more", metavar="[DATA]...", nargs=-1, type=click.Path(exists=True, dir_okay=False))
def train(output: str, scheduler: str | None, more: tuple[str, ...], stream: bool, **options: Any) -> None:
    """Fit a model to DATA and save it.

    DATA is LIBSVM text or, with --target, a CSV, TSV or Parquet table. It may be compressed with gzip, bzip2,
    xz or zip, and '-' is standard input. Columns need no scaling. Several LIBSVM files, or a pattern that matches
    them, are shards of one set of rows, and are fitted with Dask.

    \b
      fastlr train mail.svm -o spam.model -C 10
      fastlr train mail.svm -o small.model --l1-ratio 1 --cv 5
      fastlr train customers.csv -o churn.model --target churned --drop id
      fastlr train "part-*.svm" -o clicks.model --scheduler tcp://10.0.0.1:8786
    """
    from dataclasses import fields

    from fastlr.cli.training_report import describe_data, describe_fit
    from fastlr.io.data_file import DataFile
    from fastlr.io.model_file import write_model
    from fastlr.io.streams import replacing
    from fastlr.io.training_data import open_for_training

    reading = {field.name: options.pop(field.name) for field in fields(DataFile) if field.name in options}
    parameters = {name: value for name, value in options.items() if value not in (None, ())}
    has_shards = bool(scheduler or more or is_pattern(reading["source"]))
    recipe = _recipe(parameters, stream, has_shards, reading["n_jobs"])
    shards = _shards(reading["source"], more) if has_shards else []
    refuse_overwriting(output, *shards or [reading["source"]])
    with replacing(output) as model_file, _connection(scheduler):
        with reading_bar("reading") as on_progress:
            file = DataFile(**reading, shards=shards, on_progress=on_progress)
            data = open_for_training(file, stream, math.isfinite(min(parameters.get("Cs", [1]))))
        describe_data(data)
        started = time.perf_counter()
        model = recipe.fit(data)
        seconds = time.perf_counter() - started
        write_model(model, model_file)
    describe_fit(model, seconds)
    click.echo(printable(f"Saved {output}."))
