/* How kernels find pixels, and how load and store find the caller's elements. */
#ifndef RK_CPU_KERNELS_PIXELS_H
#define RK_CPU_KERNELS_PIXELS_H

#include <limits.h>

#include "cpu/kernels/elements.h"

enum { CACHE_LINE = 64, LINE_REALS = CACHE_LINE / sizeof(rk_real) };

RK_INLINE int bytes_to_line(const char *at) { return (int)(-(uintptr_t)at % CACHE_LINE); }

/* The most channels that a kernel takes at once. Hardware prefetches whole pixels best. */
enum { MOST_GROUP = 4096 / sizeof(rk_real) };

/* From here on, a row of pixels does not stay in L1. */
enum { WIDE_PIXEL_BYTES = 512 };

/* A loop for the compiler to vectorise. */
#define RK_FOR_LANES _Pragma("GCC unroll 1") for (int lane = 0; lane < RK_LANES; lane++)

/* Steps a pointer where the compiler cannot see it, which would keep every multiple of the step
 * in a register of its own, and run out of them. */
RK_INLINE char *advance(const void *pointer, ptrdiff_t bytes) {
    char *next = (char *)pointer + bytes;
    __asm__("" : "+r"(next));
    return next;
}

/* Copies fewer bytes than a cache line's without a call. */
RK_INLINE void copy_line_part(char *to, const char *from, size_t bytes) {
    for (; bytes >= RK_VECTOR_BYTES; bytes -= RK_VECTOR_BYTES) {
        vstore(to, vload(from));
        to = advance(to, RK_VECTOR_BYTES);
        from += RK_VECTOR_BYTES;
    }
    copy_few(to, from, bytes);
}

/* A box of pixels, or of bins. */
typedef struct {
    rk_span along[RK_AXES];
} block;

RK_INLINE int length_of(rk_span span) { return span.end - span.first; }

RK_INLINE bool block_is_empty(const block *part) {
    return rk_is_empty(part->along[RK_X]) || rk_is_empty(part->along[RK_Y]) ||
           rk_is_empty(part->along[RK_Z]);
}

RK_INLINE int64_t block_volume(const block *part) {
    return (int64_t)length_of(part->along[RK_X]) * length_of(part->along[RK_Y]) *
           length_of(part->along[RK_Z]);
}

RK_INLINE block block_overlap(const block *a, const block *b) {
    return (block){{rk_overlap(a->along[RK_X], b->along[RK_X]),
                    rk_overlap(a->along[RK_Y], b->along[RK_Y]),
                    rk_overlap(a->along[RK_Z], b->along[RK_Z])}};
}

RK_INLINE bool blocks_meet(const block *a, const block *b) {
    const block shared = block_overlap(a, b);
    return !block_is_empty(&shared);
}

/* Counted from the start of `whole`. */
RK_INLINE rk_span span_within(const block *part, const block *whole, int axis) {
    int first = whole->along[axis].first;
    return rk_span_of(part->along[axis].first - first, part->along[axis].end - first);
}

RK_INLINE block block_of_size(const int size[RK_AXES]) {
    return (block){{{0, size[RK_X]}, {0, size[RK_Y]}, {0, size[RK_Z]}}};
}

/* Pixels whose channels are contiguous: the caller's memory in place, a slab or a tile. Along y
 * and z they may wrap around once. In a narrow plan each channel may instead be a plane. */
typedef struct {
    char *data; /* the pixel at `origin` */
    roikit_dtype dtype;
    int origin[RK_AXES];
    int wrap[RK_AXES];
    ptrdiff_t stride[RK_AXES], plane_stride; /* bytes */
} pixels;

RK_INLINE int pixel_slot(const pixels *at, int axis, int index) {
    int slot = index - at->origin[axis];
    return axis != RK_X && slot >= at->wrap[axis] ? slot - at->wrap[axis] : slot;
}

RK_INLINE ptrdiff_t pixel_offset(const pixels *at, int axis, int index) {
    return pixel_slot(at, axis, index) * at->stride[axis];
}

RK_INLINE void *pixel_at(const pixels *at, int x, int y, int z) {
    return at->data + pixel_offset(at, RK_X, x) + pixel_offset(at, RK_Y, y) +
           pixel_offset(at, RK_Z, z);
}

/* A block held densely in scratch memory, `pitch` reals to a pixel. */
RK_INLINE pixels dense_pixels(rk_real *memory, const block *part, int pitch) {
    pixels at = {(char *)memory, RK_REAL_DTYPE, {0}, {INT_MAX, INT_MAX, INT_MAX}, {0}, 0};
    at.plane_stride = pitch * (ptrdiff_t)sizeof(rk_real);
    for (int axis = 0; axis < RK_AXES; axis++) {
        at.origin[axis] = part->along[axis].first;
        at.stride[axis] = at.plane_stride;
        at.plane_stride *= length_of(part->along[axis]);
    }
    return at;
}

