import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from fastlr import SGDLogisticRegression
from fastlr.datasets import make_sparse_problem
from tests.reference import assert_optimal, count_problem, gaussian_problem, objective
from tests.sgd.twin import textbook_descent

PROBLEMS = [gaussian_problem, count_problem]


def raw_problem(n_rows=3000, n_classes=2):
    """Columns as they come: Unix times, money, a tiny unit, a constant, a rare flag and an empty one."""
    X, y = gaussian_problem(1, n_rows, 4, n_classes)
    X = X * [1e5, 3e4, 1e-3, 1] + [1.7e9, 5e4, 0, 0]
    return np.column_stack([X, np.full(n_rows, 2024), np.arange(n_rows) % 97 == 0, np.zeros(n_rows)]), y


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("batch_size", "l1_ratio", "schedule"),
    [
        (1, 0, "constant"),
        (1, 0, "invscaling"),
        (7, 0, "invscaling"),
        (None, 0, "constant"),
        (None, 0.6, "constant"),
    ],
)
def test_lazy_steps_equal_textbook_steps(problem, n_classes, batch_size, l1_ratio, schedule):
    X, y = problem(n_rows=60, n_classes=n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = SGDLogisticRegression(0.5, l1_ratio, batch_size, schedule, 4, None, eta0=0.1, shuffle=False)
    model.fit(X, y, weight)
    power = 0.5 * (schedule == "invscaling")
    coef, intercept = textbook_descent(
        X, y, 0.5, l1_ratio, batch_size or len(y), lambda step: 0.1 / step**power, 4, weight
    )
    assert_allclose(model.coef_, coef, atol=1e-12)
    assert_allclose(model.intercept_, intercept, atol=1e-12)


def test_a_penalty_that_would_overflow_the_lazy_scale_is_still_exact():
    X, y = gaussian_problem(n_rows=600)
    model = SGDLogisticRegression(1e-5, 0, 1, 0.1, 1, None, shuffle=False, fit_intercept=False).fit(X, y)
    coef, _ = textbook_descent(X, y, 1e-5, 0, 1, lambda step: 0.1, 1, fit_intercept=False)
    assert_allclose(model.coef_, coef, rtol=1e-9)
    assert model.intercept_ == 0


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"batch_size": 32}, {"average": True}])
def test_five_default_epochs_on_raw_columns_end_near_the_optimum(n_classes, container, options):
    X, y = raw_problem(n_classes=n_classes)
    model = SGDLogisticRegression(max_iter=5, tol=None, **options).fit(container(X), y)
    assert_optimal(model, X, y, tol=0.005)
    assert model.n_iter_ == len(model.history_) == 5


@pytest.mark.parametrize("batch_size", [1, 16, None])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_default_stop_is_near_the_optimum(batch_size, fit_intercept):
    X, y = count_problem(n_classes=3)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    model = SGDLogisticRegression(batch_size=batch_size, fit_intercept=fit_intercept).fit(X, y, weight)
    assert_optimal(model, X, y, weight=weight, fit_intercept=fit_intercept, tol=0.01)
    reached = objective(model.coef_, model.intercept_, X, y, weight=weight)
    assert model.history_[-1].objective == pytest.approx(reached, rel=0.05)


def test_the_full_batch_objective_never_rises():
    model = SGDLogisticRegression(batch_size=None, max_iter=60, tol=None).fit(*raw_problem(500))
    objectives = np.array([step.objective for step in model.history_])
    assert (np.diff(objectives) <= 1e-9 * objectives[1:]).all()


def test_wide_text_with_one_shared_rate_ends_near_the_optimum():
    X, y = make_sparse_problem(1000, 5000, 120)
    model, best = (
        SGDLogisticRegression(max_iter=5, tol=None).fit(X, y),
        LogisticRegression(tol=1e-8).fit(X, y),
    )
    assert model._state_["tally"]["moments"] is None
    assert objective(model.coef_, model.intercept_, X, y) < 1.003 * objective(
        best.coef_, best.intercept_, X, y
    )
    for start in range(0, 100, 10):  # columns that these rows are the first to measure keep what they learnt
        model.partial_fit(X[start : start + 10], y[start : start + 10])
    assert objective(model.coef_, model.intercept_, X, y) < 1.03 * objective(
        best.coef_, best.intercept_, X, y
    )


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("batch_size", [1, None])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_l1_gives_exact_zeros_and_nears_the_optimum(l1_ratio, batch_size, n_classes):
    X, y = count_problem(n_rows=500, n_classes=n_classes)

    def value(model):
        penalty = l1_ratio * abs(model.coef_).sum() + (1 - l1_ratio) / 2 * (model.coef_**2).sum()
        return 0.1 * objective(model.coef_, model.intercept_, X, y, np.inf) + penalty

    best = LogisticRegression(C=0.1, solver="saga", tol=1e-6, max_iter=9999, l1_ratio=l1_ratio).fit(
        X.toarray(), y
    )
    model = SGDLogisticRegression(0.1, l1_ratio, batch_size).fit(X, y)
    assert value(model) < 1.003 * value(best)
    assert (best.coef_ == 0).any() and np.mean((model.coef_ == 0) == (best.coef_ == 0)) > 0.85


