import os

import pytest
from click.testing import CliRunner

from benchmarks import latency, scaling
from benchmarks.sweep import calls, cases, fits


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the rival runs in a forked process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_sweep_case_reports_the_gap_and_a_rival_that_reached_it():
    row = dict(zip(fits.HEADERS, fits.measure("tiny", cases.dense(100, 10), cap_ratio=1e4), strict=True))
    assert float(row["Gap"]) <= 1e-4 and row["scikit-learn's best"] != "none in time"


def test_every_call_runs_beside_its_rival(monkeypatch):
    monkeypatch.setattr(calls, "SIZES", {"tiny": lambda: cases.dense(60, 4)})
    monkeypatch.setattr(calls, "seconds", lambda call: (call(), 1.0)[1])
    assert {row[2] for row in calls.measure()} == {"1e+03 ms, 1x"}


def test_latency_compares_predictions_and_a_tiny_fit():
    result = CliRunner().invoke(latency.main, ["iris"])
    assert result.exit_code == 0 and result.output.count(" ms, ") == 3


def test_scaling_prints_a_row_for_each_size():
    result = CliRunner().invoke(
        scaling.main, ["iris", "--millions", "0.02", "--millions", "0.05", "--megabytes", "1"]
    )
    assert result.exit_code == 0, result.output
    assert all(text in result.output for text in ("GB/s", "| iris", "| 0.02M", "| 0.05M"))
