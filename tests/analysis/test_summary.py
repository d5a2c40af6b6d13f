import copy
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression as TheirLogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastlr
from tests.reference import count_problem, dense, gaussian_problem


def fit(X, y, weight=None, **parameters):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fastlr.LogisticRegression(**{"C": np.inf} | parameters).fit(X, y, weight)


def summarise(X, y, weight=None, **parameters):
    return fastlr.summary(fit(X, y, weight, **parameters), X, y, weight)


def statsmodels_fit(X, y, intercept=True):
    design = np.column_stack([np.ones((len(y), int(intercept))), dense(X)])
    return (sm.Logit if len(set(y)) == 2 else sm.MNLogit)(np.asarray(y), design).fit(disp=0, tol=1e-11)


def assert_same_table(ours, theirs, alpha=0.05):
    for own, their in [("coef", "params"), ("std_err", "bse"), ("z", "tvalues"), ("p_value", "pvalues")]:
        assert_allclose(getattr(ours, own), getattr(theirs, their).T, rtol=1e-6, atol=1e-9, err_msg=own)
    assert_allclose(ours.conf_int, theirs.conf_int(alpha), rtol=1e-6, atol=1e-9)
    assert_allclose(ours.odds_ratio, np.exp(theirs.params.T), rtol=1e-6)
    assert_allclose(ours.odds_ratio_conf_int, np.exp(theirs.conf_int(alpha)), rtol=1e-6)
    assert_allclose(ours.log_likelihood, theirs.llf, rtol=1e-10)


def spector():
    data = sm.datasets.spector.load()
    return data.exog, data.endog


def anes96():
    data = sm.datasets.anes96.load()
    return data.exog, data.endog


@pytest.mark.parametrize("load", [spector, anes96])
def test_published_data_match_statsmodels(load):
    X, y = load()
    ours, theirs = summarise(X, y), statsmodels_fit(X, y)
    assert_same_table(ours, theirs)
    assert_allclose(
        [ours.aic, ours.bic, ours.pseudo_r2, ours.null_log_likelihood],
        [theirs.aic, theirs.bic, theirs.prsquared, theirs.llnull],
        rtol=1e-6,
    )
    assert ours.names == ["intercept", *X.columns] and ours.notes == []


def test_the_printed_row_holds_every_figure():
    lines = [line.split() for line in str(summarise(*spector())).splitlines()]
    assert [
        "GPA",
        "2.82611",
        "1.26294",
        "2.24",
        "0.0252",
        "0.3508",
        "5.301",
        "16.88",
        "1.420",
        "200.6",
    ] in lines


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [sp.csr_matrix, dense, lambda X: dense(X).astype(np.float32)])
def test_weights_count_as_repeated_rows_in_any_container(container, intercept, n_classes):
    X, y = count_problem(1, 400, 5, n_classes)
    count = np.random.default_rng(0).integers(4, size=len(y))
    ours = summarise(container(X), y, count, fit_intercept=intercept)
    assert_same_table(ours, statsmodels_fit(dense(X).repeat(count, axis=0), y.repeat(count), intercept))
    assert ours.n_observations == count.sum() and "identical rows" in str(ours).replace("\n", " ")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_rough_fit_gets_the_exact_table_and_is_left_alone(n_classes):
    X, y = gaussian_problem(2, 500, 4, n_classes)
    model = fit(X, y, max_iter=2)
    before = copy.deepcopy(model)
    ours = fastlr.summary(model, X, y, confidence=0.8)
    assert_same_table(ours, statsmodels_fit(X, y), alpha=0.2)
    assert "exact optimum" in ours.notes[0]
    assert_array_equal(model.coef_, before.coef_)


