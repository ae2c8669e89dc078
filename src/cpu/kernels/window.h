/* The window family: a bin is a range of pixels. Gives their mean, or their maximum and its index.
 */
#ifndef RK_CPU_KERNELS_WINDOW_H
#define RK_CPU_KERNELS_WINDOW_H

#include "cpu/kernels/chunks.h"
#include "geometry/taps.h"

/* The pixels of a list of bins. */
typedef struct {
    rk_lane_int first[2][BATCH_ROOM], end[2][BATCH_ROOM]; /* along x and y */
    rk_real weight[BATCH_ROOM];
    /* From locate_windows. An empty one has no rows, and a slab's rows wrap around. */
    rk_lane_int columns[BATCH], rows[BATCH], rows_to_wrap[BATCH], first_index[BATCH];
    bool has_indices;
    int width; /* an index is y * width + x; 0 keeps unwanted ones from overflowing */
} window_list;

RK_INLINE rk_span window_along(const window_list *windows, int axis, ptrdiff_t bin) {
    return rk_span_of((int)windows->first[axis][bin], (int)windows->end[axis][bin]);
}

typedef enum { MEAN, QUICK_MAX, QUICK_INDEX, CAREFUL_INDEX } window_result;

static RK_NOINLINE void locate_windows(const channels *given, window_list *restrict windows,
                                       bin_list *restrict bins) {
    const channels from = *given;
    const pixels at = from.at;
    for (int i = 0; i < bins->count; i += RK_LANES) {
        const vint is_bin = (vint)(vlane_numbers() < bins->count - i);
        const vint x = (vint)vload(&windows->first[RK_X][i]) & is_bin;
        const vint y = (vint)vload(&windows->first[RK_Y][i]) & is_bin;
        const vint columns = ((vint)vload(&windows->end[RK_X][i]) & is_bin) - x;
        const vint rows = ((vint)vload(&windows->end[RK_Y][i]) & is_bin) - y;
        const vint has_pixels = (vint)(columns > 0) & (vint)(rows > 0);
        const vint down = (y - at.origin[RK_Y]) & has_pixels;
        vstore(&windows->columns[i], (vreal)(columns & has_pixels));
        vstore(&windows->rows[i], (vreal)(rows & has_pixels));
        vstore(&windows->rows_to_wrap[i], (vreal)(at.wrap[RK_Y] - down));
        vstore(&windows->first_index[i],
               (vreal)(((y & has_pixels) * windows->width + x) | ~has_pixels));
        locate_bins_at(&from, bins, i, (x - at.origin[RK_X]) & has_pixels,
                       down - ((vint)(down >= at.wrap[RK_Y]) & at.wrap[RK_Y]));
    }
}

/* One window as the inner loops step through it. */
typedef struct {
    ptrdiff_t corner, x_step, y_step, wrap_step;
    int columns, rows, rows_to_wrap;
    int first_index, width;
    rk_real weight;
} window_walk;

RK_INLINE window_walk walk_of(const pixels *from, const window_list *windows, const bin_list *bins,
                              ptrdiff_t i) {
    return (window_walk){bins->offset[i],
                         from->stride[RK_X],
                         from->stride[RK_Y],
                         from->stride[RK_Y] *
                             (from->wrap[RK_Y] < INT_MAX ? 1 - from->wrap[RK_Y] : 1),
                         (int)windows->columns[i],
                         (int)windows->rows[i],
                         (int)windows->rows_to_wrap[i],
                         (int)windows->first_index[i],
                         windows->width,
                         windows->weight[i]};
}

/* Where one bin's results go. */
typedef struct {
    bin_format values, indices;
    char *value, *index; /* `index` may be NULL */
} window_results;

