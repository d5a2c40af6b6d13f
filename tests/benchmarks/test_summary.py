from click.testing import CliRunner

from benchmarks.summary import main


def test_the_comparison_runs_and_both_libraries_give_one_table():
    output = CliRunner().invoke(main, "--rows 2000 --columns 3 --repeats 1", catch_exceptions=False).output
    row = next(line for line in output.splitlines() if "statsmodels, defaults" in line)
    assert float(row.split("|")[-2]) < 1e-8
