/* The window family: a bin is a range of pixels. Gives their mean, or their maximum and its index.
 */
#ifndef RK_CPU_KERNELS_WINDOW_H
#define RK_CPU_KERNELS_WINDOW_H

#include "cpu/kernels/chunks.h"
#include "geometry/taps.h"

/* A row of bins. An index is y * width + x; a width of 0 keeps unwanted ones from overflowing. */
typedef struct {
    const rk_bin *x;
    rk_bin y;
    int number, width;        /* `number` counts from the tile's first row */
    bin_grid values, indices; /* indices.data may be NULL */
} window_row;

typedef enum { MEAN, QUICK_MAX, QUICK_INDEX, CAREFUL_INDEX } window_result;

/* A row's pixels as the inner loops step through them. */
typedef struct {
    ptrdiff_t top, x_step, y_step, wrap_step; /* `top` is at x = 0 */
    int rows, rows_to_wrap;
} row_walk;

RK_INLINE row_walk walk_of(const pixels *from, rk_span y) {
    row_walk walk = {pixel_offset(from, RK_Y, y.first) + pixel_offset(from, RK_X, 0),
                     from->stride[RK_X],
                     from->stride[RK_Y],
                     from->stride[RK_Y],
                     length_of(y),
                     from->wrap[RK_Y] - (y.first - from->origin[RK_Y])};
    walk.wrap_step *= walk.rows_to_wrap < walk.rows ? 1 - from->wrap[RK_Y] : 1;
    return walk;
}

RK_INLINE ptrdiff_t step_down(row_walk walk, int y) {
    return y + 1 == walk.rows_to_wrap ? walk.wrap_step : walk.y_step;
}

RK_INLINE void take_pixel(window_result result, vreal pixel, vint here, vreal *value,
                          vreal *index) {
    if (result == MEAN) {
        *value += pixel;
    } else if (result == QUICK_MAX) {
        *value = vmax(pixel, *value);
    } else {
        challenge(result == QUICK_INDEX, pixel, here, value, index);
    }
}

RK_INLINE void reduce_window(chunk part, window_result result, const window_row *row, row_walk walk,
                             int bin, vreal *check) {
    const rk_span x = row->x[bin].samples;
    const int rows = rk_is_empty(x) ? 0 : walk.rows;
    const bool has_index = result >= QUICK_INDEX;
    const rk_real lowest = result == CAREFUL_INDEX ? NAN : -INFINITY;
    int corner = has_index ? row->y.samples.first * row->width + x.first : 0;
    vreal value[8];
    vreal other[8]; /* the indices, or the sum of the rows so far */
    RK_UNROLL for (int v = 0; v < part.vectors; v++) {
        value[v] = vsplat(result == MEAN || rows <= 0 ? 0 : lowest);
        other[v] = has_index ? (vreal)vsplat_int(rows > 0 ? corner : -1) : vsplat(0);
    }
    ptrdiff_t left = walk.top + x.first * walk.x_step;
    for (int y = 0; y < rows; left += step_down(walk, y++)) {
        vint here = vsplat_int(has_index ? corner + y * row->width : 0);
        ptrdiff_t offset = left;
        for (int i = x.first; i < x.end; i++, here += 1, offset += walk.x_step) {
            RK_UNROLL for (int v = 0; v < part.vectors; v++) {
                take_pixel(result, load_chunk(part, offset, v), here, &value[v], &other[v]);
            }
        }
        if (result != MEAN) {
            continue;
        }
        RK_UNROLL for (int v = 0; v < part.vectors; v++) {
            other[v] = vfma(value[v], vsplat(row->x[bin].weight * row->y.weight), other[v]);
            value[v] = vsplat(0);
        }
    }
    if (result == QUICK_MAX || result == QUICK_INDEX) {
        add_to_check(part.vectors, value, check);
    }
    store_chunk(part, result == MEAN ? other : value, &row->values, bin_at(&row->values, bin, 0));
    if (has_index && row->indices.data != NULL) {
        store_chunk(part, other, &row->indices, bin_at(&row->indices, bin, 0));
    }
}