def test_a_default_fit_of_many_rows_matches_statsmodels():
    X, y = gaussian_problem(3, 20_000, 30)
    assert_same_table(summarise(X, y), statsmodels_fit(X, y))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_any_class_can_be_the_reference(n_classes):
    X, y = gaussian_problem(4, 500, 3, n_classes)
    labels = np.array(list("abcd"))[y]
    ours = fastlr.summary(fit(X, labels), X, labels, reference="b")
    assert_same_table(ours, statsmodels_fit(X, np.where(y == 1, -1, y) if n_classes > 2 else 1 - y))
    assert ours.reference == "b" and ours.classes.tolist() == list("acd"[: n_classes - 1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_units_and_offsets_do_not_change_the_tests(n_classes):
    X, y = gaussian_problem(5, 500, 3, n_classes)
    ours = summarise(X * [1e-9, 1e9, 3600] + [0, 0, 1.7e9], y)
    assert_allclose(ours.z[..., 1:], statsmodels_fit(X, y).tvalues.T[..., 1:], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("extra", "involved"),
    [
        (lambda X: X[:, 0], ["x0", "x3"]),
        (lambda X: X[:, 0] + 1e-4 * X[:, 1], ["x0", "x1", "x3"]),
        (lambda X: 5 - 1e6 * X[:, 2], ["intercept", "x2", "x3"]),
        (lambda X: (X[:, 0] - X[:, 1]).astype(np.float32), ["x0", "x1", "x3"]),
        (lambda X: 0 * X[:, 0], ["x3"]),
        (lambda X: np.full(len(X), 1e-20), ["intercept", "x3"]),
        (lambda X: np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3), ["intercept", "x3"]),
    ],
)
def test_collinear_columns_are_named_and_the_rest_still_hold(extra, involved, n_classes):
    X, y = gaussian_problem(6, 400, 3, n_classes)
    ours, theirs = summarise(np.column_stack([X, extra(X)]), y), statsmodels_fit(X, y)
    assert ours.collinear == involved and not ours.separated and "Collinear: " in str(ours)
    lost = np.isin(ours.names, involved)
    assert np.isnan(ours.p_value[..., lost]).all() and np.isnan(ours.coef[..., lost]).all()
    slack = 0.05 if extra(X).dtype == np.float32 else 1e-4  # its rounding errors act as one more column
    assert_allclose(ours.std_err[..., ~lost], theirs.bse.T[..., ~lost[:-1]], rtol=slack)
    assert ours.aic == pytest.approx(theirs.aic, rel=slack)


def is_separated(X, y):
    """Whether some direction lowers no row's margin over any class, and raises one (Albert and Anderson)."""
    design, eye = np.column_stack([np.ones(len(y)), X]), np.eye(y.max() + 1)
    margins = np.array(
        [np.kron(eye[own] - other, row) for row, own in zip(design, y, strict=True) for other in eye]
    )
    return linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-6


def small_categorical_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(12, 70), rng.integers(2, 4)
    X = np.column_stack([np.eye(4)[rng.integers(4, size=n_rows)][:, 1:], rng.integers(5, size=n_rows)])
    y = np.argmax(X @ rng.normal(size=(4, n_classes)) / 2 + rng.gumbel(size=(n_rows, n_classes)), axis=1)
    y[:n_classes] = range(n_classes)
    return X @ (np.eye(4) if seed % 2 else rng.normal(size=(4, 4))) + 100 * (seed % 5 == 0), y


def test_separation_is_reported_exactly_when_a_linear_program_finds_it():
    verdicts = []
    for seed in range(60):
        X, y = small_categorical_problem(seed)
        ours = summarise(X, y)
        assert ours.separated == is_separated(X, y) == (ours.p_value is None), seed
        verdicts.append(ours.separated)
    assert 15 < sum(verdicts) < 45


def test_separation_is_found_among_nearly_collinear_columns():
    X, y = small_categorical_problem(330)
    assert is_separated(X, y) and summarise(X * [1e-3, 1, 1e3, 10], y).separated


def test_a_far_outlier_is_not_separation():
    X, y = gaussian_problem(7, n_columns=2)
    theirs = statsmodels_fit(X, y)
    ours = summarise(np.vstack([X, [1e7 * theirs.params[1], 0]]), np.append(y, 1))
    assert_same_table(ours, theirs)


def test_separation_names_its_column_and_prints_no_coefficients():
    X, y = gaussian_problem(7)
    rare = (np.arange(len(y)) < 12) & (y == 1)
    ours = summarise(pd.DataFrame({"age": X[:, 0], "rare": rare}), y)
    assert "separation" in ours.notes[0] and "of 'rare' grow" in ours.notes[0]
    assert "odds ratio" not in str(ours) and ours.aic is None
    levels = pd.DataFrame({"rare": rare, "low": ~rare & (X[:, 0] < 0), "high": ~rare & (X[:, 0] >= 0)})
    assert "'rare'" in summarise(levels, y).notes[0]  # collinear as well
    assert summarise(*load_iris(return_X_y=True)).separated


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [({"C": 1e9}, "C=np.inf"), ({"multi_class": "ovr"}, "softmax"), ({"class_weight": "balanced"}, "=None")],
)
def test_other_fits_get_odds_ratios_and_advice_but_no_p_values(parameters, advice):
    X, y = gaussian_problem(8, n_classes=3)
    model = fit(X, y, **parameters)
    ours = fastlr.summary(model, X, y)
    assert ours.p_value is ours.std_err is ours.z is ours.conf_int is ours.aic is None
    assert advice in ours.notes[0] and "std err" not in str(ours) and "odds ratio" in str(ours)
    assert_allclose(ours.odds_ratio[:, 1:], np.exp(model.coef_))
    assert_allclose([abs(term.coef) for term in ours.largest(3)], sorted(abs(model.coef_).flat)[:-4:-1])


