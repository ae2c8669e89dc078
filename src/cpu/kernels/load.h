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
    char *first = element_at(from, 0, run.x, run.y, run.z);
    for (int c = 0; c < from->count; c += RK_LANES) {
        char *channel[RK_LANES];
        find_channels(from, first, c, channel);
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

RK_INLINE void widen_block(roikit_dtype dtype, int length, const char *from, ptrdiff_t pixel_step,
                           ptrdiff_t ahead, rk_real *to, pixel_run run, quantization quant) {
    if (length == 4) {
        widen(dtype, 4, from, pixel_step, ahead, to, run.pitch, run.length, quant);
    } else if (length == 8) {
        widen(dtype, 8, from, pixel_step, ahead, to, run.pitch, run.length, quant);
    } else {
        widen(dtype, length, from, pixel_step, ahead, to, run.pitch, run.length, quant);
    }
}

/* As many blocks of `length` channels as fill a cache line of each pixel. */
RK_INLINE void widen_line(roikit_dtype dtype, int length, const char *from, ptrdiff_t pixel_step,
                          ptrdiff_t block_step, ptrdiff_t ahead, rk_real *to, pixel_run run,
                          quantization quant) {
    for (int x = 0; x < run.length; x++, from += pixel_step, to += run.pitch) {
        RK_UNROLL for (ptrdiff_t i = 0; i < LINE_REALS / length; i++) {
            widen(dtype, length, from + i * block_step, 0, ahead, to + i * length, 0, 1, quant);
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
    const ptrdiff_t block_step = (ptrdiff_t)from->view->block_stride * size;
    const ptrdiff_t ahead = run.length <= 64 ? row_step : 2 * PREFETCHED_BYTES;
    const quantization quant = from->quant;
    for (block_cursor at = first_block(from, run); at.length > 0;) {
        rk_real *to = run.reals + at.channel;
        const bool fills_line =
            at.length == from->view->block && at.channel + LINE_REALS <= from->count;
        int end = at.channel + LINE_REALS;
        /* The usual blocks, as constants. */
        if (fills_line && at.length == 4) {
            widen_line(dtype, 4, at.data, pixel_step, block_step, ahead, to, run, quant);
        } else if (fills_line && at.length == 8) {
            widen_line(dtype, 8, at.data, pixel_step, block_step, ahead, to, run, quant);
        } else {
            widen_block(dtype, at.length, at.data, pixel_step, ahead, to, run, quant);
            end = at.channel + at.length;
        }
        while (at.channel < end) {
            next_block(from, size, &at);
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
    } else if (view->stride[RK_X] == 1 && view->block == 1 && run.length > 1) {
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
