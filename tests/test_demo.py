import re

from click.testing import CliRunner

from fastlr.cli import main


def test_demo_shows_time_gap_and_accuracy_for_both_problems():
    result = CliRunner().invoke(main, ["demo", "--rows", "20000"])
    assert result.exit_code == 0, result.output
    gaps = [float(gap) for gap in re.findall(r"gap to the optimum: +(\S+)", result.output)]
    accuracies = [float(percent) for percent in re.findall(r"accuracy: +(\S+)%", result.output)]
    assert len(gaps) == len(accuracies) == 2 and max(gaps) <= 1e-4 and min(accuracies) > 70
