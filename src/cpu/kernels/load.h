/* From any layout and type to channel-contiguous rk_real. Where the pitch is whole vectors, the
 * lanes that fill the last channel's vector get some finite value. */
#ifndef RK_CPU_KERNELS_LOAD_H
#define RK_CPU_KERNELS_LOAD_H

#include "cpu/kernels/pixels.h"

/* `count` pixels of `length` contiguous elements each. Prefetches `ahead` bytes from each. */
RK_INLINE void widen(roikit_dtype dtype, int length, const char *from, ptrdiff_t from_step,
                     ptrdiff_t ahead, rk_real *to, int pitch, int count, quantization quant) {
    ptrdiff_t size = rk_dtype_size(dtype);
    _Pragma("GCC unroll 4") for (int pixel = 0; pixel < count; pixel++) {
        const char *source = from + pixel * from_step;
        rk_real *target = to + (ptrdiff_t)pixel * pitch;
        __builtin_prefetch(advance(source, ahead));
        int i = 0;
        for (; i + RK_LANES <= length; i += RK_LANES) {
            vstore(target + i, load_vector(dtype, source + i * size, quant));
        }
        if (i < length && i > 0) {
            i = length - RK_LANES;
            vstore(target + i, load_vector(dtype, source + i * size, quant));
        } else if (i < length) {
            store_reals(target + i, load_lanes(dtype, source + i * size, length - i, quant),
                        length - i);
        }
    }
}

/* Up to RK_LANES pixels of up to RK_LANES planes. Reads `loaded` elements of each plane. */
RK_INLINE void load_square(roikit_dtype dtype, int planes, int length, int loaded, const char *from,
                           ptrdiff_t plane_step, rk_real *to, int pitch, quantization quant) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        square[i] = i < planes ? load_lanes(dtype, from, loaded, quant) : vsplat(0);
        from = advance(from, plane_step);
    }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        if (i < length) {
            vstore(to, square[i]);
            to = (rk_real *)advance(to, pitch * (ptrdiff_t)sizeof(rk_real));
        }
    }
}

enum { PREFETCHED_BYTES = 4 * CACHE_LINE };

/* Needs RK_LANES pixels or more; the last square overlaps the one before it. Prefetches a little
 * further along the planes, and from their ends on those at `ahead`. */
RK_INLINE void load_strips(roikit_dtype dtype, int strips, int planes, int length, const char *from,
                           const char *ahead, ptrdiff_t plane_step, rk_real *to, int pitch,
                           quantization quant) {
    ptrdiff_t size = rk_dtype_size(dtype);
    const ptrdiff_t distance = length * size < PREFETCHED_BYTES ? length * size : PREFETCHED_BYTES;
    for (ptrdiff_t next = 0; next < length; next += RK_LANES) {
        const ptrdiff_t x = next < length - RK_LANES ? next : length - RK_LANES;
        const ptrdiff_t left = (length - next) * size;
        const char *line =
            left > distance ? from + next * size + distance : advance(ahead, distance - left);
        _Pragma("GCC unroll 2") for (ptrdiff_t c = 0; c < (ptrdiff_t)strips * RK_LANES;
                                     c += RK_LANES) {
            if (next * size % CACHE_LINE == 0) {
                RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
                    __builtin_prefetch(line);
                    line = advance(line, plane_step);
                }
            }
            load_square(dtype, planes, RK_LANES, RK_LANES, from + c * plane_step + x * size,
                        plane_step, to + x * pitch + c, pitch, quant);
        }
    }
}

static RK_NOINLINE void load_whole_strips(roikit_dtype dtype, int strips, int length,
                                          const char *from, const char *ahead, ptrdiff_t plane_step,
                                          rk_real *to, int pitch, quantization quant) {
    RK_FOR_STRIPS(dtype, strips, load_strips, RK_LANES, length, from, ahead, plane_step, to, pitch,
                  quant);
}

/* Short pieces of many planes defeat the hardware's prefetcher, so each strip fetches a later one:
 * of the next planes, or of the next row. */
