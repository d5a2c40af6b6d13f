import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread

from benchmarks.race import cold_start, tables
from benchmarks.race.__main__ import main
from benchmarks.race.cases import Case, Problem
from benchmarks.race.entrants import PEERS, installed_peers
from benchmarks.race.ladder import LADDER, RETREAT, climb
from benchmarks.race.results import Entry, Result, Run, read_json
from benchmarks.scoring import objective

MACHINE = {"processor": "any", "threads": 1, "versions": {}}
rungs = st.integers(0, len(LADDER))


@settings(derandomize=True)
@given(first=st.sampled_from(LADDER), reaches_from=rungs, capped_from=rungs)
def test_the_ladder_finds_the_loosest_tolerance_that_arrives_in_time(first, reaches_from, capped_from):
    tried = []

    def attempt(tol):
        tried.append(tol)
        rung = LADDER.index(tol)
        return "capped" if rung >= capped_from else "reached" if rung >= reaches_from else "missed"

    in_range = capped_from > LADDER.index(first) - RETREAT
    assert climb(attempt, first) == (
        LADDER[reaches_from] if reaches_from < capped_from and in_range else None
    )
    assert len(tried) == len(set(tried))


def result_of(ours, *peers):
    fastlr = Entry("fastlr", [Run(1e-7, 9.0, 100.0), Run(None, 0.5, ours)])
    return Result(Case("toy"), (2, 2), 2, fastlr, list(peers))


def test_the_winner_is_the_fastest_run_that_reaches_the_target():
    hasty = Entry("hasty", [Run(1.0, 0.1, 101.0), Run(0.3, 4.0, 100.0)])
    steady = Entry("steady", [Run(1.0, 3.0, 100.005), Run(1.0, 2.0, 100.005)])
    result = result_of(100.001, hasty, steady)
    assert (result.leader()[0].name, result.speedup()) == ("steady", 4.0)


def test_fastlr_gets_no_ratio_when_a_peer_shows_that_it_missed_the_optimum():
    result = result_of(100.0, Entry("deeper", [Run(1.0, 2.0, 99.0)]))
    assert (result.optimum, result.speedup()) == (99.0, None)
    assert "target missed" in tables.report([result], [], MACHINE)


def test_capped_and_crashed_peers_are_reported_and_give_only_a_bound():
    slow = Entry("slow", [Run(1.0, 1.0, 110.0), Run(0.3, 30.0, None)])
    text = tables.report([result_of(100.0, slow, Entry("broken", failure="exit code -11"))], [], MACHINE)
    for phrase in ("stopped at 30 s; closest gap 1.0e-01", "failed: exit code -11", "over 60.0x"):
        assert phrase in text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("n_classes", "l1_ratio"), [(2, 0.0), (2, 1.0), (2, 0.5), (3, 0.0), (3, 1.0), (3, 0.5)]
)
def test_installed_peers_minimise_the_same_objective(n_classes, l1_ratio):
    y = np.arange(1200) % n_classes
    X = np.random.default_rng(0).normal(size=(1200, 5)) + np.eye(5)[y] - np.eye(5)[:n_classes].mean(axis=0)
    problem = Problem(X, y, n_classes, 0.03, l1_ratio)
    values = {
        peer.name: objective(*peer.fit(problem, 1e-5), X, y, problem.C, l1_ratio)
        for peer in installed_peers()
        if peer.solves(problem) and peer.module != "skglm"  # it compiles for half a minute
    }
    assert values == pytest.approx(dict.fromkeys(values, min(values.values())), rel=1e-4)
    assert "scikit-learn saga" in values


def test_every_peer_enters_the_ladder_on_a_rung():
    assert {peer.first_tol for peer in PEERS} <= set(LADDER)


def test_a_race_on_a_users_file_writes_its_results_and_can_be_retimed(tmp_path):
    y = np.arange(90) % 2
    np.savez(tmp_path / "own.npz", X=np.random.default_rng(0).normal(size=(90, 4)) + y[:, None], y=y)
    first, second = tmp_path / "first", tmp_path / "second"
    arguments = [f"{tmp_path}/own.npz", "-C", "2", "--peer", "LBFGS", "-o", str(first)]
    run = CliRunner().invoke(main, arguments, catch_exceptions=False)

    (result,) = read_json(first / "race.json")
    winner, best = result.leader()
    assert (result.case.C, winner.name) == (2.0, "scikit-learn lbfgs")
    assert 0 < result.speedup() < math.inf
    loosest = max(run.tol for run in winner.runs if run.reaches(result.optimum))
    looser = LADDER[LADDER.index(loosest) - 1]
    assert [run.reaches(result.optimum) for run in winner.runs if run.tol == looser] == [False]
    assert f"scikit-learn lbfgs, tol={best.tol:g}" in run.stdout
    assert imread(first / "race.png").std() > 0
    assert json.loads((first / "race.json").read_text())["environment"]["versions"]["numpy"] == np.__version__

    CliRunner().invoke(main, ["--retime", f"{first}/race.json", "-o", str(second)], catch_exceptions=False)
    (retimed,) = read_json(second / "race.json")
    assert [(peer.name, [run.tol for run in peer.runs]) for peer in retimed.peers] == [
        (winner.name, [best.tol] * 3)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["imbd"], "neither a file nor one of"),
        (["iris", "--peer", "nobody"], "no installed peer matches 'nobody'"),
        (["unlabelled.npz"], "cannot load unlabelled.npz: expected the arrays y and"),
        (["--retime", "unlabelled.npz"], "not the JSON of a race"),
    ],
)
def test_bad_arguments_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("unlabelled.npz", X=np.eye(2))
    run = CliRunner().invoke(main, arguments)
    assert run.exit_code != 0
    assert message in run.stderr


def test_a_cold_start_begins_with_an_empty_cache_and_then_keeps_it(monkeypatch, tmp_path):
    log = tmp_path / "log"
    program = f"""
import os
cache = os.environ["NUMBA_CACHE_DIR"]
print("{{library}}", os.path.exists(cache), file=open({str(log)!r}, "a"), flush=True)
os.makedirs(cache, exist_ok=True)
"""
    monkeypatch.setattr(cold_start, "PROGRAM", program)
    cold_start.measure("iris", repeats=1)
    assert log.read_text().splitlines() == ["fastlr False", "fastlr True", "sklearn.linear_model True"]
