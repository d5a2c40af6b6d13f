"""What fits in memory and on Dask both need to know of their inputs."""

import numpy as np

from fastlr.data.matrix import CheckedMatrix


def in_units(weight: np.ndarray, unit: float) -> np.ndarray:
    """weight / unit, where no row loses its weight altogether."""
    return weight if unit == 1 else np.maximum(weight / unit, (weight > 0) * 1e-300)


def float32_norm(matrix: CheckedMatrix) -> float | None:
    """The largest squared norm of a row, if X is float32. It says whether the coefficients can be, too."""
    return float(matrix.squared_norms.max()) if matrix.source.dtype == np.float32 else None
