# One row of X against the coefficients. The only place that knows dense from sparse.

ctypedef fused index:
    int32_t
    int64_t

cdef struct Rows:  # its pointers have the types of the `real` and `index` that travel beside it
    const void *values
    const void *indices  # NULL when dense
    const void *indptr
    Py_ssize_t n_columns
    bint is_all_ones  # then every row reads the same values

cdef struct Span:
    Py_ssize_t first, length

cdef struct Coefficients:  # see kernels/lazy.py
    double *sums
    const double *inertia  # NULL leaves `sums` as they are, for the caller to divide
    double shrink, threshold
    Py_ssize_t width  # 1, or the classes padded to a multiple of 4

cdef enum:
    CACHE_LINE = 64
    MOST_PREFETCHED = 4096  # bytes; past this the hardware's own prefetcher has recognised the row


cdef inline Span span_of(const Rows *X, const index *indptr, Py_ssize_t i) noexcept nogil:
    if X.indices == NULL:
        return Span(i * X.n_columns, X.n_columns)
    return Span(indptr[i], indptr[i + 1] - indptr[i])


cdef inline bint is_sound(const index *indices, Span row, Py_ssize_t n_stored, Py_ssize_t n_columns) noexcept nogil:
    """Whether a sparse row can be read without leaving any array."""
    cdef index lowest = 0, highest = 0
    cdef Py_ssize_t p
    if not (0 <= row.first <= n_stored and 0 <= row.length <= n_stored - row.first):
        return False
    for p in range(row.first, row.first + row.length):
        lowest, highest = min(lowest, indices[p]), max(highest, indices[p])
    return lowest == 0 and highest < n_columns


cdef inline void prefetch_bytes(const void *start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset = 0
    size = min(size, <Py_ssize_t>MOST_PREFETCHED)
    while offset < size:
        prefetch(<const char *>start + offset)
        offset += CACHE_LINE
    prefetch(<const char *>start + size - 1)


cdef inline void prefetch_sums(const index *columns, Py_ssize_t n, const double *sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t p
    for p in range(n):
        if width == 1:
            prefetch(sums + columns[p])
        else:
            prefetch_bytes(sums + columns[p] * width, width * sizeof(double))


cdef inline double soft_threshold(double z, double threshold) noexcept nogil:
    cdef double held = z if z < threshold else threshold
    return z - (held if held > -threshold else -threshold)


cdef inline double product(double x, Py_ssize_t j, const Coefficients *w, bint is_lazy) noexcept nogil:
    if is_lazy:
        return x / (w.inertia[j] + w.shrink) * soft_threshold(w.sums[j], w.threshold)
    return x * w.sums[j]


cdef inline double dense_dot(const real *x, Py_ssize_t n, const Coefficients *w, bint is_lazy) noexcept nogil:
    cdef double sums[LANES]
    cdef double rest = 0
    cdef Py_ssize_t j = 0, k
    for k in range(LANES):
        sums[k] = 0
    while j + LANES <= n:
        for k in range(LANES):
            sums[k] += product(x[j + k], j + k, w, is_lazy)
        j += LANES
    for k in range(j, n):
        rest += product(x[k], k, w, is_lazy)
    return add_lanes(sums) + rest


cdef inline double sparse_dot(
    const real *x, const index *columns, Py_ssize_t n, const Coefficients *w, bint is_lazy,
    const real *next_x, const index *next_columns, Py_ssize_t next_n,
) noexcept nogil:
    """Also fetch a later row, a line at a time: a burst would stall the loads."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t p = 0, ahead = 0
    while p + 4 <= n:
        if ahead < next_n:
            prefetch(next_x + ahead)
            prefetch(next_columns + ahead)
            ahead += 4
        a += product(x[p], columns[p], w, is_lazy)
        b += product(x[p + 1], columns[p + 1], w, is_lazy)
        c += product(x[p + 2], columns[p + 2], w, is_lazy)
        d += product(x[p + 3], columns[p + 3], w, is_lazy)
        p += 4
    while p < n:
        a += product(x[p], columns[p], w, is_lazy)
        p += 1
    if ahead < next_n:
        prefetch_bytes(next_x + ahead, (next_n - ahead) * sizeof(real))
        prefetch_bytes(next_columns + ahead, (next_n - ahead) * sizeof(index))
    return (a + b) + (c + d)


cdef inline void add_some_scores(
    const real *x, const index *columns, Py_ssize_t n, const Coefficients *w, bint is_lazy, double sign,
    double *scores, Py_ssize_t first, int lanes,
) noexcept nogil:
    cdef double sums[LANES]
    cdef double factor
    cdef const double *row
    cdef Py_ssize_t p, j, k
    for k in range(lanes):
        sums[k] = 0
    for p in range(n):
        j = p if columns == NULL else columns[p]
        row = w.sums + j * w.width + first
        factor = x[p] / (w.inertia[j] + w.shrink) if is_lazy else x[p]
        for k in range(lanes):
            sums[k] += factor * (soft_threshold(row[k], w.threshold) if is_lazy else row[k])
    for k in range(lanes):
        scores[first + k] += sign * sums[k]


cdef inline void add_scores(
    const real *x, const index *columns, Py_ssize_t n, const Coefficients *w, bint is_lazy, double sign, double *scores
) noexcept nogil:
    """scores += sign * x @ w. NULL `columns` are 0, 1, 2, ..."""
    cdef Py_ssize_t first = 0
    if w.width == 1:
        if columns == NULL:
            scores[0] += sign * dense_dot(x, n, w, is_lazy)
        else:
            scores[0] += sign * sparse_dot(x, columns, n, w, is_lazy, x, columns, 0)
        return
    while first + LANES <= w.width:
        add_some_scores(x, columns, n, w, is_lazy, sign, scores, first, LANES)
        first += LANES
    if first < w.width:
        add_some_scores(x, columns, n, w, is_lazy, sign, scores, first, LANES // 2)


cdef inline void add_some_outer(
    const real *x, const index *columns, Py_ssize_t n, const double *changes, double sign, double *sums,
    Py_ssize_t width, int lanes,
) noexcept nogil:
    cdef double factors[LANES]
    cdef double value
    cdef double *row
    cdef Py_ssize_t p, k
    for k in range(lanes):
        factors[k] = sign * changes[k]
    for p in range(n):
        row, value = sums + (p if columns == NULL else columns[p]) * width, x[p]
        for k in range(lanes):
            row[k] += value * factors[k]


cdef inline void add_outer(
    const real *x, const index *columns, Py_ssize_t n, const double *changes, double sign, double *sums, Py_ssize_t width
) noexcept nogil:
    """sums += sign * outer(x, changes)."""
    cdef double factor = sign * changes[0]
    cdef Py_ssize_t p, first = 0
    if width == 1 and columns == NULL:
        for p in range(n):
            sums[p] += factor * x[p]
    elif width == 1:
        for p in range(n):
            sums[columns[p]] += factor * x[p]
    else:
        while first + LANES <= width:
            add_some_outer(x, columns, n, changes + first, sign, sums + first, width, LANES)
            first += LANES
        if first < width:
            add_some_outer(x, columns, n, changes + first, sign, sums + first, width, LANES // 2)
