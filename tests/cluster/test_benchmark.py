import json

from click.testing import CliRunner

from benchmarks.cluster import main


def test_the_benchmark_runs_at_a_tiny_size():
    result = CliRunner().invoke(main, "breast_cancer --blocks 2 --repeats 1", catch_exceptions=False)
    report = json.loads(result.stdout)
    assert max(report[name]["gap"] for name in ("on Dask", "in memory, newton")) <= 1e-4
    assert report["on Dask"]["rounds"] > 2
    assert report["on Dask"]["MB from a worker"] > 0
