/* From channel-contiguous rk_real to any layout and type. */
#ifndef RK_CPU_KERNELS_STORE_H
#define RK_CPU_KERNELS_STORE_H

#include "cpu/kernels/pixels.h"

/* `count` pixels of `length` contiguous elements each. */
RK_INLINE void narrow(roikit_dtype dtype, int length, const rk_real *from, int pitch, char *to,
                      ptrdiff_t to_step, int count, quantization quant) {
    ptrdiff_t size = rk_dtype_size(dtype);
    _Pragma("GCC unroll 4") for (int pixel = 0; pixel < count; pixel++) {
        const rk_real *source = from + (ptrdiff_t)pixel * pitch;
        char *target = to + pixel * to_step;
        int i = 0;
        for (; i + RK_LANES <= length; i += RK_LANES) {
            store_lanes(dtype, target + i * size, vload(source + i), RK_LANES, quant);
        }
        if (i < length && i > 0) {
            i = length - RK_LANES;
            store_lanes(dtype, target + i * size, vload(source + i), RK_LANES, quant);
        } else if (i < length) {
            store_lanes(dtype, target + i * size, load_reals(source + i, length - i), length - i,
                        quant);
        }
    }
}

RK_INLINE void narrow_blocks(roikit_dtype dtype, int length, const rk_real *from, int pitch,
                             char *to, ptrdiff_t to_step, int count, quantization quant) {
    /* The usual blocks, as constants. */
    if (length == 1) {
        narrow(dtype, 1, from, pitch, to, to_step, count, quant);
    } else if (length == 4) {
        narrow(dtype, 4, from, pitch, to, to_step, count, quant);
    } else if (length == 8) {
        narrow(dtype, 8, from, pitch, to, to_step, count, quant);
    } else {
        narrow(dtype, length, from, pitch, to, to_step, count, quant);
    }
}

RK_INLINE void store_blocks(roikit_dtype dtype, const slice *to, pixel_run run) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)to->view->stride[RK_X] * size;
    for (block_cursor at = first_block(to, run); at.length > 0; next_block(to, size, &at)) {
        narrow_blocks(dtype, at.length, run.reals + at.channel, run.pitch, at.data, pixel_step,
                      run.length, to->quant);
    }
}

/* Up to RK_LANES pixels of up to RK_LANES planes. Each plane gets `stored` elements. */
RK_INLINE void store_square(roikit_dtype dtype, int planes, int length, int stored,
                            const rk_real *from, int pitch, char *to, ptrdiff_t plane_step,
                            quantization quant) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        square[i] = i < length ? vload(from) : vsplat(0);
        from = (const rk_real *)advance(from, pitch * (ptrdiff_t)sizeof(rk_real));
    }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        if (i < planes) {
            store_lanes(dtype, to, square[i], stored, quant);
            to = advance(to, plane_step);
        }
    }
}

/* Needs RK_LANES pixels or more; the last square overlaps the one before it. */
RK_INLINE void store_strips(roikit_dtype dtype, int strips, int planes, int length,
                            const rk_real *from, int pitch, char *to, ptrdiff_t plane_step,
                            quantization quant) {
    const ptrdiff_t size = rk_dtype_size(dtype);
    const ptrdiff_t end = (ptrdiff_t)strips * RK_LANES;
    /* A 7x7 patch leaves one pixel over, which is cheaper to move by itself. */
    bool has_odd_pixel = length % RK_LANES == 1;
    for (ptrdiff_t next = 0; next < length - has_odd_pixel; next += RK_LANES) {
        ptrdiff_t x = next < length - RK_LANES ? next : length - RK_LANES;
        _Pragma("GCC unroll 2") for (ptrdiff_t c = 0; c < end; c += RK_LANES) {
            store_square(dtype, planes, RK_LANES, RK_LANES, from + x * pitch + c, pitch,
                         to + c * plane_step + x * size, plane_step, quant);
        }
    }
    to += (length - 1) * size;
    for (ptrdiff_t c = 0; has_odd_pixel && c < end; c += RK_LANES) {
        vreal packed = pack_vector(dtype, vload(from + (ptrdiff_t)(length - 1) * pitch + c), quant);
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
            if (i < planes) {
                memcpy(to, (char *)&packed + i * size, (size_t)size);
                to = advance(to, plane_step);
            }
        }
    }
}

