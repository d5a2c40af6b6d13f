"""`fastlr evaluate`."""

import json
from typing import Any

import click

from fastlr.cli.options import data_options, model_argument
from fastlr.cli.reporting import reading_bar


@click.command()
@model_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--precision", type=click.FloatRange(0, 1), help="Also find the threshold that gives this precision."
)
@click.option("--recall", type=click.FloatRange(0, 1), help="Also find the threshold that gives this recall.")
@data_options
def evaluate(model: str, as_json: bool, precision: float | None, recall: float | None, **data: Any) -> None:
    """Score a model on the labelled rows of DATA.

    Prints accuracy, log loss, ROC AUC, precision, recall and F1 for each class, and the confusion matrix.

    \b
      fastlr evaluate spam.model held-out.svm
      fastlr evaluate churn.model june.csv --recall 0.9 --json
    """
    from fastlr.analysis.evaluation import evaluate_predictions
    from fastlr.io.data_file import DataFile
    from fastlr.io.model_file import read_model
    from fastlr.io.model_input import labelled_predictions

    if precision is not None and recall is not None:
        raise click.UsageError("Give --precision or --recall, not both.", click.get_current_context())
    stored = read_model(model)
    with reading_bar("predicting") as on_progress:
        evaluation = evaluate_predictions(
            *labelled_predictions(DataFile(**data, on_progress=on_progress), stored)
        )
    report, text = evaluation.to_dict(), str(evaluation)
    if precision is not None or recall is not None:
        point = evaluation.threshold_for(precision=precision, recall=recall)
        report["operating_point"] = point._asdict()
        text += (
            f"\n\nThreshold {point.threshold!r}: precision {point.precision:.4f}, recall {point.recall:.4f}."
        )
    click.echo(json.dumps(report) if as_json else text)
