"""`fastlr predict`."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import click

from fastlr.cli.options import data_options, model_argument, refuse_overwriting
from fastlr.cli.reporting import reading_bar

_PRINTED_AT_ONCE = 1 << 17  # probabilities; bounds the memory for a model of many classes


def _probability_lines(model: Any, names: list[str], chunks: Any, n_threads: int) -> Iterator[bytes]:
    import orjson  # it prints floats exactly, many times faster than `repr`

    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(f"P({name})" for name in names)
    lead = header.getvalue().encode()  # held back, so that a file that cannot be read prints nothing
    step = max(_PRINTED_AT_ONCE // len(names), 1)
    for X, _ in chunks:
        for start in range(0, X.shape[0], step):
            probabilities = model.predict_proba(X[start : start + step], n_threads)
            rows = orjson.dumps(probabilities, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
            yield lead + rows.replace(b"],[", b"\n") + b"\n"
            lead = b""


def _label_lines(model: Any, names: list[str], chunks: Any, n_threads: int) -> Iterator[bytes]:
    import numpy as np

    model = model._replace(classes=np.array([" ".join(name.splitlines()) + "\n" for name in names], object))
    return ("".join(model.predict(X, n_threads).tolist()).encode() for X, _ in chunks)


@click.command()
@model_argument
@click.option("-o", "--output", default="-", metavar="FILE", help="Write here, not to standard output.")
@click.option("--proba", is_flag=True, help="Write CSV with the probability of each class, under a header.")
@data_options
def predict(model: str, output: str, proba: bool, **data: Any) -> None:
    """Write the predicted label of each row of DATA, one to a line.

    DATA is read as the model's training file was, a part at a time; '-' is standard input. It needs no labels.

    \b
      fastlr predict spam.model mail.svm -o labels.txt
      gunzip -c new.csv.gz | fastlr predict churn.model - --proba
    """
    from fastlr.io.data_file import DataFile
    from fastlr.io.model_file import read_model
    from fastlr.io.model_input import read_for_model, spelled_classes
    from fastlr.io.streams import replacing
    from fastlr.threads import thread_count

    refuse_overwriting(output, model, data["source"])
    stored = read_model(model)
    with (
        click.open_file("-", "wb") if output == "-" else replacing(output) as out,
        reading_bar("predicting", is_shown=not out.isatty()) as on_progress,
    ):
        file = DataFile(**data, on_progress=on_progress)
        chunks, lines = read_for_model(file, stored, False), _probability_lines if proba else _label_lines
        for text in lines(stored.linear_model(), spelled_classes(stored), chunks, thread_count(file.n_jobs)):
            out.write(text)
            out.flush()
