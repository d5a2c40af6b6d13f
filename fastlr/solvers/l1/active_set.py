"""Minimising a quadratic plus an L1 penalty exactly, however badly conditioned the quadratic is.

Sweeps of coordinate descent guess the signs. Newton steps with those signs then drop each coefficient that
reaches zero, until one is taken in full.
"""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from fastlr import threads
from fastlr.kernels.coordinate import remove_from_factor, sweep_matrix
from fastlr.objectives.duality import LEAST_CURVATURE

_RIDGE = 1e-14  # added to a unit diagonal, so that dependent columns leave the matrix definite
_GUESSING_SWEEPS = 20  # each costs far less than a factorisation, and may save one
_MAX_FACTORISATIONS = 50
_SETTLED = 1e-13  # a round that gains no more than this share of the total only shuffles rounding errors


def _descend_with_signs(hessian: np.ndarray, l1: np.ndarray, slope: np.ndarray, w: np.ndarray) -> float:
    """Move `w` to the minimum among the points with its signs, or with further zeros. Return the ridge used."""
    support = np.flatnonzero((w != 0) | (l1 == 0))
    if not len(support):
        return _RIDGE
    block, ridge = hessian.take(support, axis=0).take(support, axis=1), _RIDGE
    while (factorised := dpotrf(block.T, lower=True))[1] and ridge < 1:
        ridge *= 10
        block.flat[:: len(block) + 1] += ridge
    factor, values = factorised[0], w[support]
    signs = np.sign(values) * (l1[support] > 0)
    pull = -slope[support] - l1[support] * signs
    while True:
        threads.checkpoint()
        step = dtrsv(factor, dtrsv(factor, pull, lower=True), lower=True, trans=1)
        crossing = np.flatnonzero(signs * (values + step) < 0)
        if not len(crossing):
            w[support] = values + step
            return ridge
        lengths = -values[crossing] / step[crossing]
        first, length = crossing[lengths.argmin()], lengths.min()
        values += length * step
        pull *= 1 - length
        values[first] = pull[first] = signs[first] = 0
        remove_from_factor(factor.T, first)


def minimise_model(
    hessian: np.ndarray, gradient: np.ndarray, l1: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Minimise gradient . d + d . hessian . d / 2 + l1 . |start + d|, overwriting `hessian`.

    Return start + d, and how much of the gain the ridge held back: infinity if this is not the minimum.
    """
    scale = np.sqrt(np.maximum(hessian.diagonal(), LEAST_CURVATURE))
    hessian /= scale
    hessian /= scale[:, None]
    hessian.flat[:: len(hessian) + 1] = 1 + _RIDGE
    gradient, l1, origin = gradient / scale, l1 / scale, start * scale
    w, slope, gain, held_back = origin.copy(), gradient.copy(), 0.0, np.inf
    for _ in range(_MAX_FACTORISATIONS):
        for _ in range(_GUESSING_SWEEPS):
            if not sweep_matrix(hessian, l1, slope, w):
                break
        ridge = _descend_with_signs(hessian, l1, slope, w)
        slope = gradient + hessian @ (w - origin)
        gain, last_gain = l1 @ (np.abs(origin) - np.abs(w)) - (gradient + slope) @ (w - origin) / 2, gain
        if not ((w == 0) & (np.abs(slope) > l1)).any() or gain - last_gain <= _SETTLED * gain:
            held_back = ridge * float((w - origin) @ (w - origin))
            break
    return np.where(w == 0, 0, start + (w - origin) / scale), held_back