RK_INLINE void load_planes(roikit_dtype dtype, const slice *from, pixel_run run) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t plane_step = (ptrdiff_t)(from->step * from->view->block_stride) * size;
    ptrdiff_t row_step = (ptrdiff_t)from->view->stride[RK_Y] * size;
    const char *first = element_at(from, 0, run.x, run.y, run.z);
    for (int c = 0, planes = 0; c < from->count; c += planes) {
        const char *source = first + c * plane_step;
        const int strips = run.length < RK_LANES ? 1 : strips_at_once(from->count - c, plane_step);
        planes = strips * RK_LANES;
        bool is_last = c + planes >= from->count;
        const char *ahead =
            run.length * size < PREFETCHED_BYTES
                ? advance(source, row_step)
                : advance(source, is_last ? row_step - c * plane_step : planes * plane_step);
        if (run.length < RK_LANES && can_overrun(from, c, run)) {
            load_square(dtype, RK_LANES, run.length, RK_LANES, source, plane_step, run.reals + c,
                        run.pitch, from->quant);
        } else if (run.length < RK_LANES) {
            for (int i = 0; i < rk_min(RK_LANES, from->count - c); i++) {
                __builtin_prefetch(advance(ahead, i * plane_step));
            }
            load_square(dtype, from->count - c, run.length, run.length, source, plane_step,
                        run.reals + c, run.pitch, from->quant);
        } else if (c + RK_LANES <= from->count) {
            load_whole_strips(dtype, strips, run.length, source, ahead, plane_step, run.reals + c,
                              run.pitch, from->quant);
        } else {
            load_strips(dtype, 1, from->count - c, run.length, source, ahead, plane_step,
                        run.reals + c, run.pitch, from->quant);
        }
    }
}

/* Channels that lie apart, a vector of them at a time. */
RK_INLINE void load_scattered(roikit_dtype dtype, const slice *from, pixel_run run) {
    size_t size = (size_t)rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)from->view->stride[RK_X] * (ptrdiff_t)size;
    for (int c = 0; c < from->count; c += RK_LANES) {
        char *channel[RK_LANES];
        find_channels(from, c, run, channel);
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
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)from->view->stride[RK_X] * size;
    ptrdiff_t row_step = (ptrdiff_t)from->view->stride[RK_Y] * size;
    for (int x = 0; from->count % RK_LANES != 0 && x < run.length; x++) {
        vstore(run.reals + (ptrdiff_t)x * run.pitch + whole_vectors(from->count) - RK_LANES,
               vsplat(0));
    }
    for (block_cursor at = first_block(from, run); at.length > 0;) {
        const block_cursor now = at;
        next_block(from, size, &at);
        /* As in load_planes. */
        bool is_short = run.length * pixel_step < 16 * CACHE_LINE;
        ptrdiff_t ahead = is_short || at.length <= 0 ? row_step : at.data - now.data;
        if (!is_short && at.length <= 0) {
            ahead -= now.data - element_at(from, 0, run.x, run.y, run.z);
        }
        rk_real *target = run.reals + now.channel;
        /* The usual blocks, as constants. */
        if (now.length == 4) {
            widen(dtype, 4, now.data, pixel_step, ahead, target, run.pitch, run.length,
                  from->quant);
        } else if (now.length == 8) {
            widen(dtype, 8, now.data, pixel_step, ahead, target, run.pitch, run.length,
                  from->quant);
        } else {
            widen(dtype, now.length, now.data, pixel_step, ahead, target, run.pitch, run.length,
                  from->quant);
        }
    }
}

RK_INLINE void load_run_as(roikit_dtype dtype, const slice *from, pixel_run run) {
    const rk_view *view = from->view;
    int contiguous = contiguous_channels(from, 0);
    if (contiguous == run.pitch && view->stride[RK_X] == run.pitch) {
        widen(dtype, run.length * run.pitch, element_at(from, 0, run.x, run.y, run.z), 0, 0,
              run.reals, 0, 1, from->quant);
    } else if (run.pitch < RK_LANES) {
        widen(dtype, from->count, element_at(from, 0, run.x, run.y, run.z),
              (ptrdiff_t)view->stride[RK_X] * rk_dtype_size(dtype), 0, run.reals, run.pitch,
              run.length, from->quant);
    } else if (view->stride[RK_X] == 1 && view->block == 1 && run.length > 2) {
        load_planes(dtype, from, run);
    } else if (is_in_blocks(from)) {
        load_blocks(dtype, from, run);
    } else {
        load_scattered(dtype, from, run);
    }
}

static void load_run(const slice *from, pixel_run run) {
    RK_FOR_DTYPE(from->view->dtype, load_run_as, from, run);
}

#endif
