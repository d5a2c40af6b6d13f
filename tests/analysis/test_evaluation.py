import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastlr
from fastlr.analysis.evaluation import evaluate_predictions
from tests.reference import gaussian_problem


def fitted(n_classes=2, names=None, seed=0, **parameters):
    X, y = gaussian_problem(seed, 300, 4, n_classes)
    y = y if names is None else np.array(names)[y]
    return fastlr.LogisticRegression(**parameters).fit(X, y), X, y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("names", [["no", "yes"], [7, -1, 3, 5]])
def test_every_figure_is_scikit_learns(names, weighted):
    model, X, y = fitted(len(names), names)
    weight = np.random.default_rng(0).integers(4, size=len(y)) / 3 if weighted else None
    report = fastlr.evaluate(model, X, y, weight)
    said, proba, options = model.predict(X), model.predict_proba(X), {"sample_weight": weight}
    assert_array_equal(report.classes, model.classes_)
    assert_allclose(report.confusion_matrix, metrics.confusion_matrix(y, said, **options))
    assert_allclose(
        [report.precision, report.recall, report.f1, report.support],
        metrics.precision_recall_fscore_support(y, said, zero_division=0, **options),
    )
    auc = metrics.roc_auc_score(y, proba[:, 1] if len(names) == 2 else proba, multi_class="ovr", **options)
    assert_allclose(
        [report.accuracy, report.log_loss, report.roc_auc],
        [metrics.accuracy_score(y, said, **options), metrics.log_loss(y, proba, **options), auc],
    )


def test_a_worked_example_prints_in_full():
    proba = [[0.9, 0.1], [0.4, 0.6], [0.5, 0.5], [0.2, 0.8]]
    report = evaluate_predictions(list("aabb"), list("abab"), proba, ["a", "b"])
    assert [" ".join(line.split()) for line in str(report).splitlines() if line.strip("- ")] == [
        "Rows 4",
        "Accuracy 0.5000",
        "Log loss 0.4845",
        "ROC AUC 0.7500",
        "class precision recall F1 support",
        "a 0.5000 0.5000 0.5000 2",
        "b 0.5000 0.5000 0.5000 2",
        "true \\ predicted a b",
        "a 1 1",
        "b 1 1",
    ]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_a_found_threshold_is_the_best_and_the_model_reproduces_it(goal, seed):
    model, X, y = fitted(seed=seed)
    X = X.round(0)  # tied probabilities
    weight = np.random.default_rng(seed).integers(3, size=len(y))

    def reached(said):
        both = metrics.precision_recall_fscore_support(y, said, sample_weight=weight, average="binary")
        return both[:2] if goal == "precision" else both[1::-1]

    point = fastlr.evaluate(model, X, y, weight).threshold_for(**{goal: 0.9})
    held, gained = reached(model.set_params(threshold=point.threshold).predict(X))
    assert held >= 0.9 and held == pytest.approx(getattr(point, goal))
    proba = model.predict_proba(X)[:, 1]
    hits = (proba >= proba[weight > 0, None]) * weight
    curve = [hits @ y / hits.sum(axis=1), hits @ y / (weight @ y)][:: 1 if goal == "precision" else -1]
    assert gained == pytest.approx(curve[1][curve[0] >= 0.9].max())
    again = fastlr.evaluate(model, X, y, weight)
    assert_allclose([again.precision[1], again.recall[1]], point[1:])


def test_impossible_thresholds_are_explained():
    report = evaluate_predictions([1, 0], [0, 1], [[0.8, 0.2], [0.1, 0.9]], [0, 1])
    with pytest.raises(ValueError, match=r"the highest is 0\.5"):
        report.threshold_for(precision=0.9)
    with pytest.raises(ValueError, match="either precision or recall"):
        report.threshold_for(precision=0.5, recall=0.5)
    with pytest.raises(ValueError, match="recall must be a number from 0 to 1"):
        report.threshold_for(recall=95)
    with pytest.raises(ValueError, match="two classes only"):
        fastlr.evaluate(*fitted(3)).threshold_for(recall=0.5)
    with pytest.raises(ValueError, match="y has none"):
        evaluate_predictions([0], [0], [[0.8, 0.2]], [0, 1]).threshold_for(recall=0.5)