static RK_NOINLINE void store_whole_strips(roikit_dtype dtype, int strips, int length,
                                           const rk_real *from, int pitch, char *to,
                                           ptrdiff_t plane_step, quantization quant) {
    RK_FOR_STRIPS(dtype, strips, store_strips, RK_LANES, length, from, pitch, to, plane_step,
                  quant);
}

RK_INLINE void store_planes(roikit_dtype dtype, const slice *to, pixel_run run) {
    ptrdiff_t plane_step = (ptrdiff_t)(to->step * to->view->block_stride) * rk_dtype_size(dtype);
    char *first = element_at(to, 0, run.x, run.y, run.z);
    for (int c = 0, strips = 0; c < to->count; c += strips * RK_LANES) {
        int planes = rk_min(RK_LANES, to->count - c);
        strips = run.length < RK_LANES ? 1 : strips_at_once(to->count - c, plane_step);
        char *strip = first + c * plane_step;
        if (run.length < RK_LANES && can_overrun(to, c, run)) {
            store_square(dtype, RK_LANES, run.length, RK_LANES, run.reals + c, run.pitch, strip,
                         plane_step, to->quant);
        } else if (run.length < RK_LANES) {
            store_square(dtype, planes, run.length, run.length, run.reals + c, run.pitch, strip,
                         plane_step, to->quant);
        } else if (planes == RK_LANES) {
            store_whole_strips(dtype, strips, run.length, run.reals + c, run.pitch, strip,
                               plane_step, to->quant);
        } else {
            store_strips(dtype, 1, planes, run.length, run.reals + c, run.pitch, strip, plane_step,
                         to->quant);
        }
    }
}

/* Channels that lie apart, or a run too short to transpose. */
RK_INLINE void store_scattered(roikit_dtype dtype, const slice *to, pixel_run run) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)to->view->stride[RK_X] * size;
    char *first = element_at(to, 0, run.x, run.y, run.z);
    for (int c = 0; c < to->count; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, to->count - c);
        char *channel[RK_LANES];
        find_channels(to, first, c, channel);
        for (int x = 0; x < run.length; x++) {
            const rk_real *from = run.reals + (ptrdiff_t)x * run.pitch + c;
            vreal packed = pack_vector(dtype, vload(from), to->quant);
            const char *elements = dtype == RK_REAL_DTYPE ? (const char *)from : (char *)&packed;
            RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
                if (i < lanes) {
                    memcpy(channel[i] + x * pixel_step, elements + i * size, (size_t)size);
                }
            }
        }
    }
}

RK_INLINE void store_run_as(roikit_dtype dtype, const slice *to, pixel_run run) {
    const rk_view *view = to->view;
    int contiguous = contiguous_channels(to, 0);
    if (contiguous == run.pitch && view->stride[RK_X] == run.pitch) {
        narrow(dtype, run.length * run.pitch, run.reals, 0, element_at(to, 0, run.x, run.y, run.z),
               0, 1, to->quant);
    } else if (run.pitch < RK_LANES) {
        narrow_blocks(dtype, to->count, run.reals, run.pitch,
                      element_at(to, 0, run.x, run.y, run.z),
                      (ptrdiff_t)view->stride[RK_X] * rk_dtype_size(dtype), run.length, to->quant);
    } else if (view->stride[RK_X] == 1 && view->block == 1 && run.length > 1) {
        store_planes(dtype, to, run);
    } else if (is_in_blocks(to)) {
        store_blocks(dtype, to, run);
    } else {
        store_scattered(dtype, to, run);
    }
}

static void store_run(const slice *to, pixel_run run) {
    RK_FOR_DTYPE(to->view->dtype, store_run_as, to, run);
}

#endif
