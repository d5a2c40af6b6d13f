# Loops over contiguous numbers, written so that the C compiler vectorises them.
# It may not reorder a sum, so each reduction keeps LANES partial results of its own.

from libc.math cimport INFINITY, NAN, exp, fabs, log, log1p
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

cdef extern from "hardware.h" nogil:
    void prefetch "PREFETCH"(const void *address)
    ctypedef void cloned "FOR_EACH_PROCESSOR void"

ctypedef fused real:
    float
    double

cdef enum:
    LANES = 8


cdef inline double exp_nonpositive(double x) noexcept nogil:
    """exp(x) = 2^n exp(r) for x <= 0, without branches or calls. NaN stays NaN; denormals are zero."""
    cdef double shift = 6755399441056767.0  # 1.5 * 2^52 + 1023 rounds to n, and leaves it biased in the low bits
    cdef double power = x * 1.4426950408889634 + shift
    cdef double n = power - shift
    cdef double r = (x - n * 0.693359375) + n * 2.1219444005469058e-4
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double a = (1 + r) + r2 * (1 / 2.0 + r * (1 / 6.0))
    cdef double b = (1 / 24.0 + r * (1 / 120.0)) + r2 * (1 / 720.0 + r * (1 / 5040.0))
    cdef double c = (1 / 40320.0 + r * (1 / 362880.0)) + r2 * (1 / 3628800.0 + r * (1 / 39916800.0))
    cdef double d = 1 / 479001600.0 + r * (1 / 6227020800.0)
    cdef uint64_t bits
    memcpy(&bits, &power, 8)
    bits <<= 52
    memcpy(&power, &bits, 8)
    power *= (a + r4 * b) + (r4 * r4) * (c + r4 * d)
    return 0.0 if x < -708.3964185322641 else power


cdef inline double add_lanes(const double *lanes) noexcept nogil:
    return ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) + ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]))


cdef inline double largest(const real *z, Py_ssize_t n) noexcept nogil:
    """The largest number that is not NaN."""
    cdef double tops[LANES]
    cdef double top = -INFINITY
    cdef Py_ssize_t j = 0, k
    if n >= 2 * LANES:
        for k in range(LANES):
            tops[k] = top
        while j + LANES <= n:
            for k in range(LANES):
                tops[k] = z[j + k] if z[j + k] > tops[k] else tops[k]
            j += LANES
        for k in range(LANES):
            top = tops[k] if tops[k] > top else top
    for k in range(j, n):
        top = z[k] if z[k] > top else top
    return top


cdef inline double total(const double *z, Py_ssize_t n) noexcept nogil:
    cdef double sums[LANES]
    cdef double result = 0
    cdef Py_ssize_t j = 0, k
    if n >= 2 * LANES:
        for k in range(LANES):
            sums[k] = 0
        while j + LANES <= n:
            for k in range(LANES):
                sums[k] += z[j + k]
            j += LANES
        result = add_lanes(sums)
    for k in range(j, n):
        result += z[k]
    return result


cdef inline double total_less_one(double *exponentials, Py_ssize_t n) noexcept nogil:
    """The sum without the top score's own 1, which would round the others away."""
    cdef Py_ssize_t k
    cdef double rest
    for k in range(n):
        if exponentials[k] == 1:
            exponentials[k] = 0
            rest = total(exponentials, n)
            exponentials[k] = 1
            return rest
    return total(exponentials, n)
