import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_expit, log_softmax
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from fastlr import LogisticRegression
from tests.reference import assert_optimal, gaussian_problem, logits, objective


def exact_sklearn(**parameters):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **parameters)


@parametrize_with_checks([LogisticRegression(), LogisticRegression(multi_class="ovr")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_feature_names_are_checked_and_forgotten_on_refit():
    check_dataframe_column_names_consistency("LogisticRegression", LogisticRegression())
    X, y = gaussian_problem()
    model = LogisticRegression().fit(pd.DataFrame(X, columns=list("abcde")), y)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0, 1: 0.5}])
def test_weighted_fit_matches_scikit_learn(n_classes, class_weight):
    X, y = gaussian_problem(n_classes=n_classes)
    weight = np.random.default_rng(0).integers(0, 9, len(y)) * (1.0 + 4 * (y == 0))
    before = weight.copy()
    ours = LogisticRegression(C=0.3, class_weight=class_weight).fit(X, y, weight)
    assert np.array_equal(weight, before)
    theirs = exact_sklearn(C=0.3, class_weight=class_weight).fit(X, y, weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


def test_one_vs_rest_matches_scikit_learn():
    X, y = load_iris(return_X_y=True)
    ours, theirs = (
        LogisticRegression(multi_class="ovr").fit(X, y),
        OneVsRestClassifier(exact_sklearn()).fit(X, y),
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert ours.n_iter_.shape == (3,) and {step.model for step in ours.history_} == {0, 1, 2}


def test_a_class_without_weight_is_as_if_absent():
    X, y = gaussian_problem(n_rows=300, n_classes=4)
    model = LogisticRegression().fit(X, y, y != 1)
    assert model.classes_.tolist() == [0, 2, 3]
    assert_optimal(model, X[y != 1], y[y != 1])


@pytest.mark.parametrize("n_classes", [2, 3, 20])
def test_probabilities_and_their_logarithms_are_exact_for_any_score(n_classes):
    X, y = gaussian_problem(n_rows=1000, n_classes=n_classes)
    model = LogisticRegression().fit(X, y)
    far = np.vstack([scale * X[:20] for scale in (1, 30, 1000, 1e100)])
    scores = far @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(far).reshape(scores.shape), scores, rtol=1e-10)
    expected = log_softmax(logits(scores), axis=1)
    np.testing.assert_allclose(model.predict_log_proba(far), expected, rtol=1e-10, atol=1e-15)
    np.testing.assert_allclose(model.predict_proba(far), np.exp(expected), rtol=1e-9, atol=1e-300)
    np.testing.assert_array_equal(model.predict(far), expected.argmax(axis=1))


def test_a_nearly_certain_class_keeps_the_digits_of_its_logarithm():
    model = LogisticRegression()
    model.classes_, model.coef_, model.intercept_ = np.arange(2), np.ones((1, 1)), np.zeros(1)
    np.testing.assert_allclose(model.predict_log_proba([[100.0]]), [log_expit([-100.0, 100.0])], rtol=1e-14)
    model.classes_, model.coef_, model.intercept_ = np.arange(3), np.eye(3, 1), np.zeros(3)
    assert model.predict_log_proba([[100.0]])[0, 0] == pytest.approx(-2 * np.exp(-100), rel=1e-14, abs=0)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.9, 1])
def test_threshold_moves_the_decision(threshold):
    X, y = gaussian_problem()
    model = LogisticRegression(threshold=threshold).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expit(model.decision_function(X)) > threshold)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [(2, {}), (3, {"C": np.inf}), (2, {"threshold": 0.2}), (3, {"multi_class": "ovr"})],
)
def test_to_sklearn_predicts_the_same(n_classes, parameters):
    X, y = gaussian_problem(n_classes=n_classes)
    X, y = pd.DataFrame(X, columns=list("abcde")), np.array(list("xyz"))[y]
    model = LogisticRegression(**parameters).fit(X, y)
    exported = model.to_sklearn()
    assert type(exported).__module__.startswith("sklearn.")
    np.testing.assert_allclose(exported.predict_proba(X), model.predict_proba(X), atol=1e-12)
    np.testing.assert_array_equal(exported.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"alpha": 4.0}, {"C": 0.25}),
        ({"alpha": 0}, {"C": np.inf}),
        ({"penalty": None, "C": 0.01}, {"C": np.inf}),
        ({"penalty": "l2", "solver": "liblinear", "dual": True, "intercept_scaling": 5}, {}),
        ({"solver": "saga", "multi_class": "multinomial", "n_jobs": -1, "l1_ratio": None}, {}),
        (linear_model.LogisticRegression().get_params(), {}),
    ],
)
def test_scikit_learn_parameters_are_understood(theirs, ours):
    X, y = gaussian_problem(n_classes=3)
    np.testing.assert_array_equal(*(LogisticRegression(**given).fit(X, y).coef_ for given in (theirs, ours)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("C", value) for value in (0, -1, np.nan, "1")),
        *(("class_weight", value) for value in ("even", {7: 1}, {0: -1})),
        *(("threshold", value) for value in (1.5, None, 0.3)),
        ("alpha", -1),
        ("l1_ratio", 2),
        ("penalty", "l3"),
        ("solver", "adam"),
        ("multi_class", "ovo"),
        ("tol", -1),
        ("max_iter", 0),
        ("n_jobs", 0),
        ("random_state", "a"),
        ("fit_intercept", "no"),
        ("warm_start", "no"),
    ],
)
def test_a_bad_parameter_is_named_and_the_earlier_model_survives(name, value):
    X, y = gaussian_problem(n_classes=3)
    model = LogisticRegression().fit(X, y)
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y)
    assert np.array_equal(model.coef_, coef) and model.n_features_in_ == 5
    assert not hasattr(model, "feature_names_in_")


