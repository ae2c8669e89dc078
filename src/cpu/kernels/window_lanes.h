/* Small windows of few channels, or of channels that lie apart: each lane takes a bin, and gathers
 * its pixels. The bits are the same as with a channel in each lane. */
#ifndef RK_CPU_KERNELS_WINDOW_LANES_H
#define RK_CPU_KERNELS_WINDOW_LANES_H

#include "cpu/kernels/window.h"

/* RK_LANES windows. */
typedef struct {
    vint columns, rows, first_index;
} lane_windows;

/* One channel. Offsets and steps count bytes. A lane that has run out of columns or rows stays
 * on its last, which leaves a maximum as it is. */
RK_INLINE void reduce_lanes(roikit_dtype dtype, window_result result, const char *data,
                            quantization quant, lane_windows lanes, vint left, rk_lane_int x_step,
                            rk_lane_int y_step, int width, vreal weight, vreal *value,
                            vreal *other) {
    vint has_pixels = (vint)(lanes.rows > 0);
    vint row_index = lanes.first_index;
    *value = vsplat(result == MEAN ? 0 : -INFINITY);
    *other = vsplat(0);
    vint rows = lanes.rows;
    for (vint in_row = has_pixels; vany(in_row);) {
        vint at = left;
        vint here = row_index;
        vint columns = lanes.columns & in_row;
        for (vint in_column = in_row; vany(in_column);) {
            vreal pixel = gather_elements(dtype, data, at, quant);
            take_pixel(result, result == MEAN ? masked(in_column, pixel) : pixel, here, value,
                       other);
            columns -= 1;
            in_column = (vint)(columns > 0);
            at += in_column & x_step;
            here -= in_column;
        }
        if (result == MEAN) {
            *other = vselect(in_row, vfma(*value, weight, *other), *other);
            *value = vsplat(0);
        }
        rows -= 1;
        in_row = (vint)(rows > 0);
        left += in_row & y_step;
        row_index += in_row & width;
    }
    *value = result == MEAN ? *other : masked(has_pixels, *value);
    *other = (vreal)((vint)*other | ~has_pixels);
}

RK_INLINE void scatter_lanes(roikit_dtype dtype, vreal value, quantization quant, char *const *bins,
                             int count, ptrdiff_t offset) {
    const size_t size = (size_t)rk_dtype_size(dtype);
    char lanes[RK_VECTOR_BYTES];
    vstore(lanes, pack_vector(dtype, value, quant));
    if (count == RK_LANES) {
        RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
            memcpy(bins[lane] + offset, lanes + lane * size, size);
        }
        return;
    }
    for (int lane = 0; lane < count; lane++) {
        memcpy(bins[lane] + offset, lanes + lane * size, size);
    }
}

/* Starting on a bin costs as much as gathering about this many of its elements. */
enum { BIN_COST = 48 };

RK_INLINE bool suits_lanes(lane_windows lanes, int channel_count, int bins) {
    vreal area = vreal_of(lanes.columns) * vreal_of(lanes.rows);
    int elements = rk_min(channel_count, GATHERED_LANES) * RK_LANES;
    return !vany((vint)((area + 1) * (rk_real)elements > (rk_real)(BIN_COST * bins)));
}

RK_INLINE int reduce_by_bins_as(roikit_dtype dtype, window_result result, const channels *given,
                                const window_list *windows, const bin_list *bins, int first) {
    const channels from = *given;
    const ptrdiff_t size = rk_dtype_size(dtype);
    const rk_lane_int x_step = (rk_lane_int)from.at.stride[RK_X];
    const rk_lane_int y_step = (rk_lane_int)from.at.stride[RK_Y];
    for (int count = 0; first < bins->count; first += count) {
        count = rk_min(bins->count - first, RK_LANES);
        const lane_windows lanes = {(vint)vload(&windows->columns[first]),
                                    (vint)vload(&windows->rows[first]),
                                    (vint)vload(&windows->first_index[first])};
        if (!suits_lanes(lanes, from.count, count)) {
            return first;
        }
        const vint corner = load_offsets(&bins->offset[first]);
        vreal check = vsplat(0);
        for (ptrdiff_t c = 0; c < from.count; c++) {
            const char *data = from.at.data;
            vint left = corner;
            if (from.offset_step != 0) {
                rk_lane_int own[RK_LANES] = {0};
                for (int lane = 0; lane < count; lane++) {
                    own[lane] =
                        (rk_lane_int)from.offset[bins->in_set[first + lane] * from.offset_step + c];
                }
                left += (vint)vload(own);
            } else {
                data = first_of_channel(&from, c);
            }
            vreal value;
            vreal index;
            reduce_lanes(dtype, result, data, from.quant, lanes, left, x_step, y_step,
                         windows->width, vload(&windows->weight[first]), &value, &index);
            check += value;
            if (dtype != RK_REAL_DTYPE && bins->values.converts) {
                scatter_lanes(dtype, value, from.quant, &bins->value[first], count, c * size);
            } else {
                scatter_lanes(RK_REAL_DTYPE, value, from.quant, &bins->value[first], count,
                              c * bins->values.channel_step);
            }
            if (result == QUICK_INDEX) {
                scatter_lanes(RK_REAL_DTYPE, index, from.quant, &bins->index[first], count,
                              c * bins->indices.channel_step);
            }
        }
        if (result != MEAN && !passes_check(check)) {
            return first;
        }
    }
    return first;
}

/* Goes on from bin `first`, and gives the one where it stops: the end, or a vector of bins whose
 * windows are large or whose maxima may be wrong. */
static RK_NOINLINE int reduce_by_bins(window_result result, const channels *from,
                                      const window_list *windows, const bin_list *bins, int first) {
    const roikit_dtype dtype = from->at.dtype;
    if (result == MEAN) {
        return RK_FOR_DTYPE(dtype, reduce_by_bins_as, MEAN, from, windows, bins, first);
    }
    return result == QUICK_MAX
               ? RK_FOR_DTYPE(dtype, reduce_by_bins_as, QUICK_MAX, from, windows, bins, first)
               : RK_FOR_DTYPE(dtype, reduce_by_bins_as, QUICK_INDEX, from, windows, bins, first);
}

/* The mean or the maximum of every bin, each by the faster way. */
static void reduce_windows(bool is_mean, const channels *from, window_list *windows, bin_list *bins,
                           background *next) {
    locate_windows(from, windows, bins);
    window_result result = is_mean ? MEAN : (windows->has_indices ? QUICK_INDEX : QUICK_MAX);
    bool can_gather = from->is_compact && (from->count <= 2 || is_gathered(from));
    /* Where one vector of windows is large, the next ones mostly are too. */
    for (rk_span large = {0, 0}; large.end < bins->count;) {
        large.first = can_gather ? reduce_by_bins(result, from, windows, bins, large.end) : 0;
        large.end = can_gather ? rk_min(large.first + 4 * RK_LANES, bins->count) : bins->count;
        if (!rk_is_empty(large)) {
            reduce_by_channels(result, from, windows, bins, large, next);
        }
    }
}

#endif