RK_INLINE ptrdiff_t step_down(window_walk walk, int y) {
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

RK_INLINE void store_window(chunk part, window_result result, const vreal *value,
                            const vreal *index, const window_results *to, vreal *check) {
    if (result == QUICK_MAX || result == QUICK_INDEX) {
        add_to_check(part.vectors, value, check);
    }
    store_chunk(part, value, &to->values, to->value);
    if (result == QUICK_INDEX || (result == CAREFUL_INDEX && to->index != NULL)) {
        store_chunk(part, index, &to->indices, to->index);
    }
}

RK_INLINE void reduce_window(chunk part, window_result result, window_walk walk,
                             const window_results *to, vreal *check) {
    const bool has_index = result >= QUICK_INDEX;
    const rk_real lowest = result == CAREFUL_INDEX ? NAN : -INFINITY;
    vreal value[8];
    vreal other[8]; /* the indices, or the sum of the rows so far */
    RK_UNROLL for (int v = 0; v < part.vectors; v++) {
        value[v] = vsplat(result == MEAN || walk.rows <= 0 ? 0 : lowest);
        other[v] = has_index ? (vreal)vsplat_int(walk.first_index) : vsplat(0);
    }
    ptrdiff_t left = walk.corner;
    for (int y = 0; y < walk.rows; left += step_down(walk, y++)) {
        vint here = vsplat_int(has_index ? walk.first_index + y * walk.width : 0);
        ptrdiff_t offset = left;
        if (walk.columns < 1) {
            __builtin_unreachable();
        }
        for (int i = walk.columns; i > 0; i--, here += 1, offset += walk.x_step) {
            RK_UNROLL for (int v = 0; v < part.vectors; v++) {
                take_pixel(result, load_chunk(part, offset, v), here, &value[v], &other[v]);
            }
        }
        if (result != MEAN) {
            continue;
        }
        RK_UNROLL for (int v = 0; v < part.vectors; v++) {
            other[v] = vfma(value[v], vsplat(walk.weight), other[v]);
            value[v] = vsplat(0);
        }
    }
    store_window(part, result, result == MEAN ? other : value, other, to, check);
}

/* Gives every lane the greatest value, and the least index that has it. */
RK_INLINE void settle_lanes(bool has_index, vreal *value, vreal *index) {
    vreal most = *value;
    RK_UNROLL for (int distance = RK_LANES / 2; distance > 0; distance /= 2) {
        most = vmax(swap_lanes(most, distance), most);
    }
    vint has_it = (vint)(*value == most);
    vint first = select_int(has_it, (vint)*index, vsplat_int(INT_MAX));
    first = has_index ? least_lane(first) : first;
    /* Zeros of both signs need the careful way, which knows the first. */
    bool is_mixed = vany(has_it & (vint)((vint)*value != (vint)vsplat(most[0])));
    *value = is_mixed ? vsplat(-INFINITY) : most;
    *index = (vreal)first;
}

/* A wide window in a plane of its own: the vectors run along x, and the last overlaps. */
RK_INLINE void reduce_wide_window(chunk part, window_result result, window_walk walk,
                                  const window_results *to, vreal *check) {
    const bool has_index = result == QUICK_INDEX;
    const int planes = part.is_gathered ? GATHERED_LANES : 1;
    const ptrdiff_t size = rk_dtype_size(part.dtype);
    const ptrdiff_t last = walk.columns - RK_LANES;
    vreal value[GATHERED_LANES];
    vreal index[GATHERED_LANES];
    RK_UNROLL for (int c = 0; c < planes; c++) { value[c] = index[c] = vsplat(-INFINITY); }
    ptrdiff_t left = walk.corner;
    for (int y = 0; y < walk.rows; y++, left += walk.y_step) {
        vint row = vlane_numbers() + (has_index ? walk.first_index + y * walk.width : 0);
        vint here = row;
        for (ptrdiff_t at = left; at < left + last * size;
             at += RK_LANES * size, here += RK_LANES) {
            RK_UNROLL for (int c = 0; c < planes; c++) {
                take_pixel(result, load_vector(part.dtype, part.data[c] + at, part.quant), here,
                           &value[c], &index[c]);
            }
        }
        RK_UNROLL for (int c = 0; c < planes; c++) {
            take_pixel(result,
                       load_vector(part.dtype, part.data[c] + left + last * size, part.quant),
                       row + (rk_lane_int)last, &value[c], &index[c]);
        }
    }
    RK_UNROLL for (int c = 0; c < planes; c++) {
        settle_lanes(has_index, &value[c], &index[c]);
        value[0] = vselect((vint)(vlane_numbers() == c), value[c], value[0]);
        index[0] = vselect((vint)(vlane_numbers() == c), index[c], index[0]);
    }
    store_window(part, result, value, index, to, check);
}

RK_INLINE void reduce_windows_in(chunk part, window_result result, bool has_planes,
                                 const pixels *from, const window_list *windows,
                                 const bin_list *bins, rk_span some, vreal *check,
                                 background *next) {
    window_results to = {bins->values, bins->indices, NULL, NULL};
    for (ptrdiff_t i = some.first; i < some.end; i++) {
        const window_walk walk = walk_of(from, windows, bins, i);
        to.value = bins->value[i];
        to.index = result == QUICK_INDEX || windows->has_indices ? bins->index[i] : NULL;
        if (has_planes && walk.columns >= RK_LANES) {
            reduce_wide_window(part, result, walk, &to, check);
        } else {
            reduce_window(part, result, walk, &to, check);
        }
        step_background(next);
    }
}

RK_INLINE bool reduce_windows_by(window_result result, int widest, roikit_dtype dtype,
                                 const channels *given, const window_list *windows,
                                 const bin_list *bins, rk_span some, background *next) {
    const channels from = *given;
    const bool has_planes = widest <= GATHERING && (result == QUICK_MAX || result == QUICK_INDEX) &&
                            from.at.stride[RK_X] == rk_dtype_size(dtype);
    vreal check = vsplat(0);
    for (int i = some.first, at_once = bins_at_once(&from, bins); i < some.end; i += at_once) {
        const bin_channels own = channels_of_bins(dtype, &from, bins, i);
        if (widest == 8 && at_once == 1) { /* the widest pixels would start a loop for each chunk */
            const window_walk walk = walk_of(&from.at, windows, bins, i);
            const window_results to = {bins->values, bins->indices, bins->value[i], NULL};
            RK_FOR_CHUNKS(widest, own, reduce_window, result, walk, &to, &check);
            step_background(next);
            continue;
        }
        RK_FOR_CHUNKS(widest, own, reduce_windows_in, result, has_planes, &from.at, windows, bins,
                      rk_span_of(i, rk_min(i + at_once, some.end)), &check, next);
    }
    return passes_check(check);
}

RK_INLINE bool reduce_windows_as(roikit_dtype dtype, window_result result, const channels *from,
                                 const window_list *windows, const bin_list *bins, rk_span some,
                                 background *next) {
    if (is_single(dtype, from)) {
        return reduce_windows_by(result, SINGLY, dtype, from, windows, bins, some, next);
    }
    if (is_gathered(from) || (from->offset != NULL && from->count == 1)) {
        return reduce_windows_by(result, GATHERING, dtype, from, windows, bins, some, next);
    }
    if (result == QUICK_MAX && rk_dtype_size(dtype) > 1 && from->offset == NULL &&
        from->count % (8 * RK_LANES) < 2 * RK_LANES && from->count >= 8 * RK_LANES) {
        return reduce_windows_by(result, 8, dtype, from, windows, bins, some, next);
    }
    return reduce_windows_by(result, 4, dtype, from, windows, bins, some, next);
}

static RK_NOINLINE void window_means(const channels *from, const window_list *windows,
                                     const bin_list *bins, rk_span some, background *next) {
    RK_FOR_DTYPE(from->at.dtype, reduce_windows_as, MEAN, from, windows, bins, some, next);
}

static RK_NOINLINE bool quick_maxima(const channels *from, const window_list *windows,
                                     const bin_list *bins, rk_span some, background *next) {
    return RK_FOR_DTYPE(from->at.dtype, reduce_windows_as, QUICK_MAX, from, windows, bins, some,
                        next);
}

static RK_NOINLINE bool quick_indices(const channels *from, const window_list *windows,
                                      const bin_list *bins, rk_span some, background *next) {
    return RK_FOR_DTYPE(from->at.dtype, reduce_windows_as, QUICK_INDEX, from, windows, bins, some,
                        next);
}

static RK_NOINLINE void careful_maxima(const channels *from, const window_list *windows,
                                       const bin_list *bins, rk_span some, background *next) {
    reduce_windows_by(CAREFUL_INDEX, 1, from->at.dtype, from, windows, bins, some, next);
}

/* Flipping the top bit puts int8 in the order of uint8. */
RK_INLINE void max_bytes(int vectors, const char *from, window_walk walk, uint8_t flip,
                         uint8_t empty, char *to) {
    uint8_t best[4][RK_VECTOR_BYTES];
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        vstore(best[v], (vreal)((vbytes){0} + (uint8_t)(walk.rows > 0 ? 0 : empty ^ flip)));
    }
    ptrdiff_t left = walk.corner;
    for (int y = 0; y < walk.rows; left += step_down(walk, y++)) {
        for (ptrdiff_t i = 0; i < walk.columns; i++) {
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
static RK_NOINLINE void byte_maxima(const channels *from, const window_list *windows,
                                    const bin_list *bins, rk_span some) {
    const int count = from->count;
    const uint8_t flip = from->at.dtype == ROIKIT_INT8 ? 0x80 : 0;
    const uint8_t empty = (uint8_t)from->quant.zero_point;
    for (ptrdiff_t i = some.first; i < some.end; i++) {
        const window_walk walk = walk_of(&from->at, windows, bins, i);
        const char *data = from->at.data;
        char *to = bins->value[i];
        int c = 0;
        for (; c + 4 * RK_VECTOR_BYTES <= count; c += 4 * RK_VECTOR_BYTES) {
            max_bytes(4, data + c, walk, flip, empty, to + c);
        }
        for (; c < count; c += RK_VECTOR_BYTES) {
            int first = rk_min(c, count - RK_VECTOR_BYTES);
            max_bytes(1, data + first, walk, flip, empty, to + first);
        }
    }
}

/* Some bins, one after the other, with their channels in the lanes. */
static void reduce_by_channels(window_result result, const channels *from,
                               const window_list *windows, const bin_list *bins, rk_span some,
                               background *next) {
    if (result == MEAN) {
        window_means(from, windows, bins, some, next);
    } else if (bins->values.converts && rk_dtype_size(from->at.dtype) == 1 &&
               from->count >= RK_VECTOR_BYTES && result == QUICK_MAX) {
        byte_maxima(from, windows, bins, some);
    } else if (!(result == QUICK_MAX ? quick_maxima : quick_indices)(from, windows, bins, some,
                                                                     next)) {
        careful_maxima(from, windows, bins, some, next);
    }
}

#endif
