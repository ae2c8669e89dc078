/* The kernel behind box gradients: each tap's pixel is dotted with its bin's gradient, and weighed
 * by the tap's weight along one axis and its slopes along the other. */
#ifndef RK_CPU_KERNELS_SLOPES_H
#define RK_CPU_KERNELS_SLOPES_H

#include "cpu/kernels/pixels.h"

/* A tap's weight, and its derivatives by the two ends of the box. */
enum { WEIGHT, BY_START, BY_END, FACTORS };

/* The taps along x of a row of bins. */
typedef struct {
    int count;
    const ptrdiff_t *pixel_offset, *bin_offset;
    const rk_real *factor[FACTORS];
    roikit_dtype dtype;
    int length, planes;
    ptrdiff_t pixel_plane_step, bin_plane_step;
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

typedef enum { WIDE, ONE_PART, PLANAR, THREE_PLANES } dot_form;

RK_INLINE vreal dot_tap(dot_form form, roikit_dtype dtype, const slope_row *row, const char *pixel,
                        const char *grad) {
    const quantization none = {0};
    if (form == WIDE) {
        return dot_lanes(dtype, row->length, pixel, (const rk_real *)grad);
    }
    int lanes = form == ONE_PART ? rk_min(row->length, RK_LANES - 1) : 1;
    int planes = form == THREE_PLANES ? 3 : (form == PLANAR ? row->planes : 1);
    vreal sum = load_lanes(dtype, pixel, lanes, none) * load_reals((const rk_real *)grad, lanes);
    _Pragma("GCC unroll 2") for (int i = 1; i < planes; i++) {
        sum = vfma(load_lanes(dtype, pixel + i * row->pixel_plane_step, 1, none),
                   load_reals((const rk_real *)(grad + i * row->bin_plane_step), 1), sum);
    }
    return sum;
}

RK_INLINE void dot_row_of(dot_form form, roikit_dtype dtype, const slope_row *given,
                          const char *pixels, const char *grads, rk_real total[FACTORS]) {
    const slope_row row = *given;
    vreal sum[FACTORS] = {{0}, {0}, {0}};
    for (int tap = 0; tap < row.count; tap++) {
        vreal product =
            dot_tap(form, dtype, &row, pixels + row.pixel_offset[tap], grads + row.bin_offset[tap]);
        RK_UNROLL for (int i = 0; i < FACTORS; i++) {
            sum[i] = vfma(vsplat(row.factor[i][tap]), product, sum[i]);
        }
    }
    RK_UNROLL for (int i = 0; i < FACTORS; i++) {
        total[i] = 0;
        RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { total[i] += sum[i][lane]; }
    }
}

RK_INLINE void dot_row_as(roikit_dtype dtype, const slope_row *row, const char *pixels,
                          const char *grads, rk_real total[FACTORS]) {
    if (dtype > ROIKIT_FLOAT64) {
        __builtin_unreachable(); /* 8-bit maps have no gradient */
    }
    if (row->length >= RK_LANES) {
        dot_row_of(WIDE, dtype, row, pixels, grads, total);
    } else if (row->length > 1) {
        dot_row_of(ONE_PART, dtype, row, pixels, grads, total);
    } else if (row->planes == 3) {
        dot_row_of(THREE_PLANES, dtype, row, pixels, grads, total);
    } else {
        dot_row_of(PLANAR, dtype, row, pixels, grads, total);
    }
}

/* One row of pixels against one row of the gradient: the sum of the products by each factor. */
static RK_NOINLINE void dot_row(const slope_row *row, const char *pixels, const char *grads,
                                rk_real total[FACTORS]) {
    RK_FOR_DTYPE(row->dtype, dot_row_as, row, pixels, grads, total);
}

#endif
