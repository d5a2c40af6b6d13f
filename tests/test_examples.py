import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run_example(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert plt.imread(f"{name}.png").std() > 0
        return variables

    yield run_example
    plt.close("all")


def test_every_example_has_a_test():
    tested = Path(__file__).read_text(encoding="utf-8")
    assert [path.name for path in EXAMPLES.glob("*.py") if f'run("{path.stem}")' not in tested] == []


def test_iris_gives_the_known_boundary_and_probability(run, capsys):
    iris = run("iris")
    assert iris["boundary"] == pytest.approx(1.66, abs=0.005)
    assert iris["probabilities"][2] == pytest.approx(0.9425, abs=5e-5)
    assert "virginica with probability 0.9425" in capsys.readouterr().out


def test_smaller_batches_descend_further_and_softmax_beats_one_vs_rest(run):
    example = run("descent")
    batch, mini_batch, per_sample = (model.history_[-1].objective for model in example["descents"].values())
    assert batch > mini_batch > per_sample > example["optimum"]
    assert example["log_losses"]["softmax"] < example["log_losses"]["one-vs-rest"]


def test_text_is_classified_by_telling_words(run):
    example = run("text")
    assert example["report"].accuracy > 0.85
    assert "header" in example["top_words"]["email"] and "logger" in example["top_words"]["logging"]