/* Some channels of one image or patch in the caller's memory: first, first + step, and so on. */
typedef struct {
    const rk_view *view;
    int image;
    int first, step, count;
    quantization quant;
} slice;

/* The element of the slice's i-th channel. */
RK_INLINE char *element_at(const slice *part, int i, int x, int y, int z) {
    const rk_view *view = part->view;
    int64_t offset = part->image * view->image_stride +
                     rk_channel_offset(view, part->first + i * part->step) +
                     x * view->stride[RK_X] + y * view->stride[RK_Y] + z * view->stride[RK_Z];
    return (char *)view->data + (view->byte_offset + offset * rk_dtype_size(view->dtype));
}

/* Whether its channels come in blocks that are contiguous, if only in one. */
RK_INLINE bool is_in_blocks(const slice *part) {
    const rk_view *view = part->view;
    return part->step == 1 && (view->block == 1 ? view->block_stride : view->lane_stride) == 1;
}

/* How many of the slice's channels, from the i-th, are neighbours in memory. */
RK_INLINE int contiguous_channels(const slice *part, int i) {
    const rk_view *view = part->view;
    if (!is_in_blocks(part)) {
        return 1;
    }
    int left = part->count - i;
    return view->block == 1 ? left : rk_min(left, view->block - (part->first + i) % view->block);
}

RK_INLINE pixels pixels_in_place(const slice *part) {
    const rk_view *view = part->view;
    int size = rk_dtype_size(view->dtype);
    return (pixels){element_at(part, 0, 0, 0, 0),
                    view->dtype,
                    {0},
                    {INT_MAX, INT_MAX, INT_MAX},
                    {(ptrdiff_t)view->stride[RK_X] * size, (ptrdiff_t)view->stride[RK_Y] * size,
                     (ptrdiff_t)view->stride[RK_Z] * size},
                    (ptrdiff_t)view->block_stride * size};
}

/* Neighbouring pixels along x, or on through whole rows, on both sides of a load or a store. */
typedef struct {
    int x, y, z, length;
    rk_real *reals;
    int pitch;
} pixel_run;

/* The run's first element in each of RK_LANES channels from the c-th; the last channel repeats.
 * `first` is that of the slice's first channel. */
RK_INLINE void find_channels(const slice *part, char *first, int c, char *channel[RK_LANES]) {
    const rk_view *view = part->view;
    const ptrdiff_t size = rk_dtype_size(view->dtype);
    if (view->block == 1) {
        const ptrdiff_t step = (ptrdiff_t)(part->step * view->block_stride) * size;
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
            channel[i] = first + rk_min(c + i, part->count - 1) * step;
        }
        return;
    }
    const int64_t base = rk_channel_offset(view, part->first);
    for (int i = 0; i < RK_LANES; i++) {
        int own = part->first + rk_min(c + i, part->count - 1) * part->step;
        channel[i] = first + (rk_channel_offset(view, own) - base) * size;
    }
}

/* A strip is RK_LANES planes. So many of them fill a cache line of each pixel in scratch memory. */
enum { LINE_STRIPS = LINE_REALS / RK_LANES };

/* How many strips to transpose side by side, of `planes` that are left. Whole lines are the
 * fastest, unless so many planes would evict each other. */
RK_INLINE int strips_at_once(int planes, ptrdiff_t plane_step) {
    return planes >= LINE_REALS && plane_step % 2048 != 0 ? LINE_STRIPS : 1;
}

/* Calls an inline function with a type and that number as constants, its first two arguments. */
#define RK_FOR_STRIPS(dtype, strips, function, ...)                                                \
    ((strips) < LINE_STRIPS ? RK_FOR_DTYPE(dtype, function, 1, __VA_ARGS__)                        \
                            : RK_FOR_DTYPE(dtype, function, LINE_STRIPS, __VA_ARGS__))

/* Whether short planes lie end to end, and go on for a vector past RK_LANES of them from the c-th.
 */
RK_INLINE bool can_overrun(const slice *part, int c, pixel_run run) {
    return part->step * part->view->block_stride == run.length &&
           (part->count - c - RK_LANES + 1) * run.length >= RK_LANES;
}

/* Steps through a slice's blocks of contiguous channels. */
typedef struct {
    char *data; /* at the run's first pixel */
    int channel, length;
    int lane; /* of its first channel */
} block_cursor;

RK_INLINE block_cursor first_block(const slice *part, pixel_run run) {
    return (block_cursor){element_at(part, 0, run.x, run.y, run.z), 0, contiguous_channels(part, 0),
                          part->view->block > 1 ? part->first % part->view->block : 0};
}

RK_INLINE void next_block(const slice *part, ptrdiff_t size, block_cursor *at) {
    at->channel += at->length;
    at->length = rk_min(part->view->block, part->count - at->channel);
    at->data += at->length > 0 ? (ptrdiff_t)(part->view->block_stride - at->lane) * size : 0;
    at->lane = 0;
}

#endif