@pytest.mark.filterwarnings("error")
def test_absent_classes_keep_their_place():
    model, X, y = fitted(3)
    report = fastlr.evaluate(model, X[y != 1], y[y != 1])
    assert report.support[1] == 0 and report.confusion_matrix.shape == (3, 3) and report.roc_auc > 0.5
    alone = fastlr.evaluate(model, X[y == 2], y[y == 2])
    assert json.loads(json.dumps(alone.to_dict(), allow_nan=False))["roc_auc"] is None


def test_unknown_labels_count_as_mistakes_and_are_named():
    model, X, y = fitted(2, ["cat", "dog"])
    y[:10] = "eel"
    report = fastlr.evaluate(model, X, y)
    assert report.to_dict()["classes"] == ["cat", "dog", "eel"] and report.support[2] == 10
    assert report.accuracy == pytest.approx(model.score(X, y))
    assert report.log_loss == pytest.approx(metrics.log_loss(y[10:], model.predict_proba(X[10:])))
    assert "no class for the labels 'eel'" in str(report)
    assert fastlr.evaluate(model, X, y, y != "eel").unknown_labels == []


def test_labels_stay_text_in_notebooks_and_terminals():
    report = fastlr.evaluate(*fitted(3, ["<script>&", "\x1b[2Jtwo\nlines", "007"]))
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;&amp;" in report._repr_html_()
    assert "\\x1b[2Jtwo\\nlines" in str(report) and "\x1b" not in str(report) and "007" in str(report)


def test_many_classes_print_their_commonest_mistakes():
    y = np.arange(60) % 20
    said = np.where(y == 3, 17, y)
    text = str(evaluate_predictions(y, said, np.eye(20)[said], np.arange(20)))
    assert text.splitlines()[-1].split() == ["3", "17", "3"]


def test_pipelines_and_searches_are_scored_on_raw_input():
    texts, y = ["good fun", "good film", "bad film", "dull and bad"] * 3, [1, 1, 0, 0] * 3
    pipeline = make_pipeline(TfidfVectorizer(), "passthrough", fastlr.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1, 10]}, cv=2)
    for model in (pipeline.fit(texts, y), search.fit(texts, y)):
        report = pickle.loads(pickle.dumps(fastlr.evaluate(model, texts, y)))
        assert report.log_loss == pytest.approx(metrics.log_loss(y, model.predict_proba(texts)))


def test_bad_input_names_its_cause():
    model, X, y = fitted()
    for arguments, message in [
        ((y.astype(str),), "labels '0', '1', but the model's classes are 0, 1"),
        ((y[1:],), "300 rows but 299 labels"),
        ((np.where(np.arange(300) == 7, np.nan, y),), "missing label .* row 7"),
        ((y, np.zeros(300)), "sum above zero"),
        ((y, -np.ones(300)), "not negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastlr.evaluate(model, X, *arguments)
    with pytest.raises(ValueError, match="right column"):
        fastlr.evaluate(model, X.repeat(4, axis=0), np.arange(1200))
    with pytest.raises(NotFittedError):
        fastlr.evaluate(fastlr.LogisticRegression(), X, y)
    with pytest.raises(TypeError, match="predict_proba"):
        fastlr.evaluate(LinearRegression().fit(X, y), X, y)


def test_absent_labels_are_named_as_the_cause():
    X, y = gaussian_problem()
    with pytest.raises(ValueError, match="y must be the true labels"):
        fastlr.evaluate(fastlr.LogisticRegression().fit(X, y), X, None)


@pytest.mark.parametrize("levels", [1, 3, 20, 60, 10**6])
def test_roc_auc_is_exact_however_many_scores_tie(levels):
    rng = np.random.default_rng(levels)
    for _ in range(10):
        score, weight = rng.integers(levels, size=60) / levels, rng.random(60)
        y = np.append([0, 1], rng.random(58) < score[2:] + 0.1)
        report = evaluate_predictions(y, y, np.column_stack([1 - score, score]), [0, 1], weight)
        assert report.roc_auc == pytest.approx(
            metrics.roc_auc_score(y, score, sample_weight=weight), abs=1e-12
        )
