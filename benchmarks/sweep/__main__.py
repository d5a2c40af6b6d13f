"""python -m benchmarks.sweep [WORD ...]: the fits whose names contain a word, and the other "calls"; or all."""

import sys

import click
from tabulate import tabulate

from benchmarks.sweep import calls, fits
from benchmarks.sweep.cases import CASES


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option(
    "--cap-ratio", default=5.0, show_default=True, help="Stop a rival at this multiple of our time."
)
def main(words: tuple[str, ...], cap_ratio: float) -> None:
    rows = []
    for name, make in CASES.items():
        if not words or any(word in name for word in words):
            rows.append(fits.measure(name, make(), cap_ratio))
            print(" | ".join(rows[-1]), file=sys.stderr)
    print(tabulate(rows, fits.HEADERS, "github", disable_numparse=True), end="\n\n")
    if not words or "calls" in words:
        print(tabulate(calls.measure(), calls.HEADERS, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
