"""Gap against time: a panel for each case, a point for each tolerance."""

import math
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.race.entrants import PEERS
from benchmarks.race.results import TARGET_GAP, Entry, Result, Run

COLUMNS = 4
LOWEST_GAP = 1e-7  # the optimum is known no better; lower gaps are drawn here
HIGHEST_GAP = 10.0  # peers that diverge are left outside the panel
FASTLR_COLOUR = "#d62728"
COLOURS = {
    "liblinear": "#1f77b4",
    "snapml": "#2ca02c",
    "sklearn": "#e69f00",
    "cyanure": "#9467bd",
    "skglm": "#555555",
}


def draw(results: list[Result], path: Path) -> None:
    columns = min(COLUMNS, len(results))
    rows = math.ceil(len(results) / columns)
    figure = Figure(figsize=(3.3 * columns + 2.4, max(2.9 * rows, 4.4)), layout="constrained")
    labelled: dict[object, Artist] = {}
    for number, result in enumerate(results, 1):
        axes = figure.add_subplot(rows, columns, number)
        _panel(axes, result)
        labelled |= {line.get_label(): line for line in axes.get_legend_handles_labels()[0]}
    order = ["fastlr, default settings", "fastlr, looser tol", *(peer.name for peer in PEERS)]
    figure.legend(
        handles=[labelled[name] for name in order if name in labelled],
        loc="outside right center",
        frameon=False,
    )
    figure.supxlabel("seconds")
    figure.supylabel("objective / optimum - 1")
    figure.savefig(path, dpi=110)


def _panel(axes: Axes, result: Result) -> None:
    optimum = result.optimum

    def curve(runs: list[Run], line: str, **style: Any) -> None:
        gaps = [max(run.gap(optimum), LOWEST_GAP) for run in runs]
        if runs:
            axes.plot([run.seconds for run in runs], gaps, line, **style)

    for peer in PEERS:
        marker = "os^vDP"[[other for other in PEERS if other.module == peer.module].index(peer)]
        runs = _best_runs(
            [entry for entry in (*result.earlier, *result.peers) if entry.name == peer.name], optimum
        )
        curve(runs, f"{marker}-", color=COLOURS[peer.module], markersize=3.5, linewidth=0.9, label=peer.name)
    if default := result.default_run():
        looser = [run for run in _best_runs([result.fastlr], optimum) if run.tol and run.tol > TARGET_GAP]
        curve([*looser, default], ".-", color=FASTLR_COLOUR, linewidth=2, label="fastlr, looser tol")
        curve([default], "*", color=FASTLR_COLOUR, markersize=14, label="fastlr, default settings")
    axes.axhline(TARGET_GAP, color="black", linestyle=":", linewidth=1)
    axes.set(xscale="log", yscale="log", ylim=(LOWEST_GAP / 3, HIGHEST_GAP))
    axes.set_title(str(result.case), parse_math=False)
    left, right = axes.get_xlim()
    axes.set_xlim(left, max(right, 12 * left))  # wide enough to show a labelled tick
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if right < 300 * left else (1,)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.grid(alpha=0.25)


def _best_runs(entries: list[Entry], optimum: float) -> list[Run]:
    """Return the run that counts at each tolerance, loosest first. A later entry replaces an earlier."""
    by_tol = {
        run.tol: run
        for entry in entries
        for run in sorted(entry.runs, key=lambda run: (run.reaches(optimum), -run.seconds))
        if run.tol and run.objective is not None
    }
    return [by_tol[tol] for tol in sorted(by_tol, reverse=True)]
