# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The compared kernels in Cython. `cython_backend` prepares the arguments."""

import numpy as np

include "vectors.pxi"
include "rows.pxi"

cdef enum:
    SOFTMAX, LOG_SOFTMAX, LOGSUMEXP  # as in kernels/pointwise.py

cdef enum:
    TILE = 512  # numbers whose exponentials are taken in one loop, whatever the rows' length
    LABEL_LEAD = 32  # how many rows ahead in the shuffled order to fetch a row's label,
    ROW_LEAD = 10  # and its entries
    STREAM_LEAD = 512  # entries to fetch ahead of a pass in order
    CACHED_COLUMNS = 3 << 17  # these two as in kernels/lazy.py
    LONG_ROW = 64

cdef struct Targets:
    const int32_t *labels
    const double *weight
    Py_ssize_t n_classes

cdef struct Loss:  # total + log(product), so that one logarithm serves hundreds of rows
    double total, product

cdef struct Descent:
    Coefficients w
    double *intercept
    double intercept_inertia, l1, l2
    const double *means  # of every column when dense
    const int64_t *centred
    Py_ssize_t n_centred
    double *spare  # one centred dense row


cdef cloned fill_sigmoid(const real *z, real *out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t p
    cdef double small
    for p in range(n):
        small = exp_nonpositive(-fabs(z[p]))
        out[p] = <real>((small if z[p] < 0 else 1.0) / (1 + small))


def sigmoid(const real[::1] z, real[::1] out, Py_ssize_t start, Py_ssize_t stop):
    with nogil:
        fill_sigmoid(&z[start], &out[start], stop - start)


cdef cloned fill_softmax(
    int kind, const real *Z, real *out, Py_ssize_t n_rows, Py_ssize_t n, double *tile
) noexcept nogil:
    cdef double tops[TILE]
    cdef double top, factor
    cdef const real *z
    cdef Py_ssize_t first = 0, count, r, k
    while first < n_rows:
        count = min(max(TILE // n, 1), n_rows - first)
        for r in range(count):
            z = Z + (first + r) * n
            top = tops[r] = largest(z, n)
            for k in range(n):
                tile[r * n + k] = 0.0 if z[k] == top else z[k] - top
        for k in range(count * n):
            tile[k] = exp_nonpositive(tile[k])
        for r in range(count):
            z, top = Z + (first + r) * n, tops[r]
            if kind == SOFTMAX:
                factor = 1 / total(tile + r * n, n) + (top - top)  # NaN for an infinite top, as in SciPy
                for k in range(n):
                    out[(first + r) * n + k] = <real>(tile[r * n + k] * factor)
                continue
            factor = log1p(total_less_one(tile + r * n, n))
            if kind == LOGSUMEXP:
                out[first + r] = <real>(top + factor)
            else:
                for k in range(n):
                    out[(first + r) * n + k] = <real>((z[k] - top) - factor)
        first += count


def softmax(const real[:, ::1] Z, real[:, ::1] out, int kind, Py_ssize_t start, Py_ssize_t stop):
    cdef double[::1] tile = np.empty(max(<Py_ssize_t>TILE, Z.shape[1]))
    with nogil:
        fill_softmax(kind, &Z[start, 0], &out[start, 0], stop - start, Z.shape[1], &tile[0])


cdef inline void to_changes(
    double *scores, Py_ssize_t width, const Targets *y, Py_ssize_t i, double step, Loss *loss
) noexcept nogil:
    """Replace row i's scores by step * weight * (p - y), and add its weighted loss to `loss`."""
    cdef Py_ssize_t label = y.labels[i], k
    cdef double weight = y.weight[i], sign, error, small, top, others, own, factor
    if width == 1:
        sign = 1 - 2.0 * label
        error = sign * scores[0]
        small = exp(-fabs(error))
        scores[0] = step * weight * sign * (small if error < 0 else 1.0) / (1 + small)
        loss.total += weight * (error if error > 0 else 0.0)
        if weight != 1 or small < 1e-6:  # the product would round so little away
            loss.total += weight * (log1p(small) if small < 1e-3 else log(1 + small))
        elif loss.product < 1e300:
            loss.product *= 1 + small
        else:
            loss.total, loss.product = loss.total + log(loss.product), 1 + small
        return
    for k in range(y.n_classes, width):
        scores[k] = -INFINITY
    top = largest(scores, width)
    error = top - scores[label]
    for k in range(width):
        scores[k] = exp_nonpositive(scores[k] - top)
    own, scores[label] = scores[label], 0.0
    others = total(scores, width)
    factor = step * weight / (own + others)
    for k in range(width):
        scores[k] *= factor
    scores[label] = -others * factor
    loss.total += weight * (error + log1p(others + (own - 1)))


cdef inline Rows as_rows(
    const real[::1] values, const index[::1] indices, const index[::1] indptr, Py_ssize_t n_columns, bint is_all_ones
) noexcept:
    cdef Rows X = Rows(&values[0], NULL, NULL, n_columns, is_all_ones)
    if indptr.shape[0]:
        X.indices, X.indptr = &indices[0], &indptr[0]
    return X


cdef cloned gradient_of_rows(
    const Rows *X, const real *values, const index *indices, Py_ssize_t n_stored, const Targets *y, Coefficients w,
    double *sums, double *intercept_sums, double *scores, Py_ssize_t start, Py_ssize_t stop, Loss *loss,
) noexcept nogil:
    cdef const index *indptr = <const index *>X.indptr
    cdef const index *columns = NULL
    cdef const real *x
    cdef Py_ssize_t i, k, lead = 0 if X.is_all_ones else STREAM_LEAD
    cdef Span row, upcoming
    for i in range(start, stop):
        row = span_of(X, indptr, i)
        if indices != NULL and not is_sound(indices, row, n_stored, X.n_columns):
            loss.total = NAN
            return
        x = values if X.is_all_ones else values + row.first
        for k in range(w.width):
            scores[k] = w.sums[X.n_columns * w.width + k]
        if indices != NULL:
            columns = indices + row.first
        if indices != NULL and w.width == 1:
            scores[0] += sparse_dot(x, columns, row.length, &w, False, x + lead, columns + STREAM_LEAD, row.length)
        else:
            add_scores(x, columns, row.length, &w, False, 1.0, scores)
        if indices != NULL and w.width > 1:
            upcoming = Span(row.first + row.length, min(row.length, n_stored - row.first - row.length))
            prefetch_sums(indices + upcoming.first, upcoming.length, w.sums, w.width)
            prefetch_sums(indices + upcoming.first, upcoming.length, sums, w.width)
        loss.total += 0 * total(scores, w.width)  # NaN unless they are finite
        to_changes(scores, w.width, y, i, 1.0, loss)
        add_outer(x, columns, row.length, scores, 1.0, sums, w.width)
        for k in range(w.width):
            intercept_sums[k] += scores[k]


def add_gradient(
    const real[::1] values, const index[::1] indices, const index[::1] indptr, Py_ssize_t n_columns, bint is_all_ones,
    const int32_t[::1] labels, const double[::1] weight, Py_ssize_t n_classes,
    const double[:, ::1] coef, double[:, ::1] sums, Py_ssize_t start, Py_ssize_t stop,
):
    """As `accumulate_loss` in kernels/passes.py, for rows that are unchecked. The last rows are the intercept's."""
    cdef Rows X = as_rows(values, indices, indptr, n_columns, is_all_ones)
    cdef Targets y = Targets(&labels[0], &weight[0], n_classes)
    cdef Coefficients w = Coefficients(<double *>&coef[0, 0], NULL, 1, 0, coef.shape[1])
    cdef double[::1] scores = np.empty(w.width + TILE)  # the rest keeps other threads' arrays at a distance
    cdef Loss loss = Loss(0, 1)
    with nogil:
        gradient_of_rows(
            &X, <const real *>X.values, <const index *>X.indices, indices.shape[0], &y, w,
            &sums[0, 0], &sums[sums.shape[0] - 1, 0], &scores[0], start, stop, &loss
        )
    return loss.total + log(loss.product)


cdef inline void centre(const real *x, Py_ssize_t n, const Descent *model) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        model.spare[j] = x[j] - model.means[j]


cdef inline void score_row(
    const Rows *X, const real *values, const index *indices, Span row, Span upcoming, const Descent *model,
    bint is_lazy, double *scores,
) noexcept nogil:
    """scores = (x - centre) @ w + intercept. Start fetching the row `upcoming`."""
    cdef const real *x = values if X.is_all_ones else values + row.first
    cdef const real *next_x = values if X.is_all_ones else values + upcoming.first
    cdef const Coefficients *w = &model.w
    cdef double scale = 1.0 if is_lazy else 1 / w.shrink
    cdef Py_ssize_t k
    if indices != NULL and w.width == 1:
        scores[0] = model.intercept[0] + scale * sparse_dot(
            x, indices + row.first, row.length, w, is_lazy, next_x, indices + upcoming.first, upcoming.length
        )
    else:
        prefetch_bytes(next_x, upcoming.length * sizeof(real))
        for k in range(w.width):
            scores[k] = model.intercept[k]
        if indices != NULL:
            prefetch_bytes(indices + upcoming.first, upcoming.length * sizeof(index))
            add_scores(x, indices + row.first, row.length, w, is_lazy, scale, scores)
        elif is_lazy:
            centre(x, row.length, model)
            add_scores(<const double *>model.spare, <const int64_t *>NULL, row.length, w, True, 1.0, scores)
        else:
            add_scores(x, <const index *>NULL, row.length, w, False, scale, scores)
    if is_lazy and model.n_centred:
        add_scores(model.means, model.centred, model.n_centred, w, True, -1.0, scores)


cdef inline void add_row(
    const Rows *X, const real *values, const index *indices, Span row, const Descent *model, bint was_scored_last,
    const double *changes,
) noexcept nogil:
    """sums += outer(x - centre, changes)."""
    cdef const real *x = values if X.is_all_ones else values + row.first
    cdef const Coefficients *w = &model.w
    if indices != NULL:
        add_outer(x, indices + row.first, row.length, changes, 1.0, w.sums, w.width)
        if model.n_centred:
            add_outer(model.means, model.centred, model.n_centred, changes, -1.0, w.sums, w.width)
    elif w.inertia != NULL:
        if not was_scored_last:
            centre(x, row.length, model)
        add_outer(<const double *>model.spare, <const int64_t *>NULL, row.length, changes, 1.0, w.sums, w.width)
    else:
        add_outer(x, <const index *>NULL, row.length, changes, 1.0, w.sums, w.width)


cdef cloned descend_rows(
    const Rows *X, const real *values, const index *indices, const Targets *y, const Py_ssize_t *order,
    Py_ssize_t n_rows, Py_ssize_t batch_size, const double *steps, Descent *state, double *changes, Loss *loss,
) noexcept nogil:
    cdef Descent model = state[0]  # a local copy cannot be aliased, so it stays in registers
    cdef const index *indptr = <const index *>X.indptr
    cdef Py_ssize_t width = model.w.width, last = n_rows - 1, first = 0, count, slot, far, k
    cdef double step, rate
    cdef Span row, upcoming
    while first < n_rows:
        step, count = steps[0], min(batch_size, n_rows - first)
        for slot in range(count):
            far = order[min(first + slot + LABEL_LEAD, last)]
            if indices != NULL:
                prefetch(indptr + far)
            prefetch(y.labels + far)
            prefetch(y.weight + far)
            row = span_of(X, indptr, order[first + slot])
            upcoming = span_of(X, indptr, order[min(first + slot + ROW_LEAD, last)])
            if model.w.inertia != NULL:
                score_row(X, values, indices, row, upcoming, &model, True, changes + slot * width)
            else:
                score_row(X, values, indices, row, upcoming, &model, False, changes + slot * width)
            upcoming = span_of(X, indptr, order[min(first + slot + 1, last)])
            if indices != NULL and (width > 1 or X.n_columns > CACHED_COLUMNS and upcoming.length < LONG_ROW):
                prefetch_sums(indices + upcoming.first, upcoming.length, model.w.sums, width)
                if width == 1 and model.w.inertia != NULL:
                    prefetch_sums(indices + upcoming.first, upcoming.length, model.w.inertia, 1)
            to_changes(changes + slot * width, width, y, order[first + slot], -step, loss)
        rate = 1 / (model.intercept_inertia + model.w.shrink)
        for slot in range(count):
            for k in range(width):
                model.intercept[k] += rate * changes[slot * width + k]
            row = span_of(X, indptr, order[first + slot])
            add_row(X, values, indices, row, &model, count == 1, changes + slot * width)
        model.w.shrink += step * count * model.l2
        model.w.threshold += step * count * model.l1
        first, steps = first + count, steps + 1
    state.w = model.w


def descend(
    const real[::1] values, const index[::1] indices, const index[::1] indptr, Py_ssize_t n_columns, bint is_all_ones,
    const int32_t[::1] labels, const double[::1] weight, Py_ssize_t n_classes,
    const Py_ssize_t[::1] order, Py_ssize_t batch_size, const double[::1] steps,
    double[:, ::1] sums, double[::1] intercept, double[::1] clock,
    const double[::1] inertia, const int64_t[::1] centred, const double[::1] means,
    double intercept_inertia, double l1, double l2,
):
    """The loop of kernels/sgd.py. `inertia`, `centred` and `means` are None where the model has none."""
    cdef Rows X = as_rows(values, indices, indptr, n_columns, is_all_ones)
    cdef Targets y = Targets(&labels[0], &weight[0], n_classes)
    cdef double[::1] changes = np.empty(batch_size * sums.shape[1])
    cdef double[::1] spare = np.empty(n_columns if X.indices == NULL else 1)
    cdef Coefficients w = Coefficients(&sums[0, 0], NULL, clock[0], clock[1], sums.shape[1])
    cdef Descent model = Descent(w, &intercept[0], intercept_inertia, l1, l2, NULL, NULL, 0, &spare[0])
    cdef Loss loss = Loss(0, 1)
    if inertia is not None:
        model.w.inertia, model.means = &inertia[0], &means[0]
    if centred is not None:
        model.centred, model.n_centred = &centred[0], centred.shape[0]
    with nogil:
        descend_rows(
            &X, <const real *>X.values, <const index *>X.indices, &y, &order[0], order.shape[0], batch_size,
            &steps[0], &model, &changes[0], &loss,
        )
    clock[0], clock[1] = model.w.shrink, model.w.threshold
    return loss.total + log(loss.product)
