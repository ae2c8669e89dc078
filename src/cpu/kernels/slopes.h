/* The kernel behind box gradients: each tap's pixel is dotted with its bin's gradient, and weighed
 * by the tap's weight along one axis and its slopes along the other. */
#ifndef RK_CPU_KERNELS_SLOPES_H
#define RK_CPU_KERNELS_SLOPES_H

#include "cpu/kernels/weighted_sum.h"

/* A tap's weight, and its derivatives by the two ends of the box. */
enum { WEIGHT, BY_START, BY_END, FACTORS };

/* The taps along x of a row of bins. */
typedef struct {
    int count;
    const ptrdiff_t *pixel_offset, *bin_offset;
    const rk_real *factor[FACTORS];
    roikit_dtype dtype;
    int length;
    /* Narrow pixels take these instead, which differ only in their weights. */
    row_recipe narrow[FACTORS];
} slope_row;

/* In lanes that have yet to be added up. */
RK_INLINE vreal dot_lanes(roikit_dtype dtype, int length, const char *pixel, const rk_real *grad) {
    const ptrdiff_t size = rk_dtype_size(dtype);
    const quantization none = {0};
    vreal sum[4] = {{0}, {0}, {0}, {0}};
    ptrdiff_t c = 0;
    for (; c + (ptrdiff_t)4 * RK_LANES <= length; c += (ptrdiff_t)4 * RK_LANES) {
        RK_UNROLL for (ptrdiff_t v = 0; v < 4; v++) {
            sum[v] = vfma(load_vector(dtype, pixel + (c + v * RK_LANES) * size, none),
                          vload(grad + c + v * RK_LANES), sum[v]);
        }
    }
    for (; c < length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length - (int)c);
        sum[0] = vfma(load_lanes(dtype, pixel + c * size, lanes, none), load_reals(grad + c, lanes),
                      sum[0]);
    }
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

RK_INLINE void add_up_lanes(const vreal sum[FACTORS], rk_real total[FACTORS]) {
    RK_UNROLL for (int i = 0; i < FACTORS; i++) {
        RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { total[i] += sum[i][lane]; }
    }
}

RK_INLINE void dot_row_as(roikit_dtype dtype, int length, const slope_row *row, const char *pixels,
                          const char *grads, rk_real total[FACTORS]) {
    if (dtype > ROIKIT_FLOAT64) {
        __builtin_unreachable(); /* 8-bit maps have no gradient */
    }
    vreal sum[FACTORS] = {{0}, {0}, {0}};
    for (int tap = 0; tap < row->count; tap++) {
        vreal product = dot_lanes(dtype, length, pixels + row->pixel_offset[tap],
                                  (const rk_real *)(grads + row->bin_offset[tap]));
        RK_UNROLL for (int i = 0; i < FACTORS; i++) {
            sum[i] = vfma(vsplat(row->factor[i][tap]), product, sum[i]);
        }
    }
    add_up_lanes(sum, total);
}

/* One row of pixels against one row of the gradient: adds the products by each factor. */
static RK_NOINLINE void dot_row(const slope_row *row, const char *pixels, const char *grads,
                                rk_real total[FACTORS]) {
    if (row->dtype == RK_REAL_DTYPE && row->length < RK_LANES) {
        dot_row_as(RK_REAL_DTYPE, row->length, row, pixels, grads, total);
    } else {
        RK_FOR_DTYPE(row->dtype, dot_row_as, row->length, row, pixels, grads, total);
    }
}

RK_INLINE void dot_slots_from(lane_access access, const row_recipe recipes[FACTORS],
                              const rk_real *slots, const rk_real *grad, rk_real total[FACTORS]) {
    const lane_group *group = recipes->groups;
    vreal sum[FACTORS] = {{0}, {0}, {0}};
    ptrdiff_t tap = 0;
    for (int left = recipes->results * recipes->length; left > 0;
         left -= RK_LANES, grad += RK_LANES, group++) {
        vreal bins = load_reals(grad, rk_min(left, RK_LANES));
        for (ptrdiff_t end = tap + group->taps; tap < end; tap++) {
            const lane_taps *taps = &recipes->lanes[tap];
            vreal product =
                pick_taps(access, slots + group->base, taps) * masked(taps->is_tap, bins);
            RK_UNROLL for (int i = 0; i < FACTORS; i++) {
                sum[i] = vfma(recipes[i].lanes[tap].weight, product, sum[i]);
            }
        }
    }
    add_up_lanes(sum, total);
}

/* The same for narrow pixels, which are in the slots. */
static RK_NOINLINE void dot_slots(const slope_row *row, const char *grads, rk_real total[FACTORS]) {
    const row_recipe *recipes = row->narrow;
    for (ptrdiff_t i = 0; i < recipes->planes; i++) {
        RK_FOR_ACCESS(recipes->access, dot_slots_from, recipes,
                      recipes->slots + i * recipes->line_pitch,
                      (const rk_real *)(grads + i * recipes->result_plane_step), total);
    }
}

#endif
