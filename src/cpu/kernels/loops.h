/* The loops that belong to no family: scatter by index, and the dot product. */
#ifndef RK_CPU_KERNELS_LOOPS_H
#define RK_CPU_KERNELS_LOOPS_H

#include "cpu/kernels/pixels.h"

/* Adds each channel of a bin's gradient to the pixel that its index names. `to` holds the pixels
 * with indices in `held`, and then one spare that takes all others, and the lanes past `length`. */
RK_INLINE void scatter_by_index(const rk_real *grad, const rk_real *index, int length, rk_real *to,
                                int pitch, rk_span held) {
    for (int c = 0; c < length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length - c);
        vint pixel = (vint)load_reals(index + c, lanes);
        vint is_held = (vint)(pixel >= held.first) & (vint)(pixel < held.end) &
                       (vint)(vlane_numbers() < lanes);
        pixel = (vint)vselect(is_held, (vreal)pixel, (vreal)vsplat_int(held.end)) - held.first;
        /* Volatile, so that lanes come back from memory, which is cheaper than extracting them. */
        volatile union {
            vint vector;
            rk_lane_int lane[RK_LANES];
        } offset = {pixel * pitch};
        if (lanes == RK_LANES) {
            RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
                to[offset.lane[i] + c + i] += grad[c + i];
            }
        } else {
            for (int i = 0; i < lanes; i++) {
                to[offset.lane[i] + c + i] += grad[c + i];
            }
        }
    }
}

/* The least and the greatest index that is not negative, lane by lane. */
RK_INLINE void bound_indices(const rk_real *index, int length, vint *least, vint *most) {
    for (int c = 0; c < length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length - c);
        vint pixel = (vint)load_reals(index + c, lanes);
        vint counts = (vint)(pixel >= 0) & (vint)(vlane_numbers() < lanes);
        *least = (vint)vselect(counts & (vint)(pixel < *least), (vreal)pixel, (vreal)*least);
        *most = (vint)vselect(counts & (vint)(pixel > *most), (vreal)pixel, (vreal)*most);
    }
}

/* Two sums, so that one addition need not wait for the last. */
RK_INLINE rk_real dot(const rk_real *a, const rk_real *b, int length) {
    vreal sum[2] = {{0}, {0}};
    int c = 0;
    for (; c + 2 * RK_LANES <= length; c += 2 * RK_LANES) {
        sum[0] = vfma(vload(a + c), vload(b + c), sum[0]);
        sum[1] = vfma(vload(a + c + RK_LANES), vload(b + c + RK_LANES), sum[1]);
    }
    for (; c < length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length - c);
        sum[0] = vfma(load_reals(a + c, lanes), load_reals(b + c, lanes), sum[0]);
    }
    sum[0] += sum[1];
    rk_real total = 0;
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { total += sum[0][lane]; }
    return total;
}

#endif
