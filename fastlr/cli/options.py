"""The arguments that several commands take."""

import codecs
import glob
import os
from collections.abc import Callable
from typing import Any

import click


def is_pattern(source: Any) -> bool:
    """Whether DATA stands for the files that match it."""
    return isinstance(source, str) and glob.escape(source) != source and not os.path.exists(source)


class _DataPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        takes_shards = ctx is not None and ctx.command.name == "train"
        return value if takes_shards and is_pattern(value) else super().convert(value, param, ctx)


def _source(context: click.Context, parameter: click.Parameter, path: str) -> Any:
    return click.open_file("-", "rb") if path == "-" else path


def _encoding(context: click.Context, parameter: click.Parameter, name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a known encoding.") from None


model_argument = click.argument("model", type=click.Path(exists=True, dir_okay=False))
_DATA_OPTIONS = [
    click.argument(
        "source",
        metavar="DATA",
        type=_DataPath(exists=True, dir_okay=False, allow_dash=True),
        callback=_source,
    ),
    click.option("--target", metavar="COLUMN", help="Tables: the column that holds the labels."),
    click.option(
        "--missing", metavar="WORD", multiple=True, help="Tables: a word or number that means an empty cell."
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="Tables: the decimal mark, if it is ambiguous."
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        default="utf-8",
        callback=_encoding,
        help="Tables: cp1252, utf-16, ... [default: utf-8]",
    ),
    click.option(
        "--zero-based/--one-based",
        default=None,
        help="LIBSVM: the index of the first column. Training takes 0 if it occurs, and the model remembers.",
    ),
    click.option(
        "-j", "--jobs", "n_jobs", type=click.IntRange(1), metavar="N", help="Threads. [default: every core]"
    ),
]


def data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add DATA and the options that say how to read it, named as the fields of `DataFile`."""
    for option in reversed(_DATA_OPTIONS):
        command = option(command)
    return command


def refuse_overwriting(output: str, *inputs: Any) -> None:
    for path in inputs:
        if isinstance(path, str) and os.path.isfile(output) and os.path.samefile(output, path):
            raise ValueError(f"The output would replace the input {path}; choose another name.")
