/* The loops that belong to no family: scatter by index, and the dot product. */
#ifndef RK_CPU_KERNELS_LOOPS_H
#define RK_CPU_KERNELS_LOOPS_H

#include "cpu/kernels/pixels.h"

/* Adds each channel of a bin's gradient to the pixel that its index names. `to` holds the pixels
 * with indices in `held`, and then one spare that takes all others. Prefetches `ahead` bytes. */
RK_INLINE void scatter_by_index(const rk_real *grad, const rk_real *index, ptrdiff_t ahead,
                                int length, rk_real *to, int pitch, rk_span held) {
    /* All offsets first: a load that follows a store may have to wait for that store's address. */
    rk_lane_int offsets[MOST_GROUP];
    for (int c = 0; c < length; c += RK_LANES) {
        vint pixel = (vint)load_reals(index + c, rk_min(RK_LANES, length - c));
        vint is_held = (vint)(pixel >= held.first) & (vint)(pixel < held.end);
        pixel = select_int(is_held, pixel, vsplat_int(held.end)) - held.first;
        vstore(offsets + c, (vreal)(pixel * pitch + vlane_numbers() + c));
    }
    int c = 0;
    for (; c + 8 <= length; c += 8) {
        __builtin_prefetch(advance(grad + c, ahead));
        __builtin_prefetch(advance(index + c, ahead));
        ptrdiff_t offset[8];
        rk_real sum[8];
        RK_UNROLL for (int i = 0; i < 8; i++) {
            offset[i] = offsets[c + i];
            sum[i] = to[offset[i]] + grad[c + i];
        }
        RK_UNROLL for (int i = 0; i < 8; i++) { to[offset[i]] = sum[i]; }
    }
    for (; c < length; c++) {
        to[offsets[c]] += grad[c];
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
