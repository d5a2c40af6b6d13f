"""What a race measured, and the standings that follow from it."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.race.cases import Case

TARGET_GAP = 1e-4


@dataclass(frozen=True)
class Run:
    tol: float | None  # None is the library's default
    seconds: float
    objective: float | None  # None if the run was stopped after `seconds`

    def gap(self, optimum: float) -> float:
        return math.inf if self.objective is None else self.objective / optimum - 1

    def reaches(self, optimum: float) -> bool:
        return self.gap(optimum) <= TARGET_GAP


@dataclass
class Entry:
    """One solver's runs on one case."""

    name: str
    runs: list[Run] = field(default_factory=list)
    failure: str | None = None

    def best(self, optimum: float) -> Run | None:
        """The fastest run that reached the target."""
        arrivals = [run for run in self.runs if run.reaches(optimum)]
        return min(arrivals, key=lambda run: run.seconds, default=None)

    def closest(self, optimum: float) -> float:
        return min((run.gap(optimum) for run in self.runs), default=math.inf)

    def stopped(self) -> Run | None:
        """The loosest run that met the time cap."""
        capped = [run for run in self.runs if run.objective is None]
        return max(capped, key=lambda run: run.tol or 0.0, default=None)


@dataclass
class Result:
    case: Case
    shape: tuple[int, int]
    n_classes: int
    fastlr: Entry
    peers: list[Entry] = field(default_factory=list)
    earlier: list[Entry] = field(default_factory=list)  # peers' runs from another day: plotted, never ranked

    @property
    def optimum(self) -> float:
        """The lowest objective that anyone reached."""
        runs = [run for entry in (self.fastlr, *self.peers) for run in entry.runs]
        return min((run.objective for run in runs if run.objective is not None), default=math.inf)

    def default_run(self) -> Run | None:
        """fastlr's fastest finished run at default settings, whether or not it reached the target."""
        runs = [run for run in self.fastlr.runs if run.tol is None and run.objective is not None]
        return min(runs, key=lambda run: run.seconds, default=None)

    def leader(self) -> tuple[Entry, Run] | None:
        """The fastest peer to the target; if none got there, the closest of those that met the cap."""
        optimum = self.optimum
        arrived = [(entry, run) for entry in self.peers if (run := entry.best(optimum))]
        stopped = [(entry, run) for entry in self.peers if (run := entry.stopped())]
        if arrived:
            return min(arrived, key=lambda pair: pair[1].seconds)
        return min(stopped, key=lambda pair: pair[0].closest(optimum), default=None)

    def speedup(self) -> float | None:
        """The leader's time over fastlr's, if fastlr reached the target. A capped leader makes it a bound."""
        ours, leader = self.default_run(), self.leader()
        return leader[1].seconds / ours.seconds if ours and leader and ours.reaches(self.optimum) else None


def write_json(path: Path, results: list[Result], **sections: Any) -> None:
    cases = [
        {"optimum": result.optimum if result.optimum < math.inf else None, "speedup": result.speedup()}
        | asdict(result)
        for result in results
    ]
    path.write_text(json.dumps({**sections, "target_gap": TARGET_GAP, "cases": cases}, indent=1) + "\n")


def read_json(path: Path) -> list[Result]:
    def entry(stored: dict[str, Any]) -> Entry:
        return Entry(stored["name"], [Run(**run) for run in stored["runs"]], stored["failure"])

    return [
        Result(
            Case(**stored["case"]),
            tuple(stored["shape"]),
            stored["n_classes"],
            entry(stored["fastlr"]),
            [entry(peer) for peer in stored["peers"]],
            [entry(peer) for peer in stored["earlier"]],
        )
        for stored in json.loads(path.read_text())["cases"]
    ]