/* A wide window in a plane of its own: the vectors run along x, and the last overlaps. */
RK_INLINE void reduce_wide_window(chunk part, window_result result, const window_row *row,
                                  row_walk walk, int bin, vreal *check) {
    const rk_span x = row->x[bin].samples;
    const bool has_index = result == QUICK_INDEX;
    vreal value[GATHERED_LANES];
    vreal index[GATHERED_LANES];
    RK_UNROLL for (int c = 0; c < GATHERED_LANES; c++) { value[c] = index[c] = vsplat(-INFINITY); }
    ptrdiff_t left = walk.top;
    for (int y = row->y.samples.first; y < row->y.samples.end; y++, left += walk.y_step) {
        for (int next = x.first; next < x.end; next += RK_LANES) {
            int i = rk_min(next, x.end - RK_LANES);
            vint here = vlane_numbers() + (has_index ? y * row->width + i : 0);
            RK_UNROLL for (int c = 0; c < GATHERED_LANES; c++) {
                const char *from = part.data[c] + left + i * walk.x_step;
                take_pixel(result, load_vector(part.dtype, from, part.quant), here, &value[c],
                           &index[c]);
            }
        }
    }
    vreal best = {0};
    vint firsts = {0};
    for (int c = 0; c < part.lanes; c++) {
        rk_real most = -INFINITY;
        rk_lane_int first = INT_MAX;
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) { most = rk_max_real(value[c][i], most); }
        vint places = select_int((vint)(value[c] == most), (vint)index[c], vsplat_int(INT_MAX));
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
            first = places[i] < first ? places[i] : first;
        }
        /* Zeros of both signs need the careful way, which knows the first. */
        best[c] = vany((vint)(value[c] == most) & ((vint)value[c] != (vint)vsplat(most)))
                      ? -INFINITY
                      : most;
        firsts[c] = first;
    }
    add_to_check(1, &best, check);
    store_chunk(part, &best, &row->values, bin_at(&row->values, bin, 0));
    if (has_index && row->indices.data != NULL) {
        vreal where = (vreal)firsts;
        store_chunk(part, &where, &row->indices, bin_at(&row->indices, bin, 0));
    }
}

RK_INLINE bool reduce_row(window_result result, int widest, roikit_dtype dtype,
                          const channels *given, const window_row *given_row, background *next) {
    const channels from = *given;
    const window_row row = *given_row;
    const row_walk walk = walk_of(&from.at, row.y.samples);
    vreal check = vsplat(0);
    for (int bin = 0; bin < row.values.columns; bin++) {
        bin_channels own = channels_of_bin(dtype, &from, bin);
        if (widest == GATHERING && (result == QUICK_MAX || result == QUICK_INDEX) &&
            walk.rows > 0 && walk.x_step == rk_dtype_size(dtype) &&
            length_of(row.x[bin].samples) >= RK_LANES) {
            RK_FOR_CHUNKS(GATHERING, own, reduce_wide_window, result, &row, walk, bin, &check);
        } else {
            RK_FOR_CHUNKS(widest, own, reduce_window, result, &row, walk, bin, &check);
        }
        step_background(next);
    }
    return passes_check(check);
}

RK_INLINE bool reduce_row_as(roikit_dtype dtype, window_result result, int widest,
                             const channels *from, const window_row *row, background *next) {
    bool is_planar = from->offset != NULL && from->at.stride[RK_X] == rk_dtype_size(dtype) &&
                     length_of(row->x[row->values.columns / 2].samples) >= RK_LANES;
    if (is_single(dtype, from) && !is_planar) {
        return reduce_row(result, SINGLY, dtype, from, row, next);
    }
    return is_gathered(from) || is_planar ? reduce_row(result, GATHERING, dtype, from, row, next)
                                          : reduce_row(result, widest, dtype, from, row, next);
}

