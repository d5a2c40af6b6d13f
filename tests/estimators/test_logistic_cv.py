"""Cross-validation against scikit-learn's grid search over plain fits, and on awkward folds."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV
from fastlr.data.folds import stratified_folds
from fastlr.fitting import cross_validation
from tests.reference import count_problem, gaussian_problem

CS = [10.0, 0.01, 0.3]


@parametrize_with_checks([LogisticRegressionCV(Cs=2, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("scoring", "n_classes", "multi_class"),
    [
        ("neg_log_loss", 2, "auto"),
        ("neg_log_loss", 3, "ovr"),
        ("roc_auc", 2, "auto"),
        ("f1_macro", 3, "auto"),
    ],
)
def test_scores_and_choice_match_a_grid_search(scoring, n_classes, multi_class):
    X, y = count_problem(n_columns=10, n_classes=n_classes)
    y, shared = np.array(list("cab"))[y], {"multi_class": multi_class, "tol": 1e-12}
    model = LogisticRegressionCV(CS, [0, 0.9], 3, scoring, **shared).fit(X, y)
    grid = {"C": CS, "l1_ratio": [0, 0.9]}
    search = GridSearchCV(LogisticRegression(**shared), grid, cv=3, scoring=scoring).fit(X, y)
    expected = [search.cv_results_[f"split{fold}_test_score"].reshape(3, 2).T for fold in range(3)]
    np.testing.assert_allclose(model.scores_, expected, rtol=1e-5)
    assert search.best_params_ == {"C": model.C_, "l1_ratio": model.l1_ratio_}
    np.testing.assert_array_equal(model.coef_, search.best_estimator_.coef_)
    assert model.score(X, y) == pytest.approx(search.score(X, y))
    np.testing.assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("refit", [True, False])
def test_attributes_are_scikit_learns_with_weights(refit):
    if "use_legacy_attributes" not in linear_model.LogisticRegressionCV().get_params():
        pytest.skip("this scikit-learn has only the old attributes")
    (X, y), weight = gaussian_problem(n_classes=3), 1.0 + np.arange(200) % 4
    shared = {"Cs": CS, "l1_ratios": (0,), "cv": 3, "scoring": "neg_log_loss", "tol": 1e-10, "refit": refit}
    ours = LogisticRegressionCV(**shared).fit(X, y, weight)
    theirs = linear_model.LogisticRegressionCV(**shared, solver="newton-cg", use_legacy_attributes=False)
    theirs.fit(X, y, sample_weight=weight)
    for name in ("C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, err_msg=name)
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def test_a_number_of_folds_is_scikit_learns_stratified_split():
    labels = np.random.default_rng(0).choice(4, 103, p=[0.1, 0.6, 0.2, 0.1])
    for ours, theirs in zip(
        stratified_folds(labels, 4), StratifiedKFold(4).split(labels, labels), strict=True
    ):
        assert all(map(np.array_equal, ours, theirs))


def test_groups_go_to_the_splitter_and_stay_whole_by_default():
    (X, y), groups = gaussian_problem(), np.arange(200) // 7
    model = LogisticRegressionCV([1.0], cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = cross_val_score(
        LogisticRegression(), X, y, groups=groups, cv=GroupKFold(3), scoring="neg_log_loss"
    )
    np.testing.assert_allclose(model.scores_.ravel(), expected, rtol=1e-6)

    held_out = []
    table = pd.DataFrame(X, columns=list("abcde"))
    LogisticRegressionCV([1.0], scoring=lambda _, X, y: held_out.append(set(groups[X.index])) or 0).fit(
        table, y, groups=groups
    )
    assert sum(map(len, held_out)) == len(set(groups))


@pytest.mark.parametrize("multi_class", ["auto", "ovr"])
@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_fold_that_lacks_a_class_predicts_as_if_it_did_not_exist(n_classes, multi_class):
    X, y = gaussian_problem(n_classes=n_classes)
    train, test = np.flatnonzero(y[:150] != 1), 150 + np.flatnonzero(y[150:] != 1)
    plain = LogisticRegression(multi_class=multi_class).fit(X[train], y[train])
    expected = plain.predict_log_proba(X[test])[
        np.arange(len(test)), plain.classes_.searchsorted(y[test])
    ].mean()
    for scoring in ("neg_log_loss", get_scorer("neg_log_loss")):
        model = LogisticRegressionCV([1.0], cv=[(train, test)], scoring=scoring, multi_class=multi_class)
        assert model.fit(X, y).scores_.item() == pytest.approx(expected)
        assert len(model.coef_) == n_classes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_and_sorted_labels_leave_finite_scores(n_classes):
    X, y = gaussian_problem()
    y = np.where(np.arange(200) == 0, n_classes - 1, y * (n_classes - 2))
    for cv in (5, KFold(2)):
        model = LogisticRegressionCV(CS, cv=cv).fit(X[y.argsort()], np.sort(y))
        assert np.isfinite(model.scores_).all() and len(model.classes_) == n_classes


def test_a_fold_without_a_score_takes_no_part_in_the_choice():
    X, y = gaussian_problem()
    weight, folds = np.arange(200) >= 50, list(KFold(4).split(X))
    model = LogisticRegressionCV(CS, cv=folds).fit(X, y, weight)
    assert np.isnan(model.scores_[0]).all()
    assert model.C_ == LogisticRegressionCV(CS, cv=folds[1:]).fit(X, y, weight).C_


def test_rows_listed_twice_count_twice():
    X, y = gaussian_problem()
    train = np.random.default_rng(0).integers(150, size=150)
    model = LogisticRegressionCV([1.0], cv=[(train, np.arange(200) >= 150)]).fit(X, y)
    np.testing.assert_allclose(
        model.coefs_paths_[0, 0, 0, :, :-1], LogisticRegression().fit(X[train], y[train]).coef_
    )


def test_parallel_folds_repeat_bit_for_bit_and_do_not_copy_x():
    X, y = gaussian_problem(n_rows=20_000, n_columns=100)
    first = LogisticRegressionCV(CS[:2], cv=3, n_jobs=2).fit(X, y)
    tracemalloc.start()
    second = LogisticRegressionCV(CS[:2], cv=3, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 2 / 3
    assert first.scores_.tobytes() == second.scores_.tobytes()
    alone = LogisticRegressionCV(CS[:2], cv=3, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(first.scores_, alone.scores_, rtol=1e-3)


def test_coefficient_paths_that_would_outgrow_x_are_not_kept(monkeypatch):
    monkeypatch.setattr(cross_validation, "_PATHS_BYTES", 0)
    assert LogisticRegressionCV(20).fit(*gaussian_problem(n_rows=40)).coefs_paths_ is None


def test_warnings_are_gathered_and_the_bar_counts_fits(capsys):
    with pytest.warns(ConvergenceWarning, match="of 6 fits gave a warning. The first, in fold 0 at C=10"):
        LogisticRegressionCV(CS, cv=2, max_iter=1, verbose=1).fit(*gaussian_problem())
    assert "6/6" in capsys.readouterr().err


def test_a_saved_model_keeps_its_choice(tmp_path):
    X, y = gaussian_problem()
    model = LogisticRegressionCV(3, penalty="l1").fit(X, y)
    fastlr.save(model, tmp_path / "model")
    loaded = fastlr.load(tmp_path / "model")
    assert (loaded.C_, loaded.l1_ratio_, loaded.score(X, y)) == (model.C_, 1, model.score(X, y))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cv": 1}, "cv must be from 2"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 1], [500])]}, "Fold 0 of cv is not"),
        ({"cv": [([], [1])]}, "no row to fit"),
        ({"l1_ratios": [2]}, "l1_ratio must be"),
        ({"l1_ratios": []}, "l1_ratios must be"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"scoring": lambda *_: np.nan}, "No fold could be scored"),
        ({"threshold": 2}, "threshold"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(2, **parameters).fit(*gaussian_problem())


def test_a_large_array_of_mostly_zeros_scores_as_its_sparse_form_does():
    X, y = count_problem(n_rows=2000, n_columns=150)
    X = X.multiply(np.random.default_rng(0).random(X.shape) < 0.3).tocsr()
    sparse, dense = (LogisticRegressionCV(CS, cv=3).fit(form, y) for form in (X, X.toarray()))
    np.testing.assert_allclose(dense.scores_, sparse.scores_, rtol=1e-12)
