import numpy as np
import pytest
from numba import njit

from fastlr.kernels.elementary import exp_nonpositive, log1p_unit, log_positive
from fastlr.kernels.randomness import RUN_ROWS, deal_rows
from fastlr.kernels.simd import lanes, load, store


@njit
def apply_all(x, out):
    for i in range(0, len(x), lanes(x)):
        e = exp_nonpositive(load(x, i))
        store(out[0], i, e)
        store(out[1], i, log1p_unit(e))
        store(out[2], i, log_positive(e))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_vector_functions_match_numpy_to_a_few_ulps(dtype):
    x = (np.random.default_rng(0).random(1 << 14) ** 6 * np.log(np.finfo(dtype).tiny) * 0.99).astype(dtype)
    out = np.empty((3, len(x)), dtype)
    apply_all(x, out)
    e, ulps = out[0].astype(float), 6 * np.finfo(dtype).eps
    np.testing.assert_allclose(e, np.exp(x.astype(float)), rtol=ulps)
    np.testing.assert_allclose(out[1], np.log1p(e), rtol=ulps)
    np.testing.assert_allclose(out[2], np.log(e), rtol=ulps)


def test_exp_handles_the_ends_of_its_range():
    out = np.empty((3, 16))
    apply_all(np.resize([0, -np.inf, np.nan, -1e300], 16), out)
    np.testing.assert_array_equal(out[0, :4], [1, 0, np.nan, 0])


@pytest.mark.parametrize(("n_rows", "n_hands"), [(1, 1), (7, 2), (1000, 3), (1025, 4)])
def test_dealing_gives_each_row_to_exactly_one_hand(n_rows, n_hands):
    rows = np.arange(n_rows, dtype=np.int32)
    orders = np.empty((n_hands, n_rows // n_hands + RUN_ROWS), np.int32)
    hands = [
        order[: deal_rows(rows, n_hands, hand, 5, order, 0, 0, n_rows)] for hand, order in enumerate(orders)
    ]
    np.testing.assert_array_equal(np.sort(np.concatenate(hands)), rows)
    assert n_rows < 100 or abs(np.corrcoef(hands[0], np.arange(len(hands[0])))[0, 1]) < 0.2
