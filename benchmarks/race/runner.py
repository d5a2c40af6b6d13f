"""Race one case: fastlr first, then each peer, one process at a time."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.race.cases import Case, Problem
from benchmarks.race.entrants import Coefficients, Peer, fit_fastlr, starting_order
from benchmarks.race.ladder import Outcome, climb
from benchmarks.race.results import Entry, Result, Run
from benchmarks.scoring import objective
from benchmarks.timing import PREPARATION_CAP, CappedProcess

TIGHT_TOL = 1e-7  # fastlr's fit for the optimum: its error is a thousandth of the target
PLOTTED_TOLS = (1e-1, 1e-2, 1e-3)  # fastlr's looser fits, which only draw its curve
# A peer is stopped once it is clearly behind the fastest so far. Narrower margins would shorten the
# race, but could stop a winner whose first run in a new process is slowed by page faults.
CLEARLY_SLOWER = 1.3
NOISE_SECONDS = 0.4


@dataclass(frozen=True)
class Rules:
    cap: float  # seconds for one fit
    repeats: int


def load_problem(case: Case) -> Problem:
    X, y = datasets.load(case.source)
    return Problem(X, y, len(np.unique(y)), case.C, case.l1_ratio)


def race(case: Case, problem: Problem, peers: list[Peer], rules: Rules, loosen: bool = True) -> Result:
    """Time fastlr and `peers`. With `loosen` off, no peer tries a tolerance looser than its first."""
    result = Result(case, problem.X.shape, problem.n_classes, Entry("fastlr"))
    _run_fastlr(result.fastlr, problem, rules)
    if result.fastlr.failure is None:  # else there is no optimum to judge the peers by
        for peer in starting_order(peers, problem):
            _run_peer(peer, result, problem, rules, loosen)
    return result


def retime(earlier: Result, problem: Problem, peers: list[Peer], rules: Rules) -> Result:
    """Time fastlr beside only the peer and tolerance that led an earlier race."""
    rivals = []
    if leader := earlier.leader():
        entry, run = leader
        rivals = [replace(peer, first_tol=run.tol) for peer in peers if peer.name == entry.name and run.tol]
    result = race(earlier.case, problem, rivals, rules, loosen=False)
    result.earlier = earlier.earlier or earlier.peers
    return result


def _run_fastlr(entry: Entry, problem: Problem, rules: Rules) -> None:
    with _session(entry, fit_fastlr, problem) as fit:
        # The tight fit comes first because it also compiles whatever this data needs.
        if fit(TIGHT_TOL, rules.cap + PREPARATION_CAP).objective is None:
            raise ChildProcessError("the fit that finds the optimum met the time cap")
        for tol in (*PLOTTED_TOLS, *[None] * rules.repeats):
            fit(tol, rules.cap)


def _run_peer(peer: Peer, result: Result, problem: Problem, rules: Rules, loosen: bool) -> None:
    cap = rules.cap
    if leader := result.leader():
        cap = min(cap, CLEARLY_SLOWER * leader[1].seconds + NOISE_SECONDS)
    entry = Entry(peer.name)
    result.peers.append(entry)
    with _session(entry, peer.fit, problem) as fit:

        def attempt(tol: float) -> Outcome:
            run = fit(tol, cap)
            return (
                "capped" if run.objective is None else "reached" if run.reaches(result.optimum) else "missed"
            )

        if tol := climb(attempt, peer.first_tol, loosen):
            for _ in range(rules.repeats - 1):
                fit(tol, cap)


@contextmanager
def _session(
    entry: Entry, fit: Callable[..., Coefficients], problem: Problem
) -> Iterator[Callable[[float | None, float], Run]]:
    """Yield a function that times and scores one fit. Runs, and a failure, are recorded in `entry`."""

    def run(tol: float | None, cap: float) -> Run:
        try:
            seconds, (coef, intercept) = process.timed(tol, cap=cap)
        except TimeoutError:
            seconds, value = cap, None
        else:
            value = objective(coef, intercept, problem.X, problem.y, problem.C, problem.l1_ratio)
            if not math.isfinite(value):
                raise ChildProcessError(f"the coefficients are not finite at tol={tol}")
        entry.runs.append(Run(tol, seconds, value))
        ending = "stopped" if value is None else f"objective {value:.9g}"
        print(f"  {entry.name}, tol={tol or 'default'}: {seconds:.3g} s, {ending}", file=sys.stderr)
        return entry.runs[-1]

    with CappedProcess(partial(_warmed_up, fit, problem)) as process:
        try:
            yield run
        except ChildProcessError as error:
            entry.failure = str(error)
            print(f"  {entry.name} failed: {error}", file=sys.stderr)


def _warmed_up(fit: Callable[..., Coefficients], problem: Problem) -> Callable[..., Coefficients]:
    """Import and compile on a toy problem of the same kind, and return the fit of the real one."""
    n_classes = min(problem.n_classes, 3)
    y = np.arange(60) % n_classes
    X = np.random.default_rng(0).normal(size=(60, 4)) + np.eye(4)[y]
    fit(Problem(sp.csr_matrix(X) if problem.sparse else X, y, n_classes, 1.0, problem.l1_ratio), 1e-3)
    # Unpickled arrays can sit in the message's memory; copies are allocated as a user's would be.
    return partial(fit, replace(problem, X=problem.X.copy(), y=problem.y.copy()))
