/* Upright boxes on very few channels, with a patch in each lane. Each axis is listed once for all
 * of a patch's bins. The bits are the same as with a channel in each lane. */
#ifndef RK_CPU_KERNELS_PATCH_LANES_H
#define RK_CPU_KERNELS_PATCH_LANES_H

#include "cpu/kernels/sample_lanes.h"
#include "cpu/kernels/window_lanes.h"

enum { MOST_AXIS_STEPS = 64 };

/* One sample along an axis, or one bin's range of pixels. Offsets count bytes. */
typedef struct {
    vint offset[2]; /* of the low and the high tap, or of a range's first pixel */
    vreal weight[2];
    vint is_on_map, is_sample; /* a lane's grid may be shorter than `grid` */
    vint length;               /* of a range */
} axis_step;

typedef struct {
    axis_step steps[2][MOST_AXIS_STEPS];
    int bins[2], grid[2];
    int taps, reduce;
    ptrdiff_t result_step[2]; /* vectors from one bin to the next */
} patch_lanes;

RK_INLINE vreal reduce_grid(int taps, int reduce, roikit_dtype dtype, const char *data,
                            quantization quant, const axis_step *across, int columns,
                            const axis_step *down, int rows, vreal result) {
    for (const axis_step *y = down; y < down + rows; y++) {
        for (const axis_step *x = across; x < across + columns; x++) {
            vreal weight[4];
            vint offset[4];
            RK_UNROLL for (int tap = 0; tap < taps; tap++) {
                weight[tap] = x->weight[tap & 1] * y->weight[tap >> 1];
                offset[tap] = x->offset[tap & 1] + y->offset[tap >> 1];
            }
            vreal unused;
            vreal value =
                masked(x->is_on_map & y->is_on_map,
                       gather_sample(taps, reduce, dtype, data, quant, weight, offset, &unused));
            result = reduce == RK_AVG
                         ? result + value
                         : vselect(x->is_sample & y->is_sample, vmax(value, result), result);
        }
    }
    return result;
}

RK_INLINE vreal reduce_ranges(roikit_dtype dtype, const char *data, const channels *from,
                              const axis_step *x, const axis_step *y) {
    const vint has_pixels = (vint)(x->length > 0) & (vint)(y->length > 0);
    const lane_windows lanes = {x->length & has_pixels, y->length & has_pixels, {0}};
    vreal value;
    vreal unused;
    reduce_lanes(dtype, QUICK_MAX, data, from->quant, lanes, x->offset[0] + y->offset[0],
                 (rk_lane_int)from->at.stride[RK_X], (rk_lane_int)from->at.stride[RK_Y], 0,
                 vsplat(1), &value, &unused);
    return value;
}

/* Windows have no taps. */
RK_INLINE bool reduce_patches_by(int taps, int reduce, roikit_dtype dtype, const char *data,
                                 const channels *from, const patch_lanes *restrict lanes,
                                 vreal *restrict results) {
    const vreal start =
        vsplat(reduce == RK_AVG || lanes->reduce == RK_MAX_AND_ZERO ? 0 : -INFINITY);
    const int *grid = lanes->grid;
    vreal check = vsplat(0);
    for (ptrdiff_t j = 0; j < lanes->bins[RK_Y]; j++) {
        const axis_step *y = &lanes->steps[RK_Y][j * grid[RK_Y]];
        for (ptrdiff_t i = 0; i < lanes->bins[RK_X]; i++) {
            const axis_step *x = &lanes->steps[RK_X][i * grid[RK_X]];
            vreal result = taps == 0 ? reduce_ranges(dtype, data, from, x, y)
                                     : reduce_grid(taps, reduce, dtype, data, from->quant, x,
                                                   grid[RK_X], y, grid[RK_Y], start);
            results[j * lanes->result_step[RK_Y] + i * lanes->result_step[RK_X]] = result;
            check += result;
        }
    }
    return reduce == RK_AVG || passes_check(check);
}

RK_INLINE bool reduce_patches_as(roikit_dtype dtype, const char *data, const channels *from,
                                 const patch_lanes *lanes, vreal *results) {
    if (lanes->taps == 0) {
        return reduce_patches_by(0, RK_MAX, dtype, data, from, lanes, results);
    }
    if (lanes->taps == 1) {
        return reduce_patches_by(1, RK_AVG, dtype, data, from, lanes, results);
    }
    if (lanes->reduce == RK_AVG) {
        return reduce_patches_by(4, RK_AVG, dtype, data, from, lanes, results);
    }
    return lanes->reduce == RK_TAP_MAX
               ? reduce_patches_by(4, RK_TAP_MAX, dtype, data, from, lanes, results)
               : reduce_patches_by(4, RK_MAX, dtype, data, from, lanes, results);
}

/* One channel, a vector for each bin. False if a maximum may be wrong. */
static RK_NOINLINE bool reduce_patches(const channels *from, int channel, const patch_lanes *lanes,
                                       vreal *results) {
    return RK_FOR_DTYPE(from->at.dtype, reduce_patches_as, first_of_channel(from, channel), from,
                        lanes, results);
}

#endif
