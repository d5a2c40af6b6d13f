"""What `fastlr train` prints about the data and the fit."""

import math

import click
import numpy as np

from fastlr.io.model_file import StoredModel
from fastlr.io.training_data import TrainingData
from fastlr.wording import first_few, printable

_LISTED_CLASSES = 10
_LISTED_NUMBER_COLUMNS = 50  # past this, the columns that are plain numbers share one line


def describe_data(data: TrainingData) -> None:
    spellings, counts = data.attributes["label_spellings_"], data.label_counts
    click.echo(f"Read {counts.total():,} rows and {data.n_features:,} features.")
    lines = data.descriptions.copy()
    numbers = [name for name, description in lines.items() if description == "number"]
    if len(numbers) > _LISTED_NUMBER_COLUMNS:
        lines = {name: description for name, description in lines.items() if description != "number"}
        lines[f"{len(numbers):,} other columns"] = "number"
    width = min(max(map(len, lines), default=0), 30)
    for name, description in lines.items():
        click.echo(printable(f"  {name:{width}}  {description}"))
    if "zero_based_" in data.attributes:
        click.echo(f"Indices count from {int(not data.attributes['zero_based_'])}.")
    listed = first_few(
        (f"{spellings[label]} ({counts[label]:,})" for label in sorted(counts)), _LISTED_CLASSES
    )
    click.echo(printable(f"{len(counts):,} classes: {listed}"))


def describe_fit(model: StoredModel, seconds: float) -> None:
    fitted = model.attributes
    if "scores_" in fitted:
        losses = -np.nanmean(fitted["scores_"], axis=0)
        click.echo(f"{'C':>10}  {'l1_ratio':>8}  held-out log loss")
        for (row, column), loss in np.ndenumerate(losses):
            C, l1_ratio = fitted["Cs_"][column], fitted["l1_ratios_"][row]
            is_chosen = (fitted["C_"], fitted["l1_ratio_"]) == (C, l1_ratio)
            click.echo(f"{C:10.4g}  {l1_ratio:8.3g}  {loss:.5f}" + "  chosen" * is_chosen)
    if "gap_" in fitted:
        gap = fitted["gap_"]
        ending = f"within {gap:.1e} of the optimum" if math.isfinite(gap) else "without reaching an optimum"
        click.echo(f"Fitted in {seconds:.2f} s ({fitted['solver_']}), {ending}.")
    else:
        click.echo(f"Fitted in {seconds:.2f} s ({fitted['n_iter_']} epochs of gradient descent).")
    if fitted.get("l1_ratio_", model.parameters.get("l1_ratio")):
        click.echo(
            f"{np.count_nonzero(fitted['coef_']):,} of {fitted['coef_'].size:,} coefficients are not zero."
        )
