"""The race's results as Markdown."""

import math
from typing import Any

from tabulate import tabulate

from benchmarks.race.cold_start import ColdStart
from benchmarks.race.results import Entry, Result


def report(results: list[Result], cold_starts: list[ColdStart], environment: dict[str, Any]) -> str:
    """Return every peer's result, then the headline, the cold starts and the machine."""
    peers = [
        [result.case, entry.name, _standing(entry, result.optimum)]
        for result in results
        for entry in result.peers
    ]
    starts = [
        [start.source, *map(_seconds, (start.empty_cache, start.warm_cache, start.scikit_learn))]
        for start in cold_starts
    ]
    tables: list[tuple[list[Any], list[str]]] = [
        (peers, ["Case", "Peer", "Best result"]),
        (list(map(_headline, results)), ["Case", "fastlr", "Gap", "Fastest peer", "Its time", "Speed-up"]),
        (starts, ["New process", "fastlr, empty cache", "fastlr, warm cache", "scikit-learn"]),
    ]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    machine = f"{environment['processor']}, {environment['threads']} threads; {versions}"
    parts = [tabulate(rows, headers, "github", disable_numparse=True) for rows, headers in tables if rows]
    return "\n\n".join([*parts, machine]) + "\n"


def _headline(result: Result) -> list[object]:
    ours, leader, speedup = result.default_run(), result.leader(), result.speedup()
    if ours is None:
        return [result.case, _failure(result.fastlr) if result.fastlr.failure else "capped", *[""] * 4]
    cells = [result.case, _seconds(ours.seconds), f"{ours.gap(result.optimum):.1e}"]
    if leader is None:
        return [*cells, "none got there" if result.peers else "none raced", "", ""]
    entry, run = leader
    bound = "over " if run.objective is None else ""
    ratio = "target missed" if speedup is None else f"{bound}{speedup:.1f}x"
    return [*cells, f"{entry.name}, tol={run.tol:g}", bound + _seconds(run.seconds), ratio]


def _standing(entry: Entry, optimum: float) -> str:
    if run := entry.best(optimum):
        return f"{_seconds(run.seconds)} at tol={run.tol:g}, gap {run.gap(optimum):.1e}"
    if entry.failure:
        return _failure(entry)
    closest, stopped = entry.closest(optimum), entry.stopped()
    ending = f"stopped at {_seconds(stopped.seconds)}" if stopped else "no tolerance gets there"
    return ending + (f"; closest gap {closest:.1e}" if closest < math.inf else "")


def _failure(entry: Entry) -> str:
    return "failed: " + " ".join(str(entry.failure).replace("|", "\\|").split())


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
