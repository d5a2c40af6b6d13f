"""The `fastlr` command: arguments and printing only. Commands import what they need when they run."""

import atexit
import gc

import click

from fastlr import __version__
from fastlr.cli.demo import demo
from fastlr.cli.evaluate import evaluate
from fastlr.cli.predict import predict
from fastlr.cli.reporting import Commands
from fastlr.cli.train import train


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Fast logistic and softmax regression."""
    atexit.register(gc.freeze)  # the last garbage collection walks all of Numba: a fifth of a short run


main.add_command(demo)
main.add_command(evaluate)
main.add_command(predict)
main.add_command(train)