def test_warm_start_resumes_and_survives_new_classes_and_columns():
    X, y = gaussian_problem(n_rows=300, n_classes=4)
    model = LogisticRegression(warm_start=True)
    for n_classes, n_columns in [(3, 5), (2, 5), (4, 5), (4, 3)]:
        rows = X[y < n_classes, :n_columns], y[y < n_classes]
        assert_optimal(model.fit(*rows), *rows)
    assert model.fit(*rows).n_iter_ == [1]


@pytest.mark.parametrize("earlier", [{"multi_class": "ovr"}, {"l1_ratio": 1.0}])
def test_softmax_reaches_its_optimum_from_another_kind_of_model(earlier):
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression(warm_start=True, **earlier).fit(X, y)
    assert_optimal(model.set_params(multi_class="auto", l1_ratio=0.0).fit(X, y), X, y)


def test_history_ends_at_the_documented_objective(capsys):
    X, y = gaussian_problem()
    model = LogisticRegression(C=0.1, verbose=1).fit(X, y, np.full(200, 3.0))
    last = model.history_[-1]
    assert last.objective == pytest.approx(
        0.1 * objective(model.coef_, model.intercept_, X, y, 0.1, np.full(200, 3))
    )
    assert (last.solver, last.gap, len(model.history_)) == (model.solver_, model.gap_, model.n_iter_[0])
    assert "100%" in capsys.readouterr().err


def test_it_works_in_a_grid_search_and_after_pickling():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-4, 10]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"logisticregression__C": 10}
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [sp.csc_matrix, sp.coo_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_csc_and_coo_predict_as_an_array_does(dtype, container, n_classes):
    X, y = gaussian_problem(n_classes=n_classes)
    X = (3 * X).round().astype(dtype)
    model, rounding = LogisticRegression().fit(X, y), 1e-5 if dtype == np.float32 else 1e-12
    for method in (model.decision_function, model.predict, model.predict_proba, model.predict_log_proba):
        for rows in (X, X[:1]):
            np.testing.assert_allclose(method(container(rows)), method(rows), atol=rounding, strict=True)
    faulty = X.astype(float)
    faulty[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        model.predict(container(faulty))
    with pytest.raises(ValueError, match="X has 4 features, but LogisticRegression is expecting 5"):
        model.predict(container(X[:, :4]))
    corrupt = container(X)
    (corrupt.indices if corrupt.format == "csc" else corrupt.row)[3] = 10**6
    with pytest.raises(ValueError, match="corrupt"):
        model.predict(corrupt)


def test_a_true_that_coo_stores_twice_is_predicted_as_it_is_fitted():
    rng = np.random.default_rng(0)
    X = sp.coo_array((np.ones(400, bool), (rng.integers(100, size=400), rng.integers(5, size=400))))
    model = LogisticRegression().fit(X, rng.integers(2, size=100))
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X.toarray()))


def test_csc_with_indices_that_scipy_cannot_multiply_is_predicted():
    X, y = gaussian_problem()
    model, unsigned = LogisticRegression().fit(X, y), sp.csc_array(X)
    unsigned.indices = unsigned.indices.astype(np.uint64)
    np.testing.assert_allclose(model.predict_proba(unsigned), model.predict_proba(X))


def test_score_refuses_numbers_for_classes_that_are_bytes():
    X, y = gaussian_problem()
    with pytest.raises(ValueError, match="the model's classes are like b"):
        LogisticRegression().fit(X, y.astype(bytes)).score(X, y)


@pytest.mark.parametrize("names", [[0, 1, 2], [1.0, 2.0, 3.0], ["a", "b", "c"]])
def test_score_is_the_weighted_accuracy_and_refuses_labels_that_are_none(names):
    X, codes = gaussian_problem(n_classes=3)
    y, weight = np.array(names)[codes], np.linspace(0, 1, len(codes))
    model = LogisticRegression().fit(X, y)
    for given in (y, y.tolist(), y.astype(object), y[:, None]):
        assert model.score(X, given) == accuracy_score(y, model.predict(X))
    assert model.score(X, y, weight) == pytest.approx(
        accuracy_score(y, model.predict(X), sample_weight=weight)
    )
    other_kind = codes if isinstance(names[0], str) else codes.astype(str)
    for bad in (other_kind, codes + 0.5, np.where(codes, codes, np.nan), y[1:]):
        with pytest.raises(ValueError, match="label"):
            model.score(X, bad)
    with pytest.raises(ValueError, match="weight zero"):
        model.score(X, y, 0 * weight)
