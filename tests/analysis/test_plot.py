import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastlr
from fastlr import plot
from tests.reference import gaussian_problem

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def fitted(n_columns, n_classes=2, **parameters):
    X, y = gaussian_problem(1, 200, n_columns, n_classes)
    return fastlr.LogisticRegression(**parameters).fit(X, y), X, y


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_curve_is_the_models_and_the_boundary_follows_its_threshold():
    model, X, y = fitted(1, threshold=0.7)
    _, positive, boundary = plot.probability_curve(model, X, y).lines
    assert_allclose(positive.get_ydata(), model.predict_proba(positive.get_xdata()[:, None])[:, 1])
    assert model.predict_proba([boundary.get_xdata()[:1]])[0, 1] == pytest.approx(0.7, abs=1e-4)


def test_a_pipeline_may_have_several_boundaries():
    X = np.linspace(-2, 2, 100)[:, None]
    model = make_pipeline(PolynomialFeatures(2), fastlr.LogisticRegression(C=100)).fit(X, abs(X[:, 0]) > 1)
    boundaries = [line.get_xdata()[0] for line in plot.decision_boundary(model, X).lines[2:]]
    assert_allclose(boundaries, [-1, 1], atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contours_lie_at_their_probability_and_regions_hold_their_class(n_classes):
    model, X, y = fitted(2, n_classes)
    ax = plot.decision_boundary(model, sp.csr_matrix(X), y)
    sets = [artist for artist in ax.collections if isinstance(artist, ContourSet)]
    contours = [artist for artist in sets if artist.labelTexts]
    assert len(contours) == (1 if n_classes == 2 else 3)
    for code, artist in zip(range(n_classes)[-len(contours) :], contours, strict=True):
        for level, path in zip(artist.levels, artist.get_paths(), strict=True):
            assert_allclose(model.predict_proba(path.vertices)[:, code], level, atol=2e-3)
    for code, region in enumerate(artist for artist in sets if artist.filled):
        assert np.mean(region.get_paths()[0].contains_points(X) == (model.predict(X) == code)) > 0.98
    dots = [len(artist.get_offsets()) for artist in ax.collections if isinstance(artist, PathCollection)]
    assert dots == np.bincount(y).tolist()


def test_the_confusion_matrix_shows_large_counts_in_full():
    model, X, y = fitted(2, 3)
    ax = plot.confusion_matrix(model, X, y, np.full(len(y), 1001))
    expected = 1001 * metrics.confusion_matrix(y, model.predict(X))
    assert [text.get_text() for text in ax.texts] == [f"{count:,}" for count in expected.flat]


def test_precision_and_recall_are_those_of_each_threshold():
    model, X, y = fitted(2)
    precision, recall, _ = plot.precision_recall(model, X, y).lines
    for threshold in (0.1, 0.5, 0.8):
        said, step = (
            model.set_params(threshold=threshold).predict(X),
            precision.get_xdata().searchsorted(threshold),
        )
        assert precision.get_ydata()[step] == pytest.approx(metrics.precision_score(y, said))
        assert recall.get_ydata()[step] == pytest.approx(metrics.recall_score(y, said))


def test_convergence_draws_a_gap_for_each_one_vs_rest_model():
    model, _, _ = fitted(2, 3, multi_class="ovr")
    ax = plot.convergence(model)
    assert legend_of(ax) == [*(f"{label} against the rest" for label in range(3)), "tol = 0.0001"]
    gaps = [step.gap for step in model.history_ if step.model == 2 and step.gap < np.inf]
    assert_allclose(ax.lines[2].get_ydata(), gaps, atol=1e-12)


def test_convergence_compares_objectives_when_a_model_has_no_gap():
    exact, X, y = fitted(2)
    descent = fastlr.SGDLogisticRegression(max_iter=4, tol=None).fit(X, y)
    ax = plot.convergence({"exact": exact, "descent": descent}, against="seconds")
    assert legend_of(ax) == ["exact", "descent"] and ax.get_ylabel() == "objective"
    assert_allclose(ax.lines[1].get_xydata(), [(step.seconds, step.objective) for step in descent.history_])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_path_is_drawn_in_order_of_C_with_the_largest_named(n_classes):
    X, y = gaussian_problem(1, 200, 12, n_classes)
    path = fastlr.regularization_path(X, y, [1, np.inf, 0.01, 0.1])
    ax = plot.regularization_path(path, feature_names=list("abcdefghijkl"))
    coefs = path.coefs[[2, 3, 0]]
    score, column = np.unravel_index(abs(coefs).sum(axis=0).argmax(), coefs.shape[1:])
    assert_allclose(ax.lines[0].get_data(), [[0.01, 0.1, 1], coefs[:, score, column]])
    assert legend_of(ax)[0] == "abcdefghijkl"[column] + (f" ({score})" if n_classes > 2 else "")
    assert len(ax.lines) == coefs[0].size and len(legend_of(ax)) == 10


def test_a_path_of_zeros_is_an_empty_picture():
    X, y = gaussian_problem()
    assert len(plot.regularization_path(fastlr.regularization_path(X, y, [1e-6, 1e-5], 1.0)).lines) == 0


def test_the_cv_curve_shows_each_mean_score_and_the_choice():
    X, y = gaussian_problem()
    search = fastlr.LogisticRegressionCV([1, 0.01, 0.1], l1_ratios=[0, 1], cv=3).fit(X, y)
    _, lasso, chosen = plot.cv_curve(search).lines
    assert_allclose(lasso.get_data(), [[0.01, 0.1, 1], search.scores_[:, 1, [1, 2, 0]].mean(axis=0)])
    assert chosen.get_xdata()[0] == search.C_
    with pytest.raises(TypeError, match="needs a LogisticRegressionCV"):
        plot.cv_curve(fitted(2)[0])


@pytest.mark.parametrize(
    ("name", "n_columns"),
    [("probability_curve", 1), ("decision_boundary", 2), ("confusion_matrix", 2), ("precision_recall", 2)],
)
def test_plots_use_the_given_axes_and_keep_names_as_text(name, n_columns):
    X, y = gaussian_problem(1, 50, n_columns)
    X, y = pd.DataFrame(X, columns=["$^^$", "b"][:n_columns]), np.array([r"a$\nonsense$", "_b"])[y]
    figure, ax = plt.subplots()
    assert getattr(plot, name)(fastlr.LogisticRegression().fit(X, y), X, y, ax=ax) is ax
    figure.canvas.draw()  # malformed mathematics would raise
    assert plt.get_fignums() == [figure.number]
    assert name in ("confusion_matrix", "precision_recall") or "_b" in legend_of(ax)


def test_a_plot_that_cannot_be_drawn_says_why_and_opens_no_figure():
    with pytest.raises(ValueError, match=r"1 or 2 feature.*X has 3"):
        plot.decision_boundary(*fitted(3))
    with pytest.raises(ValueError, match="two classes only"):
        plot.precision_recall(*fitted(2, 3))
    model, X, y = fitted(2)
    with pytest.raises(ValueError, match="the model's classes are 0, 1"):
        plot.decision_boundary(model, X, y.astype(str))
    assert plt.get_fignums() == []


def test_without_matplotlib_the_message_has_the_install_command():
    script = "import sys; sys.modules['matplotlib'] = None; import fastlr; fastlr.plot"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in child.stderr
