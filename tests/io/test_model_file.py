import datetime
import decimal
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import fastlr
from fastlr.io.stored_values import pack, unpack
from fastlr.io.streams import replacing

X, y = load_iris(return_X_y=True)
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    fastlr.save(fastlr.LogisticRegression().fit(X, y), tmp_path / "iris.model")
    return tmp_path / "iris.model"


def reloaded(model, path):
    fastlr.save(model, path)
    return fastlr.load(path)


def rewrite(path, edit=lambda document: None, members=()):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents["model.json"])
    edit(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (contents | {"model.json": json.dumps(document)} | dict(members)).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("model", "features", "labels"),
    [
        (fastlr.LogisticRegression(), X, y),
        (fastlr.LogisticRegressionCV(Cs=np.array([0.1, 1]), l1_ratios=(0, 1), cv=2), X, y),
        (fastlr.SGDLogisticRegression(max_iter=3, tol=None), X, y),
        (fastlr.LogisticRegression(multi_class="ovr"), X.astype(np.float32), np.array(["a", "é", "c"])[y]),
        (fastlr.LogisticRegression(np.inf, threshold=0.3, class_weight={True: 2}), X, y == 1),
        (fastlr.LogisticRegression(), pd.DataFrame(X, columns=list("abcd")), pd.Series(y).map(str)),
        (fastlr.LogisticRegression(), X, y.astype("datetime64[D]")),
    ],
)
def test_a_loaded_model_has_the_same_state_and_predicts_the_same_bits(model, features, labels, path):
    copy = reloaded(model.fit(features, labels), path)
    assert type(copy) is type(model)
    np.testing.assert_equal(vars(copy), vars(model))
    assert copy.classes_.dtype == model.classes_.dtype
    assert copy.predict_proba(features).tobytes() == model.predict_proba(features).tobytes()
    assert np.array_equal(copy.predict(features), model.predict(features))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"average": True, "batch_size": 8}])
def test_a_loaded_descent_goes_on_as_if_it_had_never_been_saved(options, path):
    model = fastlr.SGDLogisticRegression(**options).partial_fit(X[::2], y[::2], classes=[0, 1, 2])
    copy = reloaded(model, path)
    assert np.array_equal(copy.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    "value",
    [
        {1: -np.inf, "1": (b"\xff", None), (2, 3): [np.float32(0.1)], "type": 10**30},
        np.array([datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), decimal.Decimal("1.10")]),
        np.fromiter([(1, 2), (3, 4)], object),
        np.asfortranarray(np.eye(20, 30, 3, np.float32)),
    ],
)
def test_values_survive_json_and_arrays(value):
    arrays = {}
    copy = unpack(json.loads(json.dumps(pack(value, arrays), allow_nan=False)), arrays.get)
    np.testing.assert_equal(copy, value)
    assert repr(copy) == repr(value)


@pytest.mark.parametrize("generator", [np.random.default_rng(1), np.random.RandomState(1)])
def test_a_random_generator_goes_on_where_it_was(generator, path):
    copy = reloaded(fastlr.LogisticRegression(random_state=generator).fit(X, y), path)
    assert copy.random_state.random() == generator.random()


def test_a_parameter_that_is_code_is_left_out_and_fails_a_refit(path):
    model = fastlr.LogisticRegressionCV(Cs=2, cv=StratifiedKFold(2)).fit(X, y)
    copy = reloaded(model, path)
    assert np.array_equal(copy.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="<not saved: StratifiedKFold>"):
        copy.fit(X, y)


@pytest.mark.parametrize("name", ["table", "search", "descent"])
def test_files_of_format_version_1_keep_their_predictions(name):
    """The fixtures stand for users' files: never write them again."""
    model = fastlr.load(FIXTURES / f"version-1-{name}.model")
    features, labels, _ = fastlr.load_table(FIXTURES / "rows.csv", "plan", schema=model.table_schema_)
    expected = np.loadtxt(FIXTURES / f"version-1-{name}.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(model.predict_proba(features), expected, rtol=1e-12)
    again = model.partial_fit if name == "descent" else model.fit
    assert np.mean(again(features, labels).predict(features) == labels) > 0.5


def test_a_file_of_format_version_2_keeps_its_missing_numbers_and_predictions():
    """From `fastlr train --stream --missing 47 --l1-ratio 0.5` on rows.csv."""
    model = fastlr.load(FIXTURES / "version-2-descent.model")
    features, labels, _ = fastlr.load_table(FIXTURES / "rows.csv", "plan", schema=model.table_schema_)
    assert features[1, 1] == 1
    expected = np.loadtxt(FIXTURES / "version-2-descent.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(model.predict_proba(features), expected, rtol=1e-12)
    assert np.mean(model.partial_fit(features, labels).predict(features) == labels) > 0.5


def test_a_mostly_zero_model_is_small(path):
    model = fastlr.load(path)
    model.coef_, model.n_features_in_ = np.pad(model.coef_, [(0, 0), (0, 199_996)]), 200_000
    assert np.array_equal(reloaded(model, path).coef_, model.coef_)
    assert path.stat().st_size < 4000


def test_every_truncation_and_flipped_byte_is_an_error_or_harmless(path):
    whole, expected = path.read_bytes(), fastlr.load(path).predict_proba(X)
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"iris\.model is damaged or cut short"):
            fastlr.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            model = fastlr.load(path)
        except ValueError:
            continue
        assert np.array_equal(model.predict_proba(X), expected)


def test_foreign_files_are_refused(path):
    archive = io.BytesIO()
    np.savez(archive, X)
    for content in (pickle.dumps(X), archive.getvalue(), b"solver_type L2R_LR\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a fastlr model file"):
            fastlr.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(version=3), "format version 3, from a newer fastlr"),
        (lambda document: document.update(estimator="load"), "uses 'load', which needs a newer"),
        (lambda document: document["parameters"].update(future=1), "uses 'future', which needs a newer"),
        (lambda document: document["attributes"].update(n_features_in_=5), "do not match"),
        (lambda document: document["attributes"]["history_"][0].update(name="Path"), "damaged"),
    ],
)
def test_newer_or_inconsistent_files_are_refused(path, edit, message):
    rewrite(path, edit)
    with pytest.raises(ValueError, match=message):
        fastlr.load(path)


def test_a_pickled_array_is_never_unpickled(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([0, 1, 2], object))
    rewrite(path, members={"0.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle"):
        fastlr.load(path)


def test_a_failed_save_leaves_the_earlier_file(path):
    before, model = path.read_bytes(), fastlr.load(path)
    with pytest.raises(NotFittedError):
        fastlr.save(fastlr.LogisticRegression(), path)
    with pytest.raises(TypeError, match="own estimators"):
        fastlr.save(make_pipeline(model), path)
    model.hook_ = print
    with pytest.raises(TypeError, match="cannot hold"):
        fastlr.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_replacing_follows_a_link_and_keeps_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
