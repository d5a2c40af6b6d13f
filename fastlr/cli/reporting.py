"""What every command shares: one line for each error or warning, and progress on a terminal."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

from fastlr.wording import printable


def _one_line(message: object) -> str:
    return printable(" ".join(str(message).splitlines()))


def _explain(error: Exception) -> str:
    if isinstance(error, click.UsageError):
        return f"{error.format_message()} See '{error.ctx.command_path if error.ctx else 'fastlr'} --help'."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError | OSError | ImportError | ArithmeticError | click.ClickException):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error} (set FASTLR_TRACEBACK=1 to see where)"


@contextlib.contextmanager
def _one_line_messages() -> Iterator[None]:
    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        clear = "\r\x1b[K" * sys.stderr.isatty()  # a progress bar may be on the line
        click.echo(f"{clear}Warning: {_one_line(message)}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except (click.exceptions.Exit, click.Abort, click.exceptions.NoArgsIsHelpError, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("FASTLR_TRACEBACK"):
                raise
            click.echo(f"Error: {_one_line(_explain(error))}", err=True)
            raise click.exceptions.Exit(getattr(error, "exit_code", 1)) from None


@contextlib.contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Let `kill` unwind the command as Ctrl-C does, so that its temporary files are removed."""
    with contextlib.ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            cleanup.callback(signal.signal, signal.SIGTERM, earlier)
        yield


class Commands(click.Group):
    """A group whose commands never end in a traceback."""

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with _one_line_messages():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_messages(), _exit_on_termination():
            return super().invoke(ctx)


@contextlib.contextmanager
def reading_bar(title: str, is_shown: bool = True) -> Iterator[Callable[[float | None], object]]:
    """Yield a callback for the share of a file that has been read, which is None for a pipe."""
    if not (is_shown and sys.stderr.isatty()):
        yield lambda share: None
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc=title, leave=False, bar_format="{desc} {elapsed}") as bar:

        def show(share: float | None) -> None:
            if share is not None:
                bar.bar_format, bar.n = "{desc} {percentage:3.0f}%|{bar}| {elapsed}", share
            if not bar.disable:  # a stream is read again after the bar has closed
                bar.refresh()

        yield show
