/* The window-maximum family: the largest value in a range of pixels, and where it is. */
#ifndef RK_CPU_KERNELS_WINDOW_MAX_H
#define RK_CPU_KERNELS_WINDOW_MAX_H

#include "cpu/kernels/weighted_sum.h"
#include "geometry/taps.h"

/* A row of bins. An index is y * width + x; a width of 0 keeps unwanted ones from overflowing. */
typedef struct {
    pixels from;
    quantization quant;
    rk_span y;
    const rk_bin *x;
    int count, width, length;
    char *best, *where; /* `where` may be NULL */
    ptrdiff_t best_step, where_step;
} bin_row;

/* The lanes in which `value` replaces `best`: it is greater, or the first that is not NaN. */
RK_INLINE vint beats(vreal value, vreal best) {
    return ~(vint)(value <= best) & (vint)(value == value); // NOLINT(misc-redundant-expression)
}

/* Carries on the maxima of some channels of a bin, by the full rules. One that has seen nothing
 * has an index of -1. */
RK_INLINE void resume_max_as(roikit_dtype dtype, const bin_row *row, rk_span columns,
                             rk_span channels, rk_real *best, rk_real *where) {
    for (int c = 0; c < length_of(channels); c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length_of(channels) - c);
        vreal value = load_reals(best + c, lanes);
        vint index = (vint)load_reals(where + c, lanes);
        for (int y = row->y.first; y < row->y.end; y++) {
            for (int x = columns.first; x < columns.end; x++) {
                const char *from = pixel_at(&row->from, x, y, 0);
                from += (ptrdiff_t)(channels.first + c) * rk_dtype_size(dtype);
                vreal pixel = load_lanes(dtype, from, lanes, row->quant);
                vint wins = beats(pixel, value) | (vint)(index < 0);
                value = vselect(wins, pixel, value);
                index = select_int(wins, vsplat_int(y * row->width + x), index);
            }
        }
        store_reals(best + c, value, lanes);
        store_reals(where + c, (vreal)index, lanes);
    }
}

static RK_NOINLINE void resume_max(const bin_row *row, rk_span columns, rk_span channels,
                                   rk_real *best, rk_real *where) {
    RK_FOR_DTYPE(row->from.dtype, resume_max_as, row, columns, channels, best, where);
}

static RK_NOINLINE void careful_max(const bin_row *row, rk_span columns, rk_span channels,
                                    rk_real *best, rk_real *where) {
    vreal found[2][8];
    memset(found[0], 0, sizeof found[0]);
    memset(found[1], -1, sizeof found[1]);
    resume_max(row, columns, channels, (rk_real *)found[0], (rk_real *)found[1]);
    memcpy(best + channels.first, found[0], (size_t)length_of(channels) * sizeof *best);
    if (where != NULL) {
        memcpy(where + channels.first, found[1], (size_t)length_of(channels) * sizeof *where);
    }
}

/* A row's pixels as the inner loops step through them. */
typedef struct {
    const char *first; /* the top row's pixel at x = 0 */
    ptrdiff_t x_step, y_step;
    int rows, rows_to_wrap;
    ptrdiff_t wrap_step;
    roikit_dtype dtype;
    quantization quant;
} row_walk;

/* The quick way starts from -infinity, and is right unless some lane ends there too, as those of
 * an empty bin do. */
