/* From any layout and type to channel-contiguous rk_real. Where the pitch is whole vectors, the
 * lanes that fill the last channel's vector get some finite value. */
#ifndef RK_CPU_KERNELS_LOAD_H
#define RK_CPU_KERNELS_LOAD_H

#include "cpu/kernels/pixels.h"

/* `count` pixels of `length` contiguous elements each. */
RK_INLINE void widen(roikit_dtype dtype, int length, const char *from, ptrdiff_t from_step,
                     rk_real *to, int pitch, int count, quantization quant) {
    ptrdiff_t size = rk_dtype_size(dtype);
    for (int pixel = 0; pixel < count; pixel++) {
        const char *source = from + pixel * from_step;
        rk_real *target = to + (ptrdiff_t)pixel * pitch;
        int i = 0;
        for (; i + RK_LANES <= length; i += RK_LANES) {
            vstore(target + i, load_vector(dtype, source + i * size, quant));
        }
        if (i < length) {
            store_reals(target + i, load_lanes(dtype, source + i * size, length - i, quant),
                        length - i);
        }
    }
}

/* Up to RK_LANES pixels of up to RK_LANES planes. */
RK_INLINE void load_square(roikit_dtype dtype, int planes, int count, const char *from,
                           ptrdiff_t plane_step, rk_real *to, int pitch, quantization quant) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        square[i] = i < planes ? load_lanes(dtype, from + i * plane_step, count, quant) : vsplat(0);
    }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        if (i < count) {
            vstore(to + (ptrdiff_t)i * pitch, square[i]);
        }
    }
}

/* Needs RK_LANES pixels or more; the last square overlaps the one before it. */
RK_INLINE void load_planes(roikit_dtype dtype, const slice *from, pixel_run run) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t plane_step = (ptrdiff_t)(from->step * from->view->block_stride) * size;
    const char *first = element_at(from, 0, run.x, run.y, run.z);
    const quantization quant = from->quant;
    for (int c = 0; c < from->count; c += RK_LANES) {
        int planes = from->count - c;
        for (int next = 0; next < run.length; next += RK_LANES) {
            int x = rk_min(next, run.length - RK_LANES);
            const char *source = first + c * plane_step + x * size;
            rk_real *target = run.reals + (ptrdiff_t)x * run.pitch + c;
            if (planes >= RK_LANES) {
                load_square(dtype, RK_LANES, RK_LANES, source, plane_step, target, run.pitch,
                            quant);
            } else {
                load_square(dtype, planes, RK_LANES, source, plane_step, target, run.pitch, quant);
            }
        }
    }
}

/* Channels that lie apart, a vector of them at a time. */
RK_INLINE void load_scattered(roikit_dtype dtype, const slice *from, pixel_run run) {
    size_t size = (size_t)rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)from->view->stride[RK_X] * (ptrdiff_t)size;
    for (int c = 0; c < from->count; c += RK_LANES) {
        const char *channel[RK_LANES];
        for (int i = 0; i < RK_LANES; i++) {
            channel[i] = element_at(from, rk_min(c + i, from->count - 1), run.x, run.y, run.z);
        }
        for (int x = 0; x < run.length; x++) {
            char *target = (char *)(run.reals + (ptrdiff_t)x * run.pitch + c);
            RK_UNROLL for (size_t i = 0; i < RK_LANES; i++) {
                memcpy(target + i * size, channel[i] + x * pixel_step, size);
            }
        }
        /* Apart from the copies, so that it need not wait for each to reach the cache. */
        for (int x = 0; dtype != RK_REAL_DTYPE && x < run.length; x++) {
            rk_real *target = run.reals + (ptrdiff_t)x * run.pitch + c;
            vstore(target, load_vector(dtype, target, from->quant));
        }
    }
}

RK_INLINE void load_blocks(roikit_dtype dtype, const slice *from, pixel_run run) {
    ptrdiff_t pixel_step = (ptrdiff_t)from->view->stride[RK_X] * rk_dtype_size(dtype);
    for (int x = 0; from->count % RK_LANES != 0 && x < run.length; x++) {
        vstore(run.reals + (ptrdiff_t)x * run.pitch + whole_vectors(from->count) - RK_LANES,
               vsplat(0));
    }
    for (int c = 0, length = 0; c < from->count; c += length) {
        length = contiguous_channels(from, c);
        const char *source = element_at(from, c, run.x, run.y, run.z);
        rk_real *target = run.reals + c;
        /* The usual blocks, as constants. */
        if (length == 4) {
            widen(dtype, 4, source, pixel_step, target, run.pitch, run.length, from->quant);
        } else if (length == 8) {
            widen(dtype, 8, source, pixel_step, target, run.pitch, run.length, from->quant);
        } else {
            widen(dtype, length, source, pixel_step, target, run.pitch, run.length, from->quant);
        }
    }
}

RK_INLINE void load_run_as(roikit_dtype dtype, const slice *from, pixel_run run) {
    const rk_view *view = from->view;
    int contiguous = contiguous_channels(from, 0);
    if (contiguous == run.pitch && view->stride[RK_X] == run.pitch) {
        widen(dtype, run.length * run.pitch, element_at(from, 0, run.x, run.y, run.z), 0, run.reals,
              0, 1, from->quant);
    } else if (view->stride[RK_X] == 1 && view->block == 1 && run.length >= RK_LANES) {
        load_planes(dtype, from, run);
    } else if (contiguous > 1) {
        load_blocks(dtype, from, run);
    } else {
        load_scattered(dtype, from, run);
    }
}

static void load_run(const slice *from, pixel_run run) {
    RK_FOR_DTYPE(from->view->dtype, load_run_as, from, run);
}

#endif
