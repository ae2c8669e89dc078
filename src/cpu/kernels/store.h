/* From channel-contiguous rk_real to any layout and type. */
#ifndef RK_CPU_KERNELS_STORE_H
#define RK_CPU_KERNELS_STORE_H

#include "cpu/kernels/pixels.h"

/* Streaming stores pay only in whole cache lines, written in order. So elements are first put in
 * their final order in a staging buffer, which stays in L1. */
enum { STAGED_PIXELS = 256, STAGING_BYTES = STAGED_PIXELS * RK_VECTOR_BYTES };

static void stream_bytes(char *to, const char *from, size_t bytes) {
    size_t done = -(uintptr_t)to % RK_VECTOR_BYTES;
    done = done < bytes ? done : bytes;
    if (done > 0) {
        copy_few(to, from, done);
    }
    _Pragma("GCC unroll 4") for (; done + RK_VECTOR_BYTES <= bytes; done += RK_VECTOR_BYTES) {
        vstream(to + done, vload(from + done));
    }
    if (done < bytes) {
        copy_few(to + done, from + done, bytes - done);
    }
}

/* Staged bytes that have yet to go to `to`. */
typedef struct {
    char *buffer, *to;
    ptrdiff_t bytes;
} backlog;

RK_INLINE void flush(backlog *staged) {
    if (staged->bytes > 0) {
        stream_bytes(staged->to, staged->buffer, (size_t)staged->bytes);
    }
    staged->bytes = 0;
}

/* Room for the bytes that belong at `to`. Neighbours are joined until they end on a cache line. */
RK_INLINE char *stage(backlog *staged, char *to, ptrdiff_t bytes) {
    if (staged->bytes > 0 &&
        (to != staged->to + staged->bytes || staged->bytes + bytes > STAGING_BYTES ||
         ((uintptr_t)to % CACHE_LINE == 0 && staged->bytes >= 16 * CACHE_LINE))) {
        flush(staged);
    }
    staged->to = staged->bytes > 0 ? staged->to : to;
    staged->bytes += bytes;
    return staged->buffer + (staged->bytes - bytes);
}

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
        if (i < length) {
            store_lanes(dtype, target + i * size, load_reals(source + i, length - i), length - i,
                        quant);
        }
    }
}

RK_INLINE void narrow_blocks(roikit_dtype dtype, int length, const rk_real *from, int pitch,
                             char *to, ptrdiff_t to_step, int count, quantization quant) {
    /* The usual blocks, as constants. */
    if (length == 4) {
        narrow(dtype, 4, from, pitch, to, to_step, count, quant);
    } else if (length == 8) {
        narrow(dtype, 8, from, pitch, to, to_step, count, quant);
    } else {
        narrow(dtype, length, from, pitch, to, to_step, count, quant);
    }
}

RK_INLINE void store_contiguous(roikit_dtype dtype, const rk_real *from, char *to, int length,
                                quantization quant, char *staging) {
    ptrdiff_t size = rk_dtype_size(dtype);
    if (staging != NULL && dtype == RK_REAL_DTYPE) {
        stream_bytes(to, (const char *)from, (size_t)(length * size));
        return;
    }
    int most = staging != NULL ? STAGED_PIXELS * RK_LANES : length;
    for (int i = 0; i < length; i += most) {
        int piece = rk_min(most, length - i);
        narrow(dtype, piece, from + i, 0, staging != NULL ? staging : to, 0, 1, quant);
        if (staging != NULL) {
            stream_bytes(to + i * size, staging, (size_t)(piece * size));
        }
    }
}

RK_INLINE void store_blocks(roikit_dtype dtype, const slice *to, pixel_run run, char *staging) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)to->view->stride[RK_X] * size;
    backlog staged = {staging, NULL, 0};
    for (block_cursor at = first_block(to, run); at.length > 0; next_block(to, size, &at)) {
        ptrdiff_t bytes = at.length * size;
        bool is_dense = bytes == pixel_step;
        bool has_whole_lines =
            ((uintptr_t)at.data | (size_t)(bytes | pixel_step)) % CACHE_LINE == 0;
        bool stages = staging != NULL && (is_dense || has_whole_lines || bytes >= 8 * CACHE_LINE);
        int most = run.length;
        if (stages && (!is_dense || run.length * bytes > STAGING_BYTES)) {
            most = is_dense ? (int)(STAGING_BYTES / bytes) : 1;
        }
        for (int x = 0; x < run.length; x += most) {
            int count = rk_min(most, run.length - x);
            const rk_real *from = run.reals + (ptrdiff_t)x * run.pitch + at.channel;
            char *target = at.data + x * pixel_step;
            if (stages && count == 1 && dtype == RK_REAL_DTYPE) {
                stream_bytes(target, (const char *)from, (size_t)bytes);
            } else {
                narrow_blocks(dtype, at.length, from, run.pitch,
                              stages ? stage(&staged, target, count * bytes) : target, pixel_step,
                              count, to->quant);
            }
        }
    }
    flush(&staged);
}

/* RK_LANES pixels of up to RK_LANES planes. */
RK_INLINE void store_square(roikit_dtype dtype, int planes, const rk_real *from, int pitch,
                            char *to, ptrdiff_t plane_step, quantization quant) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        square[i] = vload(from);
        from = (const rk_real *)advance(from, pitch * (ptrdiff_t)sizeof(rk_real));
    }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        if (i < planes) {
            store_lanes(dtype, to, square[i], RK_LANES, quant);
            to = advance(to, plane_step);
        }
    }
}