RK_INLINE void max_vectors(int vectors, int lanes, bool has_index, write_mode mode,
                           const bin_row *row, row_walk walk, rk_span x, ptrdiff_t c, rk_real *best,
                           rk_real *where) {
    vreal value[8];
    vint index[8];
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        value[v] = vsplat(-INFINITY);
        index[v] = (vint){0};
    }
    const char *left = walk.first + x.first * walk.x_step + c * rk_dtype_size(walk.dtype);
    for (int y = 0; y < walk.rows; y++) {
        vint here = vsplat_int(has_index ? (row->y.first + y) * row->width + x.first : 0);
        const char *from = left;
        for (int i = x.first; i < x.end; i++, here += 1, from += walk.x_step) {
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                vreal pixel = load_lanes(
                    walk.dtype, from + v * RK_LANES * rk_dtype_size(walk.dtype), lanes, walk.quant);
                if (has_index) {
                    index[v] = select_int((vint)(pixel > value[v]), here, index[v]);
                }
                value[v] = vmax(pixel, value[v]);
            }
        }
        left += y + 1 == walk.rows_to_wrap ? walk.wrap_step : walk.y_step;
    }
    vreal sum[2] = {value[0], value[vectors > 1]};
    RK_UNROLL for (int v = 2; v < vectors; v++) { sum[v % 2] += value[v]; }
    if (__builtin_expect(vany(~(vint)(sum[0] + sum[1] > -INFINITY)), 0)) {
        careful_max(row, x, rk_span_of((int)c, (int)c + (vectors - 1) * RK_LANES + lanes), best,
                    where);
        return;
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        write_lanes(mode, best + c + v * RK_LANES, value[v], lanes);
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        if (has_index) {
            write_lanes(mode, where + c + v * RK_LANES, (vreal)index[v], lanes);
        }
    }
}

RK_INLINE void max_bins(roikit_dtype dtype, write_mode mode, bool has_index, ptrdiff_t length,
                        const bin_row *row) {
    const ptrdiff_t lanes = RK_LANES;
    const pixels *from = &row->from;
    int slot = row->y.first - from->origin[RK_Y];
    row_walk walk = {pixel_at(from, 0, row->y.first, 0),
                     from->stride[RK_X],
                     from->stride[RK_Y],
                     length_of(row->y),
                     from->wrap[RK_Y] - slot,
                     0,
                     dtype,
                     row->quant};
    walk.wrap_step =
        walk.rows_to_wrap < walk.rows ? (1 - from->wrap[RK_Y]) * walk.y_step : walk.y_step;
    char *best = row->best;
    char *where = has_index ? row->where : NULL;
    for (const rk_bin *bin = row->x, *end = bin + row->count; bin < end; bin++) {
        rk_span x = bin->samples;
        ptrdiff_t c = 0;
        for (; !has_index && c + 8 * lanes <= length; c += 8 * lanes) {
            max_vectors(8, RK_LANES, has_index, mode, row, walk, x, c, (rk_real *)best,
                        (rk_real *)where);
        }
        for (; c + 4 * lanes <= length; c += 4 * lanes) {
            max_vectors(4, RK_LANES, has_index, mode, row, walk, x, c, (rk_real *)best,
                        (rk_real *)where);
        }
        for (; c + lanes <= length; c += lanes) {
            max_vectors(1, RK_LANES, has_index, mode, row, walk, x, c, (rk_real *)best,
                        (rk_real *)where);
        }
        if (c < length) {
            max_vectors(1, (int)(length - c), has_index, mode, row, walk, x, c, (rk_real *)best,
                        (rk_real *)where);
        }
        best += row->best_step;
        where = has_index ? where + row->where_step : NULL;
    }
}

/* Other types are seldom written in place, so they go without the streaming form. */
static RK_NOINLINE void max_values(const bin_row *row, write_mode mode) {
    if (row->from.dtype == RK_REAL_DTYPE && mode == STREAM) {
        max_bins(RK_REAL_DTYPE, STREAM, false, row->length, row);
    } else if (row->from.dtype == RK_REAL_DTYPE && row->length == 2 * USUAL_GROUP) {
        max_bins(RK_REAL_DTYPE, OVERWRITE, false, (ptrdiff_t)2 * USUAL_GROUP, row);
    } else {
        RK_FOR_DTYPE(row->from.dtype, max_bins, OVERWRITE, false, row->length, row);
    }
}

static RK_NOINLINE void max_values_and_indices(const bin_row *row, write_mode mode) {
    if (row->from.dtype == RK_REAL_DTYPE && mode == STREAM) {
        max_bins(RK_REAL_DTYPE, STREAM, true, row->length, row);
    } else {
        RK_FOR_DTYPE(row->from.dtype, max_bins, OVERWRITE, true, row->length, row);
    }
}

#endif
