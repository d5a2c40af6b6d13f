"""Time a fit on local Dask workers beside Newton's method in memory and, if it is installed, dask-ml.

python -m benchmarks.cluster [DATA] [-C 1] [--workers 2] [--peer lbfgs:COO] ...
"""

import json
import logging
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from logging.handlers import BufferingHandler
from operator import methodcaller
from typing import Any

import click
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait

import fastlr
from benchmarks import datasets, environment
from benchmarks.race.ladder import Outcome, climb
from benchmarks.race.results import TARGET_GAP
from benchmarks.scoring import objective
from benchmarks.timing import PREPARATION_CAP, CappedProcess, timed
from fastlr.datasets import make_sparse_problem

LARGE = (2_750_000, 1_000_000, 40)  # rows, columns and draws in a row: 108 million non-zeros
# dask-ml's solvers that take a penalty, on each kind of sparse block that it accepts.
PEERS = [f"{solver}:{kind}" for solver in ("lbfgs", "admm", "proximal_grad") for kind in ("COO", "GCXS")]
Score = Callable[[Any, Any], float]


def publish(client: Client, name: str, array: Any, n_blocks: int) -> None:
    """Deal blocks of rows to the workers in turn, as a Dask array that any client can ask for."""
    workers, blocks = list(client.nthreads()), []
    for index, (start, stop) in enumerate(pairwise(np.linspace(0, array.shape[0], n_blocks + 1, dtype=int))):
        sent = client.scatter(array[start:stop], [workers[index % len(workers)]], hash=False, direct=True)
        block = client.submit(methodcaller("copy"), sent)  # in memory of its own, as if read from a file
        blocks.append(da.from_delayed(block, (stop - start, *array.shape[1:]), meta=array[:0]))
    client.publish_dataset(da.concatenate(blocks).persist(), name=name)


def fastlr_client(address: str, parameters: dict[str, Any]) -> Callable[[int | None, bool], dict[str, Any]]:
    """Connect, and return a fit of the first `n_blocks` that also counts its traffic, and its memory if asked."""
    client, rounds = Client(address), BufferingHandler(capacity=10**9)
    logging.disable(logging.NOTSET)  # the process starts with its logs off
    log = logging.getLogger("fastlr.rounds")
    log.addHandler(rounds)
    log.setLevel(logging.DEBUG)
    X, y, estimator = client.get_dataset("X"), client.get_dataset("y"), fastlr.LogisticRegression

    def fit(n_blocks: int | None, traces_memory: bool) -> dict[str, Any]:
        rounds.flush()
        if traces_memory:
            tracemalloc.start()
        with client.as_current():
            model = estimator(**parameters).fit(X.blocks[:n_blocks], y.blocks[:n_blocks])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        _, sent, received = np.sum([np.array(record.args) for record in rounds.buffer], axis=0)
        traffic = {
            "rounds": len(rounds.buffer),
            "MB to a worker": sent / 1e6,
            "MB from a worker": received / 1e6,
        }
        return {"coefficients": (model.coef_, model.intercept_), "traffic": traffic, "peak": peak}

    return fit


def dask_ml_client(address: str, peer: str, C: float) -> Callable[[float], Any]:
    """Connect and convert the blocks, untimed. dask-ml takes no SciPy blocks, and adds no intercept to sparse ones."""
    import sparse
    from dask_ml.linear_model import LogisticRegression

    client, (solver, kind) = Client(address), peer.split(":")
    X, y = client.get_dataset("X"), client.get_dataset("y")

    def convert(block: Any) -> Any:
        ones = np.ones((block.shape[0], 1))
        if not sp.issparse(block):
            return np.hstack([block, ones])
        return getattr(sparse, kind)(sp.hstack([block, sp.csr_matrix(ones)], format="csr"))

    def converted(X: Any) -> Any:
        meta = convert(X.blocks[0][:1].compute())[:0]
        blocks = X.map_blocks(convert, chunks=(X.chunks[0], X.shape[1] + 1), meta=meta).persist()
        wait(blocks)
        return blocks

    X_head, y_head = (da.concatenate([block[:20] for block in array.blocks]) for array in (X, y))
    X = converted(X)

    def fit(tol: float, X: Any = X, y: Any = y, max_iter: int = 100_000) -> Any:
        options = {"normalize": False} | ({"abstol": tol / 100, "reltol": tol} if solver == "admm" else {})
        tol *= len(y) if solver == "lbfgs" else 1  # it bounds a gradient that is summed over the rows
        model = LogisticRegression(
            C=C, tol=tol, solver=solver, max_iter=max_iter, fit_intercept=False, solver_kwargs=options
        )
        with client.as_current():
            coef = model.fit(X, y).coef_
        return coef[:-1], coef[-1]

    fit(1, converted(X_head), y_head, max_iter=1)  # each worker compiles its products
    return fit