/* Needs RK_LANES pixels or more; the last square overlaps the one before it. */
RK_INLINE void store_strip(roikit_dtype dtype, int planes, int length, const rk_real *from,
                           int pitch, char *to, ptrdiff_t plane_step, quantization quant) {
    ptrdiff_t size = rk_dtype_size(dtype);
    /* A 7x7 patch leaves one pixel over, which is cheaper to move by itself. */
    bool has_odd_pixel = length % RK_LANES == 1;
    for (ptrdiff_t next = 0; next < length - has_odd_pixel; next += RK_LANES) {
        ptrdiff_t x = next < length - RK_LANES ? next : length - RK_LANES;
        store_square(dtype, planes, from + x * pitch, pitch, to + x * size, plane_step, quant);
    }
    if (has_odd_pixel) {
        vreal packed = pack_vector(dtype, vload(from + (ptrdiff_t)(length - 1) * pitch), quant);
        to += (length - 1) * size;
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
            if (i < planes) {
                memcpy(to, (char *)&packed + i * size, (size_t)size);
                to = advance(to, plane_step);
            }
        }
    }
}

static RK_NOINLINE void store_whole_strip(roikit_dtype dtype, int length, const rk_real *from,
                                          int pitch, char *to, ptrdiff_t plane_step,
                                          quantization quant) {
    RK_FOR_DTYPE(dtype, store_strip, RK_LANES, length, from, pitch, to, plane_step, quant);
}

/* The pixels to stage next: up to the start of a cache line, and never leaving too few. */
RK_INLINE int next_piece(const char *target, ptrdiff_t size, int left) {
    if (left <= STAGED_PIXELS) {
        return left;
    }
    int piece = STAGED_PIXELS - (int)((uintptr_t)target % CACHE_LINE / (size_t)size);
    return left - piece < RK_LANES ? piece - CACHE_LINE : piece;
}

RK_INLINE void store_planes(roikit_dtype dtype, const slice *to, pixel_run run, char *staging) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t plane_step = (ptrdiff_t)(to->step * to->view->block_stride) * size;
    char *first = element_at(to, 0, run.x, run.y, run.z);
    backlog staged = {staging, NULL, 0};
    for (int x = 0, length = 0; x < run.length; x += length) {
        length = staging != NULL ? next_piece(first + x * size, size, run.length - x) : run.length;
        ptrdiff_t bytes = length * size;
        for (int c = 0; c < to->count; c += RK_LANES) {
            int planes = rk_min(RK_LANES, to->count - c);
            char *target = first + c * plane_step + x * size;
            const rk_real *from = run.reals + (ptrdiff_t)x * run.pitch + c;
            bool is_dense = bytes == plane_step;
            char *strip = staging == NULL
                              ? target
                              : (is_dense ? stage(&staged, target, planes * bytes) : staging);
            ptrdiff_t strip_step = staging != NULL ? bytes : plane_step;
            if (planes == RK_LANES) {
                store_whole_strip(dtype, length, from, run.pitch, strip, strip_step, to->quant);
            } else {
                store_strip(dtype, planes, length, from, run.pitch, strip, strip_step, to->quant);
            }
            for (int i = 0; staging != NULL && !is_dense && i < planes; i++) {
                stream_bytes(target + i * plane_step, staging + i * bytes, (size_t)bytes);
            }
        }
        flush(&staged);
    }
}

/* Channels that lie apart, or a run too short to transpose. */
RK_INLINE void store_scattered(roikit_dtype dtype, const slice *to, pixel_run run) {
    ptrdiff_t size = rk_dtype_size(dtype);
    ptrdiff_t pixel_step = (ptrdiff_t)to->view->stride[RK_X] * size;
    for (int c = 0; c < to->count; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, to->count - c);
        char *channel[RK_LANES];
        find_channels(to, c, run, channel);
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

RK_INLINE void store_run_as(roikit_dtype dtype, const slice *to, pixel_run run, char *staging) {
    const rk_view *view = to->view;
    int contiguous = contiguous_channels(to, 0);
    if (contiguous == run.pitch && view->stride[RK_X] == run.pitch) {
        store_contiguous(dtype, run.reals, element_at(to, 0, run.x, run.y, run.z),
                         run.length * run.pitch, to->quant, staging);
    } else if (view->stride[RK_X] == 1 && view->block == 1 && run.length >= RK_LANES) {
        store_planes(dtype, to, run, staging);
    } else if (is_in_blocks(to)) {
        store_blocks(dtype, to, run, staging);
    } else {
        store_scattered(dtype, to, run);
    }
}

/* Streams if given a staging buffer. */
static void store_run(const slice *to, pixel_run run, char *staging) {
    RK_FOR_DTYPE(to->view->dtype, store_run_as, to, run, staging);
}

/* Clears the lanes that pad a view's last block: with 0, or with -1 for indices. */
static void clear_padding(const rk_view *view, int image, const block *part) {
    slice padding = {view,  image, view->channels, 1, view->stored_channels - view->channels,
                     {0, 0}};
    size_t size = (size_t)rk_dtype_size(view->dtype);
    for (int z = part->along[RK_Z].first; z < part->along[RK_Z].end; z++) {
        for (int y = part->along[RK_Y].first; y < part->along[RK_Y].end; y++) {
            for (int i = 0, length = 0; i < padding.count; i += length) {
                length = contiguous_channels(&padding, i);
                char *first = element_at(&padding, i, 0, y, z);
                for (int x = part->along[RK_X].first; x < part->along[RK_X].end; x++) {
                    memset(first + x * view->stride[RK_X] * (ptrdiff_t)size,
                           view->dtype == ROIKIT_INT32 ? -1 : 0, (size_t)length * size);
                }
            }
        }
    }
}

#endif