def test_a_penalised_softmax_can_have_a_reference():
    X, y = gaussian_problem(8, n_classes=3)
    model = fit(X, y, C=1)
    assert_allclose(fastlr.summary(model, X, y, reference=2).coef[:, 1:], model.coef_[:2] - model.coef_[2])


def test_scikit_learns_name_for_no_penalty_is_understood():
    assert summarise(*spector(), C=1, penalty=None).p_value is not None


def test_data_other_than_the_fitted_data_are_refused():
    X, y = gaussian_problem(9, 20_000, 3)
    weight = np.random.default_rng(0).integers(1, 3, len(y))
    model = fit(X, y, weight)
    for other in [
        (X, y),
        (X, y, 2 * weight),
        (X[9:], y[9:], weight[9:]),
        (X[:, ::-1], y, weight),
        (X, 1 - y, weight),
    ]:
        with pytest.raises(ValueError, match="not the data that the model was fitted on"):
            fastlr.summary(model, *other)
    with pytest.raises(ValueError, match="its settings unchanged"):
        fastlr.summary(fit(X, y, C=0.01).set_params(C=np.inf), X, y)
    shuffled = fastlr.summary(model, X[::-1], y[::-1], weight[::-1])
    assert_allclose(shuffled.std_err, fastlr.summary(model, X, y, weight).std_err)


def test_gradient_descent_gets_a_table_only_at_the_optimum():
    X, y = gaussian_problem(10)
    model = fastlr.SGDLogisticRegression(C=np.inf, batch_size=None, tol=None, max_iter=2)
    with pytest.raises(ValueError, match="above the optimum for these rows"):
        fastlr.summary(model.fit(X, y), X, y)
    assert_same_table(fastlr.summary(model.set_params(max_iter=500).fit(X, y), X, y), statsmodels_fit(X, y))


def test_a_cross_validated_model_is_judged_by_its_chosen_C():
    X, y = gaussian_problem(10)
    assert "(C=0.5)" in fastlr.summary(fastlr.LogisticRegressionCV([0.5]).fit(X, y), X, y).notes[0]
    assert_same_table(
        fastlr.summary(fastlr.LogisticRegressionCV([np.inf]).fit(X, y), X, y), statsmodels_fit(X, y)
    )


def test_too_many_columns_are_refused_unless_only_the_largest_are_wanted():
    X, y = sp.eye(6000, format="csr"), np.arange(6000) % 2
    model = fit(X, y, C=1)
    assert len(str(fastlr.summary(model, X, y)).splitlines()) < 40
    with pytest.raises(ValueError, match=r"Too many columns.*6,000 columns.*limit is 4,096"):
        fastlr.summary(model.set_params(C=np.inf), X, y)


def test_names_come_through_pipelines_and_stay_text():
    texts, y = ["good fun", "good film", "bad film", "dull film"], [1, 1, 0, 0]
    words = make_pipeline(CountVectorizer(), fastlr.LogisticRegression()).fit(texts, y)
    assert fastlr.summary(words, texts, y).largest(1)[0][:2] == (1, "good")
    X, y = spector()
    X = X.rename(columns={"GPA": "<b>GPA"})
    scaled = fastlr.summary(make_pipeline(StandardScaler(), fit(X, y)).fit(X, y), X, y)
    assert "&lt;b&gt;GPA" in scaled._repr_html_() and "<b>" not in scaled._repr_html_()
    unnamed = make_pipeline(FunctionTransformer(np.asarray), fit(X, y)).fit(X, y)
    assert fastlr.summary(unnamed, X, y).names[1:] == ["x0", "x1", "x2"]
    assert fastlr.summary(unnamed, X, y, feature_names=list("abc")).names[1:] == list("abc")


def test_bad_input_names_its_cause():
    X, y = gaussian_problem()
    model = fit(X, y)
    for arguments, message in [
        ({"reference": 5}, "reference must be one of the classes 0, 1"),
        ({"confidence": 95}, "confidence must be"),
        ({"feature_names": ["a"]}, "1 names, but the model has 5 columns"),
        ({"y": y + 1}, "classes 1, 2, but the model has 0, 1"),
        ({"X": da.from_array(X)}, "X.compute"),
        ({"X": X[:, :2]}, "X has 2 features"),
        ({"X": np.where(X > 2, np.nan, X)}, "NaN at row"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastlr.summary(model, **{"X": X, "y": y} | arguments)
    with pytest.raises(TypeError, match="one of fastlr's estimators"):
        fastlr.summary(TheirLogisticRegression().fit(X, y), X, y)
