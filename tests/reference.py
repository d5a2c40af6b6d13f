"""A slow, obvious version of the objective and its optimum, in NumPy and SciPy, and small problems for it."""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, softmax


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def logits(scores):
    """One column for each class: two classes have a single score, against zero."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def objective(coef, intercept, X, y, C=1.0, weight=None):
    """The documented objective, divided by C."""
    codes = np.unique(y, return_inverse=True)[1]
    weight = np.ones(len(codes)) if weight is None else np.asarray(weight, float)
    coef = np.asarray(coef, float)
    log_proba = log_softmax(logits(dense(X) @ coef.T + intercept), axis=1)
    return -weight @ log_proba[np.arange(len(codes)), codes] + (coef**2).sum() / (2 * C)


def optimum(X, y, C=1.0, weight=None, fit_intercept=True):
    """The least objective, by damped Newton steps on centred and scaled columns."""
    X, codes = dense(X), np.unique(y, return_inverse=True)[1]
    n_scores = 1 if codes.max() == 1 else codes.max() + 1
    weight = np.ones(len(X)) if weight is None else np.asarray(weight, float)
    centre = np.median(X, axis=0) * fit_intercept
    A = np.column_stack([X - centre, np.full(len(X), float(fit_intercept))])
    penalty = np.append(np.full(X.shape[1], 1 / C), 0)
    one_hot = np.eye(codes.max() + 1)[codes][:, -n_scores:]

    def value(V):
        return objective(V[:, :-1], V[:, -1] * fit_intercept, A[:, :-1], codes, C, weight)

    V = np.zeros((n_scores, A.shape[1]))
    for _ in range(300):
        P = softmax(logits(A @ V.T), axis=1)[:, -n_scores:]
        gradient = ((weight[:, None] * (P - one_hot)).T @ A + penalty * V).ravel()
        pairs = [[weight * P[:, a] * ((a == b) - P[:, b]) for b in range(n_scores)] for a in range(n_scores)]
        hessian = np.block([[A.T @ (A * h[:, None]) for h in row] for row in pairs])
        hessian += np.diag(np.tile(penalty, n_scores))
        scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        scaled = hessian * scale * scale[:, None] + 1e-13 * np.eye(len(scale))
        step = (scale * np.linalg.solve(scaled, scale * gradient)).reshape(V.shape)
        before, length = value(V), 1.0
        while length > 1e-8 and not value(V - length * step) < before:
            length /= 2
        if length <= 1e-8:
            return before
        V = V - length * step
    raise AssertionError("the reference did not converge")


def assert_optimal(model, X, y, C=1.0, weight=None, fit_intercept=True, tol=1e-4):
    reached = objective(model.coef_, model.intercept_, X, y, C, weight)
    gap = reached / optimum(X, y, C, weight, fit_intercept) - 1
    assert -1e-7 < gap <= tol, f"{gap:.1e} above the optimum"
    return gap


def draw_labels(rng, scores):
    scores = logits(scores.reshape(len(scores), -1))
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def gaussian_problem(seed=0, n_rows=200, n_columns=5, n_classes=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    truth = rng.normal(size=(n_columns, 1 if n_classes == 2 else n_classes)) * (5 / n_columns) ** 0.5
    return X, draw_labels(rng, X @ truth)


def count_problem(seed=0, n_rows=300, n_columns=30, n_classes=2):
    rng = np.random.default_rng(seed)
    X = rng.poisson(0.2, size=(n_rows, n_columns)).astype(float)
    return sp.csr_matrix(X), draw_labels(
        rng, X @ rng.normal(size=(n_columns, 1 if n_classes == 2 else n_classes))
    )
