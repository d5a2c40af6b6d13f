"""Options and the report of `pytest benchmarks`."""

from collections.abc import Iterator
from typing import Any

import pytest
from tabulate import tabulate

from benchmarks import environment

_COLUMNS = ("numpy", "scipy", "numba", "cython")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tiny", action="store_true", help="run on a few rows, only to show that it runs")
    parser.addoption(
        "--data",
        action="append",
        help="a set's name or a file, as for the race; may be repeated (default: the two synthetic sets)",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "source" in metafunc.fixturenames:
        sources = metafunc.config.getoption("data") or ["synthetic", "synthetic_softmax"]
        metafunc.parametrize("source", sources, scope="module")


def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    machine_info["fastlr"] = environment.describe()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter: Any, config: Any) -> Iterator[None]:
    """End with each group's ratios to NumPy; pytest-benchmark's own are to the fastest."""
    yield
    groups: dict[str, dict[str, float]] = {}
    for result in config._benchmarksession.benchmarks:
        if result:
            groups.setdefault(result.group, {})[result.params["backend"]] = result.stats.min

    def cell(times: dict[str, float], name: str) -> str:
        return f"{1e3 * times[name]:.1f} ms, {times['numpy'] / times[name]:.1f}x" if name in times else ""

    rows = [
        [group, *(cell(times, name) for name in _COLUMNS)]
        for group, times in groups.items()
        if "numpy" in times
    ]
    if rows:
        terminalreporter.section("fastest time, and speed relative to NumPy")
        terminalreporter.write_line(tabulate(rows, ["", *_COLUMNS]))
