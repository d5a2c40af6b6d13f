import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression as Reference

import fastlr
from fastlr.cli import main
from fastlr.io.libsvm import reader
from fastlr.io.tables import delimited


def run(command, stdin=None):
    return CliRunner().invoke(main, command, stdin, prog_name="fastlr", catch_exceptions=False)


def output_of(command, stdin=None):
    result = run(command, stdin)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """The same rows as data.svm and data.csv, in a fresh working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=200), "b": rng.normal(size=200), "rank": rng.integers(1, 4, 200)}
    )
    frame["y"] = np.where(2 * frame["a"] - frame["rank"] + 2 > rng.logistic(size=200), "Yes", "No")
    frame.to_csv("data.csv", index=False)
    lines = (f"{'+1' if y == 'Yes' else '-1'} 1:{a} 2:{b} 3:{rank}\n" for a, b, rank, y in frame.to_numpy())
    Path("data.svm").write_text("".join(lines))
    return frame


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("", {}),
        ("-C 0.05 --l1-ratio 1", {"C": 0.05, "l1_ratio": 1}),
        ("-C 0.1 --no-intercept --threshold 0.7", {"C": 0.1, "fit_intercept": False, "threshold": 0.7}),
        ("--class-weight +1=3,-1=.5 --ovr", {"class_weight": {1: 3, -1: 0.5}, "multi_class": "ovr"}),
        ("--class-weight balanced --tol 1e-6", {"class_weight": "balanced", "tol": 1e-6}),
    ],
)
def test_commands_agree_with_the_estimator(options, parameters):
    assert "-1 (" in output_of(f"train data.svm -o m {options}")
    X, y = fastlr.load_libsvm("data.svm")
    expected, model = fastlr.LogisticRegression(**parameters).fit(X, y), fastlr.load("m")
    assert model.get_params() == expected.get_params()
    assert np.array_equal(model.coef_, expected.coef_)
    assert output_of("predict m data.svm").split() == [f"{label:+.0f}" for label in expected.predict(X)]
    output_of("predict m data.svm --proba -o p.csv")
    assert Path("p.csv").read_text().startswith("P(-1),P(+1)\n")
    assert np.array_equal(np.loadtxt("p.csv", delimiter=",", skiprows=1), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "parameters"),
    [("", {}), ("-C 0.01 -C 1 --l1-ratio 0 --l1-ratio 1", {"Cs": (0.01, 1), "l1_ratios": (0, 1)})],
)
def test_cross_validation_chooses_as_the_estimator_does(options, parameters):
    (chosen,) = [
        line for line in output_of(f"train data.svm -o m --cv 3 {options}").splitlines() if "chosen" in line
    ]
    expected = fastlr.LogisticRegressionCV(cv=3, **parameters).fit(*fastlr.load_libsvm("data.svm"))
    model = fastlr.load("m")
    assert float(chosen.split()[0]) == pytest.approx(expected.C_, rel=1e-3)
    assert model.get_params() == expected.get_params()
    assert np.array_equal(model.coef_, expected.coef_)


def test_an_unpenalised_table_is_coded_against_a_reference_level(frame):
    report = output_of("train data.csv -o m --target y --categorical rank --drop b -C inf")
    assert "3 categories: '1', '2', '3'; the first is the reference" in report
    design = pd.get_dummies(frame[["a", "rank"]], columns=["rank"], drop_first=True)
    expected = Reference(C=1e12, solver="newton-cholesky", tol=1e-10).fit(design, frame["y"])
    np.testing.assert_allclose(fastlr.load("m").coef_, expected.coef_, rtol=1e-5)
    unlabelled = frame[["rank", "a"]].to_csv(sep=";", decimal=",", index=False)
    assert output_of("predict m -", unlabelled).split() == expected.predict(design).tolist()


@pytest.mark.parametrize(
    ("file", "option", "classes"), [("svm", "", ["-1", "+1"]), ("csv", "--target y", ["No", "Yes"])]
)
def test_evaluate_reports_what_the_function_does(frame, file, option, classes):
    output_of(f"train data.{file} -o m {option}")
    model = fastlr.load("m")
    expected = fastlr.evaluate(model, frame.to_numpy()[:, :3], model.classes_[(frame["y"] == "Yes") * 1])
    report = json.loads(output_of(f"evaluate m data.{file} --json --recall 0.9"))
    assert report["classes"] == classes
    assert report["confusion_matrix"] == expected.confusion_matrix.tolist()
    assert report["log_loss"] == pytest.approx(expected.log_loss)
    assert report["operating_point"]["recall"] == expected.threshold_for(recall=0.9).recall
    assert f"{expected.accuracy:.4f}" in output_of(f"evaluate m data.{file}")


def test_evaluate_counts_labels_that_training_never_saw_as_mistakes():
    output_of("train - -o m --target y", "x,y\n-1,0\n1,1\n")
    report = json.loads(output_of("evaluate m - --json", "x,y\n-1,0\n1,1.0\n1,2\n1,other\n"))
    assert (report["accuracy"], report["unknown_labels"]) == (0.5, ["2", "other"])


def test_standard_input_may_be_compressed_and_unlabelled():
    text = Path("data.svm").read_bytes()
    output_of("train - -o m", gzip.compress(text))
    assert output_of("predict m -", text.replace(b"+1 ", b"").replace(b"-1 ", b"")) == output_of(
        "predict m data.svm"
    )


def test_the_model_remembers_the_index_base_and_reports_unseen_columns():
    assert "count from 0" in output_of("train - -o m -C 100", "1 0:1\n2 1:1\n3 2:1\n")
    assert output_of("predict m -", "1:1\n2:1\n") == "2\n3\n"
    assert "count from 1" in output_of("train - -o m -C 100", "1 1:1\n2 2:1\n3 3:1\n")
    result = run("predict m -", "0:9 2:1\n3:1 7:1\n")
    assert result.stdout == "2\n3\n"
    assert "ignored 2 column(s) outside the 3 expected (index 0, 7)" in result.stderr


def test_far_apart_indices_give_the_same_model_as_adjacent_ones():
    output_of("train data.svm -o narrow")
    output_of("train - -o wide", Path("data.svm").read_text().replace(" 3:", " 5000000:"))
    wide = fastlr.load("wide").coef_
    assert np.count_nonzero(wide) == 3
    assert np.array_equal(wide[:, [0, 1, -1]], fastlr.load("narrow").coef_)


@pytest.mark.parametrize("data", ["sorted.svm", "sorted.csv --target y"])
def test_streaming_nears_the_optimum_even_on_a_file_sorted_by_label(data, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 2500)
    for name, start in (("svm", 0), ("csv", 1)):
        lines = Path(f"data.{name}").read_text().splitlines(keepends=True)
        rows = sorted(lines[start:] * 20, key=lambda line: "+1" in line or "Yes" in line)
        Path(f"sorted.{name}").write_text("".join(lines[:start] + rows))
    output_of(f"train {data} -o exact --class-weight balanced")
    assert "3 epochs" in output_of(f"train {data} -o m --class-weight balanced --stream --epochs 3")
    exact, model, X = fastlr.load("exact"), fastlr.load("m"), fastlr.load_libsvm("data.svm")[0]
    assert np.abs(model.predict_proba(X) - exact.predict_proba(X)).max() < 0.1
    assert model.partial_fit(X, model.predict(X)).n_iter_ == 4


def test_streaming_warns_only_if_its_epochs_run_out_before_tol_is_met():
    assert "2 epochs ran out" in run("train data.svm -o m --stream --tol 1e-9 --epochs 2").stderr
    output_of("train data.svm -o m --stream --tol 0.1 --epochs 50")
    assert fastlr.load("m").n_iter_ < 50


def test_a_model_from_python_reads_a_table_by_its_feature_names(frame):
    model = fastlr.LogisticRegression().fit(frame[["b", "a"]], frame["y"])
    fastlr.save(model, "m")
    assert output_of("predict m data.csv").split() == model.predict(frame[["b", "a"]]).tolist()


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("train absent -o out", None, "does not exist"),
        ("train data.svm", None, "Missing option '-o'"),
        ("train data.svm -o out -C 0", None, "C must be a positive number"),
        ("train data.svm -o out --class-weight 2=1", None, "No class is named '2'"),
        ("train data.svm -o out --class-weight 1:2", None, "pairs such as"),
        ("train data.csv -o out", None, "--target"),
        ("train data.csv -o out --target a", None, "200 different labels"),
        ("train data.csv -o out --target y --encoding klingon", None, "not a known encoding"),
        ("train - -o out --stream", "1 1:1", "needs a file"),
        ("train data.svm -o out --stream --ovr", None, "cannot be combined"),
        ("train data.svm -o out -C 1 -C 2", None, "need --cv"),
        ("train - -o out --cv 3 --l1-ratio 2", "never read", "l1_ratio must be"),
        ("train - -o out", "", "has no rows"),
        ("train - -o out", "1 1:1\n1 1:2\n", "only one class"),
        ("train - -o out", "1 1:1\n\x1b[2J 1:x\n", "line 2"),
        ("train - -o absent/out", "never read", "absent/out: No such file"),
        ("train data.svm -o ./data.svm", None, "would replace the input"),
        ("predict data.svm m -o out", None, "not a fastlr model"),
        ("predict m data.csv -o out", None, "no column names"),
        ("predict m - -o out", "1:1\n1:?\n", "line 2"),
        ("predict m - -o out", "", "has no rows"),
        ("predict m data.svm -o m", None, "would replace the input"),
        ("evaluate m -", "1:1\n", "not with a label"),
        ("demo --rows 1", None, "--rows"),
        ("--nonsense", None, "No such option"),
    ],
)
def test_a_mistake_gives_one_line_and_damages_nothing(command, stdin, message):
    output_of("train data.svm -o m")
    Path("out").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, stdin)
    (line,) = result.stderr.splitlines()
    assert result.exit_code != 0
    assert line.startswith("Error: ")
    assert message in line
    assert line.isprintable()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_train_and_predict_never_import_scikit_learn_or_pandas():
    commands = [
        "train data.csv -o m --target y",
        "predict m data.csv",
        "train data.svm -o m --stream",
        "train data.svm -o m --cv 2 --l1-ratio 1",
        "train data.svm -o m",
        "predict m data.svm",
    ]
    script = (
        "import sys; from fastlr.cli import main\n"
        f"for command in {commands}: assert not main(command.split(), standalone_mode=False)\n"
        "assert not {'sklearn', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_fit_with_no_optimum_does_not_claim_a_distance_to_it():
    result = run("train - -o m -C inf", "0 1:-1\n1 1:1\n")
    assert "separation" in result.stderr and "without reaching an optimum" in result.stdout


def test_a_table_model_refuses_a_frame_with_other_columns(frame):
    assert run("train data.csv -o model --target y").exit_code == 0
    model = fastlr.load("model")
    assert model.score(frame[["a", "b", "rank"]], frame["y"]) > 0.7
    with pytest.raises(ValueError, match="load_table"):
        model.predict(frame[["b", "a", "rank"]])
