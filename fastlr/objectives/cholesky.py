"""Solving with a Hessian that may be badly scaled or singular."""

import numpy as np
from scipy.linalg import blas, lapack

# A column whose spread is below 1e-12 of its size is constant but for rounding. Without added
# curvature, rounding in its gradient would become a huge step.
CONSTANT_BELOW, CONSTANT_CURVATURE = 1e-24, 1e-10
DISTRUST = 1e5  # an approximate Hessian is taken to overstate no curvature by more than this
# By precision: factorise, solve, and the ridge that keeps rounding from making the matrix indefinite.
_ROUTINES = {"f": (lapack.spotrf, blas.strsv, 1e-6), "d": (lapack.dpotrf, blas.dtrsv, 2e-15)}
_RESOLVED_JITTERS = 30


class Cholesky:
    """The factor of a symmetric, positive semi-definite matrix, which is overwritten."""

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray) -> None:
        """Use `diagonal`, which is overwritten too, in place of the matrix's own."""
        diagonal[diagonal <= 0] = np.inf  # nothing moves along a direction with no curvature
        self._scale = diagonal**-0.5
        scale = self._scale.astype(matrix.dtype, copy=False)
        matrix *= scale
        matrix *= scale[:, None]
        factorise, self._solve, jitter = _ROUTINES[matrix.dtype.char]
        while True:
            matrix.flat[:: len(matrix) + 1] = 1 + jitter
            self._factor, failed = factorise(matrix.T, lower=True, clean=False)
            if not failed or jitter > len(matrix):
                break
            jitter *= 10
        self._jitter = jitter

    @property
    def is_resolved(self) -> bool:
        """Whether every direction has a curvature that this precision can measure."""
        return bool(self._factor.diagonal().min() ** 2 > _RESOLVED_JITTERS * self._jitter)

    def solve(self, right: np.ndarray) -> np.ndarray:
        half = self._solve(self._factor, right * self._scale, lower=True)
        return self._solve(self._factor, half, lower=True, trans=1) * self._scale
