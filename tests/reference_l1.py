"""The objective with an L1 part, and its optimum by a barrier method, which shares no idea with the package's."""

import numpy as np
from scipy.special import softmax

from tests import reference


def objective(coef, intercept, X, y, C, l1_ratio, weight=None):
    """The documented objective, divided by C."""
    coef, codes = np.asarray(coef, float), np.unique(y, return_inverse=True)[1]
    scores = reference.logits(reference.dense(X) @ coef.T + intercept)
    losses = np.logaddexp.reduce(
        scores - scores[np.arange(len(codes)), codes, None], axis=1
    )  # exact near zero
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum()
    return (losses.sum() if weight is None else losses @ weight) + penalty / C


def optimum(X, y, C, l1_ratio, weight=None, fit_intercept=True):
    """The least objective. Each l1 |w| is smoothed by a logarithmic barrier of size mu, which then shrinks."""
    X, codes = reference.dense(X), np.unique(y, return_inverse=True)[1]
    n_scores = 1 if codes.max() == 1 else codes.max() + 1
    weight = np.ones(len(X)) if weight is None else np.asarray(weight, float)
    X = X - np.median(X, axis=0) * fit_intercept
    A = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    l1, l2 = (np.append(np.full(X.shape[1], share / C), 0) for share in (l1_ratio, 1 - l1_ratio))
    one_hot = np.eye(codes.max() + 1)[codes][:, -n_scores:]

    def exact(V):
        return objective(V[:, :-1], V[:, -1] * fit_intercept, X, codes, C, l1_ratio, weight)

    def smoothed(V, mu):
        bound = mu + np.hypot(mu, l1 * V)
        return exact(V) + (bound - l1 * np.abs(V) - mu * np.log(bound / mu)).sum()

    def newton_step(V, mu):
        P = softmax(reference.logits(A @ V.T), axis=1)[:, -n_scores:]
        root = np.hypot(mu, l1 * V)
        gradient = ((weight[:, None] * (P - one_hot)).T @ A + l2 * V + l1 * (l1 * V) / (mu + root)).ravel()
        pairs = [[weight * P[:, a] * ((a == b) - P[:, b]) for b in range(n_scores)] for a in range(n_scores)]
        hessian = np.block([[A.T @ (A * h[:, None]) for h in row] for row in pairs])
        hessian += np.diag((l2 + l1 / root * l1 * mu / (mu + root)).ravel())
        scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        scaled = hessian * scale * scale[:, None] + 1e-13 * np.eye(len(scale))
        step = scale * np.linalg.solve(scaled, scale * gradient)
        return step.reshape(V.shape), step @ gradient

    V = np.zeros((n_scores, A.shape[1]))
    mu = exact(V) / V.size
    while mu * V.size > 1e-9 * exact(V):
        mu /= 10
        for _ in range(100):
            (step, decrement), before, length = newton_step(V, mu), smoothed(V, mu), 1.0
            while length > 1e-8 and not smoothed(V - length * step, mu) < before - length * decrement / 10:
                length /= 2
            V = V - length * step
            if length <= 1e-8 or decrement < mu:
                break
    return exact(V)


def assert_optimal(model, X, y, C, l1_ratio, weight=None, fit_intercept=True, tol=1e-4):
    reached = objective(model.coef_, model.intercept_, X, y, C, l1_ratio, weight)
    gap = reached / optimum(X, y, C, l1_ratio, weight, fit_intercept) - 1
    assert -1e-6 < gap <= tol, f"{gap:.1e} above the optimum"
    return gap