static RK_NOINLINE void mean_of_windows(const channels *from, const window_row *row,
                                        background *next) {
    RK_FOR_DTYPE(from->at.dtype, reduce_row_as, MEAN, 4, from, row, next);
}

static RK_NOINLINE bool quick_maxima(const channels *from, const window_row *row,
                                     background *next) {
    if (from->at.dtype == RK_REAL_DTYPE && from->offset == NULL &&
        from->count % (8 * RK_LANES) < 2 * RK_LANES) {
        return reduce_row(QUICK_MAX, 8, RK_REAL_DTYPE, from, row, next);
    }
    return RK_FOR_DTYPE(from->at.dtype, reduce_row_as, QUICK_MAX, 4, from, row, next);
}

static RK_NOINLINE bool quick_indices(const channels *from, const window_row *row,
                                      background *next) {
    return RK_FOR_DTYPE(from->at.dtype, reduce_row_as, QUICK_INDEX, 4, from, row, next);
}

static RK_NOINLINE void careful_maxima(const channels *from, const window_row *row,
                                       background *next) {
    reduce_row(CAREFUL_INDEX, 1, from->at.dtype, from, row, next);
}

/* Flipping the top bit puts int8 in the order of uint8. */
RK_INLINE void max_bytes(int vectors, const char *from, row_walk walk, rk_span x, uint8_t flip,
                         uint8_t empty, char *to) {
    uint8_t best[4][RK_VECTOR_BYTES];
    int rows = rk_is_empty(x) ? 0 : walk.rows;
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        vstore(best[v], (vreal)((vbytes){0} + (uint8_t)(rows > 0 ? 0 : empty ^ flip)));
    }
    ptrdiff_t left = walk.top + x.first * walk.x_step;
    for (int y = 0; y < rows; left += step_down(walk, y++)) {
        for (ptrdiff_t i = 0; i < length_of(x); i++) {
            const uint8_t *pixel = (const uint8_t *)from + left + i * walk.x_step;
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                _Pragma("GCC unroll 1") for (int lane = 0; lane < RK_VECTOR_BYTES; lane++) {
                    uint8_t value = pixel[v * RK_VECTOR_BYTES + lane] ^ flip;
                    best[v][lane] = value > best[v][lane] ? value : best[v][lane];
                }
            }
        }
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        vstore(to + v * RK_VECTOR_BYTES, (vreal)((vbytes)vload(best[v]) ^ flip));
    }
}

/* 8-bit values that stay so need no conversion. There is a vector of them, and the last overlaps.
 */
static RK_NOINLINE void byte_maxima(const channels *from, const window_row *row) {
    const row_walk walk = walk_of(&from->at, row->y.samples);
    const char *data = from->at.data;
    const int count = from->count;
    const uint8_t flip = from->at.dtype == ROIKIT_INT8 ? 0x80 : 0;
    const uint8_t empty = (uint8_t)from->quant.zero_point;
    for (int bin = 0; bin < row->values.columns; bin++) {
        const rk_span x = row->x[bin].samples;
        char *to = bin_at(&row->values, bin, 0);
        int c = 0;
        for (; c + 4 * RK_VECTOR_BYTES <= count; c += 4 * RK_VECTOR_BYTES) {
            max_bytes(4, data + c, walk, x, flip, empty, to + c);
        }
        for (; c < count; c += RK_VECTOR_BYTES) {
            int first = rk_min(c, count - RK_VECTOR_BYTES);
            max_bytes(1, data + first, walk, x, flip, empty, to + first);
        }
    }
}

static void max_of_windows(const channels *from, const window_row *row, background *next) {
    if (row->values.converts && rk_dtype_size(from->at.dtype) == 1 &&
        from->count >= RK_VECTOR_BYTES && row->indices.data == NULL) {
        byte_maxima(from, row);
    } else if (!(row->indices.data != NULL ? quick_indices : quick_maxima)(from, row, next)) {
        careful_maxima(from, row, next);
    }
}

#endif
