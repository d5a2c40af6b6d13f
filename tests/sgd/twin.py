"""Gradient descent written the slow, obvious way: every step penalises every coefficient."""

import numpy as np
from scipy.special import softmax

from tests.reference import dense, logits


def textbook_descent(X, y, C, l1_ratio, batch_size, rate_at, epochs, weight=None, fit_intercept=True):
    """Rows in their own order. L2 is a proximal step; L1 is exact only for a batch of all rows."""
    X, n_classes = dense(X), y.max() + 1
    n_scores, weight = 1 if n_classes == 2 else n_classes, np.ones(len(y)) if weight is None else weight
    W, b, step = np.zeros((X.shape[1], n_scores)), np.zeros(n_scores), 0
    for _ in range(epochs):
        for start in range(0, len(y), batch_size):
            rows, step = slice(start, start + batch_size), step + 1
            errors = softmax(logits(X[rows] @ W + b), axis=1) - np.eye(n_classes)[y[rows]]
            changes = errors[:, -n_scores:] * weight[rows, None] * rate_at(step) / batch_size
            penalty = rate_at(step) * len(changes) / batch_size / (C * len(y))
            W, b = W - X[rows].T @ changes, b - changes.sum(axis=0) * fit_intercept
            W = np.sign(W) * np.maximum(abs(W) - penalty * l1_ratio, 0) / (1 + penalty * (1 - l1_ratio))
    return W.T, b
