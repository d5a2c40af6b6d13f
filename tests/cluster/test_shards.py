import gzip
import socket
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import fastlr
from tests.cli.test_commands import output_of, run
from tests.reference import assert_optimal, count_problem


@pytest.fixture(autouse=True)
def problem(tmp_path, monkeypatch):
    """Twelve shards in a fresh working folder: one is empty, one compressed, and only one has the last column."""
    monkeypatch.chdir(tmp_path)
    X, y = count_problem(n_rows=330)
    X = X.toarray()
    X[:, -1] = np.arange(330) == 100
    for index in range(11):
        rows = slice(30 * index, 30 * index + 30)
        with (gzip.open if index == 5 else open)(f"part-{index}.svm", "wb") as file:
            dump_svmlight_file(X[rows], 2 * y[rows] - 1, file, zero_based=False)
    Path("part-11.svm").touch()
    return X, 2 * y - 1


def test_workers_read_shards_in_natural_order_to_one_width(client, problem):
    X, y = fastlr.load_libsvm_shards("part-*.svm")
    assert (X.shape, X.numblocks) == ((330, 30), (12, 1))
    np.testing.assert_array_equal(X.compute().toarray(), problem[0])
    np.testing.assert_array_equal(y.compute(), problem[1])
    assert_optimal(fastlr.LogisticRegression().fit(X, y), *problem)


def test_a_list_and_a_width_are_taken_as_given(problem):
    with pytest.warns(UserWarning, match=r"part-3.svm: ignored 1 column"):
        X, _ = fastlr.load_libsvm_shards([Path("part-3.svm"), "part-0.svm"], n_features=29)
    np.testing.assert_array_equal(X.compute().toarray(), problem[0][np.r_[90:120, 0:30], :29])
    assert fastlr.load_libsvm_shards("part-0.svm", 50)[0].compute().shape == (30, 50)


def test_the_index_base_is_never_guessed_for_one_shard():
    Path("a.txt").write_text("1 0:5\n")
    Path("b.txt").write_text("0 1:6 2:7\n")
    with pytest.raises(ValueError, match=r"a\.txt, line 1: found index 0"):
        fastlr.load_libsvm_shards("*.txt")
    X, _ = fastlr.load_libsvm_shards("*.txt", zero_based=True)
    assert X.compute().toarray().tolist() == [[5, 0, 0], [0, 6, 7]]


def test_faults_name_the_shard(client):
    Path("part-7.svm").write_text("1 1:1\n1 2:x\n")
    with pytest.raises(ValueError, match=r"part-7\.svm, line 2"):
        fastlr.load_libsvm_shards("part-*.svm")
    with pytest.raises(FileNotFoundError, match=r"absent\.svm"):
        fastlr.load_libsvm_shards(["part-0.svm", "absent.svm"])
    with pytest.raises(FileNotFoundError, match="No file matches"):
        fastlr.load_libsvm_shards("piece-*.svm")


def test_train_fits_shards_on_a_scheduler(cluster, problem):
    printed = output_of(
        ["train", "part-*.svm", "-o", "m", "-C", "3", "--scheduler", cluster.scheduler_address]
    )
    assert "Read 330 rows and 30 features." in printed
    assert any(group.startswith("fastlr-pass") for group in cluster.scheduler.task_prefixes)
    assert_optimal(fastlr.load("m"), *problem, C=3)


@pytest.mark.parametrize("shards", [["?.txt"], ["a.txt", "b.txt", "c.txt"]])
def test_train_finds_one_index_base_and_the_same_model_as_for_one_file(shards):
    texts = {"a.txt": "+1 1:2 3:1\n+1 2:1\n", "b.txt": "-1 0:1 1:1\n", "c.txt": "-1\n"}
    for name, text in (texts | {"whole": "".join(texts.values())}).items():
        Path(name).write_text(text)
    output_of(["train", "whole", "-o", "expected", "--class-weight", "+1=2"])
    assert "Indices count from 0" in output_of(["train", *shards, "-o", "m", "--class-weight", "+1=2"])
    np.testing.assert_allclose(fastlr.load("m").coef_, fastlr.load("expected").coef_)
    assert output_of(["predict", "m", "whole"]) == output_of(["predict", "expected", "whole"])


def test_train_explains_mistakes_in_one_line(monkeypatch):
    monkeypatch.setattr("fastlr.crew._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for command, message in [
            ("piece-*.svm -o m", "No file matches piece-*.svm"),
            ("part-*.svm -o part-3.svm", "would replace the input"),
            ("part-*.svm -o m --target y", "not tables"),
            ("part-*.svm -o m --stream", "not tables or streams"),
            (f"- -o m --scheduler {address}", "standard input"),
            (f"part-*.svm -o m --scheduler {address}", f"connect to {address}"),
        ]:
            result = run(["train", *command.split()])
            assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
            assert message in result.stderr
    assert not Path("m").exists()