@pytest.mark.parametrize("options", [{}, {"batch_size": 8, "l1_ratio": 0.3, "average": True}])
def test_dense_and_sparse_rows_give_one_model(options):
    X, y = count_problem()
    X = np.column_stack([X.toarray(), 50 + np.arange(len(y)) % 7])
    first, second = (
        SGDLogisticRegression(max_iter=3, tol=None, **options).fit(rows, y) for rows in (X, sp.csr_array(X))
    )
    assert_allclose(first.coef_, second.coef_, atol=1e-9)


def test_values_stored_in_several_parts_give_the_model_of_their_sums():
    X, y = count_problem()
    X = sp.csr_array(np.column_stack([X.toarray(), 3 + np.arange(len(y)) % 4]))
    counts = X.data.astype(int)  # one entry for each occurrence, as when counting words
    ends = np.append(0, counts.cumsum())[X.indptr]
    tokens = sp.csr_array((np.ones(ends[-1]), X.indices.repeat(counts), ends), X.shape)
    first, second = (SGDLogisticRegression(max_iter=3, tol=None).fit(rows, y) for rows in (tokens, X))
    assert_allclose(first.coef_, second.coef_, atol=1e-9)


def test_the_seed_decides_the_order():
    X, y = gaussian_problem()
    a, b, c = (SGDLogisticRegression(max_iter=2, tol=None, random_state=seed).fit(X, y) for seed in (1, 1, 2))
    assert_array_equal(a.coef_, b.coef_)
    assert not np.allclose(a.coef_, c.coef_)


def test_averaging_quiets_a_constant_rate():
    X, y = gaussian_problem(n_rows=3000)
    last, mean = (
        assert_optimal(SGDLogisticRegression(1, 0, 1, 0.1, 5, None, average=flag).fit(X, y), X, y, tol=1)
        for flag in (False, True)
    )
    assert mean < last / 5


def test_early_stopping_keeps_the_best_epoch_of_an_overfitting_model():
    X, y = gaussian_problem(n_rows=1200, n_columns=100)
    stopped = SGDLogisticRegression(np.inf, early_stopping=True, validation_fraction=0.25).fit(
        X[:200], y[:200]
    )
    overfitted = SGDLogisticRegression(np.inf, max_iter=100, tol=None).fit(X[:200], y[:200])
    assert len(stopped.validation_losses_) == stopped.n_iter_ == stopped.validation_losses_.argmin() + 6
    assert log_loss(y[200:], stopped.predict_proba(X[200:])) < log_loss(
        y[200:], overfitted.predict_proba(X[200:])
    )


def test_a_stall_far_from_the_optimum_goes_on_and_then_says_how_far_it_ended():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="above the optimum") as caught:
        model = SGDLogisticRegression().fit(X, y)
    best = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    gap = objective(model.coef_, model.intercept_, X, y) / objective(best.coef_, best.intercept_, X, y) - 1
    assert gap < 0.02 and f"at least {gap:.1%} above" in str(caught[0].message)


def test_a_rate_of_ones_own_that_stalls_far_from_the_optimum_stops_and_warns():
    with pytest.warns(ConvergenceWarning, match="above the optimum.*learning_rate"):
        model = SGDLogisticRegression(learning_rate=1e-9).fit(*gaussian_problem())
    assert model.n_iter_ == 6


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDLogisticRegression(max_iter=2).fit(*gaussian_problem())


@pytest.mark.parametrize("rate", [0.01, 1e300])
@pytest.mark.parametrize("batch_size", [1, None])
def test_a_rate_that_diverges_is_an_error_and_keeps_the_earlier_fit(rate, batch_size):
    X, y = raw_problem(300)
    model = SGDLogisticRegression(batch_size=batch_size, max_iter=1, tol=None).fit(X, y)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match=r"diverged.*learning rate"):
        model.set_params(learning_rate=rate).fit(X, y)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("C", [1e-300, 1e-8, 1e12, np.inf])
@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e130])
@pytest.mark.parametrize("batch_size", [1, None])
def test_extreme_scales_and_penalties_do_no_worse_than_guessing(C, scale, batch_size):
    X, y = gaussian_problem()
    model = SGDLogisticRegression(C, 0.5, batch_size, max_iter=5, tol=None).fit(X * scale, y)
    assert log_loss(y, model.predict_proba(X * scale)) < 0.7


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"l1_ratio": 2},
        {"batch_size": 0},
        {"learning_rate": "fast"},
        {"learning_rate": -1},
        {"eta0": np.nan},
        {"tol": -1},
        {"backend": "rust"},
        {"average": "yes"},
        {"validation_fraction": 1},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        SGDLogisticRegression(**bad).fit(*gaussian_problem())


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass_except_weight_equivalence():
    results = check_estimator(SGDLogisticRegression(max_iter=20), on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert {name: error for name, error in failed.items() if "weight_equivalence" not in name} == {}


def test_a_seed_stands_for_the_same_order_in_every_release():
    X, y = np.arange(12.0).reshape(6, 2) % 5 - 2, np.arange(6) % 2
    model = SGDLogisticRegression(learning_rate=0.5, max_iter=2, tol=None, random_state=3).fit(X, y)
    assert_allclose(model.coef_[0], [-0.5872954442244241, 0.3885146871464686], rtol=1e-12)