def time_dask_ml(address: str, peer: str, C: float, gap: Score, cap: float) -> dict[str, Any]:
    """Its time at the loosest tolerance that reaches the target, or else how far it got."""
    runs: dict[float, dict[str, Any]] = {}

    def attempt(tol: float) -> Outcome:
        try:
            seconds, coefficients = process.timed(tol, cap=cap)
        except TimeoutError:
            return "capped"
        runs[tol] = {"seconds": seconds, "gap": gap(*coefficients), "tol": tol}
        click.echo(f"dask-ml {peer}: {runs[tol]}", err=True)
        return "reached" if runs[tol]["gap"] <= TARGET_GAP else "missed"

    with CappedProcess(partial(dask_ml_client, address, peer, C)) as process:
        tol = climb(attempt, 1e-3)
    closest = min(runs.values(), key=lambda run: run["gap"], default=None)
    return runs[tol] if tol else {"not there after seconds": cap, "closest": closest}


def time_fastlr(address: str, parameters: dict[str, Any], n_blocks: int, repeats: int) -> dict[str, Any]:
    with CappedProcess(partial(fastlr_client, address, parameters)) as process:
        run = partial(process.timed, cap=10 * PREPARATION_CAP)
        peaks = {f"{count} blocks": run(count, True)[1]["peak"] / 1e6 for count in (n_blocks, n_blocks // 2)}
        seconds, fit = min((run(None, False) for _ in range(repeats)), key=lambda result: result[0])
    return {
        "seconds": seconds,
        "coefficients": fit["coefficients"],
        **fit["traffic"],
        "client's peak MB": peaks,
    }


@click.command()
@click.argument("data", required=False)
@click.option("-C", "C", default=1.0, show_default=True)
@click.option("--l1-ratio", default=0.0, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True, help="Each has one thread.")
@click.option("--blocks", type=click.IntRange(2), default=8, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Best of this many.")
@click.option("--peer", "peers", type=click.Choice(PEERS), multiple=True, help="[default: all that apply]")
@click.option("--cap", default=60.0, show_default=True, help="Seconds allowed for one fit by dask-ml.")
def main(
    data: str | None,
    C: float,
    l1_ratio: float,
    workers: int,
    blocks: int,
    repeats: int,
    peers: Any,
    cap: float,
) -> None:
    """Print the results as JSON. DATA is a set's name or a file; the default is large and synthetic."""
    X, y = datasets.load(data) if data else make_sparse_problem(*LARGE)
    parameters: dict[str, Any] = {"C": C, "l1_ratio": l1_ratio}
    value = partial(objective, X=X, y=y, C=C, l1_ratio=l1_ratio)
    tight = fastlr.LogisticRegression(tol=TARGET_GAP / 50, **parameters).fit(X, y)
    optimum = value(tight.coef_, tight.intercept_)

    def gap(coef: Any, intercept: Any) -> float:
        return value(coef, intercept) / optimum - 1

    results: dict[str, Any] = {"shape": X.shape, "entries": X.size, **parameters, "workers": workers}
    results["environment"] = environment.describe(["dask", "distributed", "dask-ml", "dask-glm", "sparse"])
    for solver in ("newton", "auto")[bool(l1_ratio) :]:
        model = fastlr.LogisticRegression(solver=solver, n_jobs=workers, **parameters)
        seconds = min(timed(model.fit, X, y)[0] for _ in range(repeats))
        results[f"in memory, {solver}"] = {"seconds": seconds, "gap": gap(model.coef_, model.intercept_)}
    # Without these addresses, Dask would listen on every interface.
    private = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs="ERROR", **private) as cluster,
        Client(cluster) as client,
    ):
        publish(client, "X", X, blocks)
        publish(client, "y", y, blocks)
        results["on Dask"] = own = time_fastlr(cluster.scheduler_address, parameters, blocks, repeats)
        own["gap"] = gap(*own.pop("coefficients"))
        if find_spec("dask_ml") and y.max() == 1 and not l1_ratio:
            for peer in peers or PEERS[:: 1 if sp.issparse(X) else 2]:
                results[f"dask-ml, {peer}"] = time_dask_ml(cluster.scheduler_address, peer, C, gap, cap)
    click.echo(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
